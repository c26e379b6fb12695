-- What the tests of cubes share.
LOAD 'pg_tally';
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET jit = off;
SET max_parallel_workers_per_gather = 0;

CREATE TABLE events WITH (autovacuum_enabled = off) AS
SELECT n, timestamptz '2026-03-01' + n * interval '20 s' AS ts, 'p' || n % 3 AS province, 'c' || n % 6 AS city,
       (ARRAY['app', 'web'])[n % 5] AS channel, nullif(n * 7919 % 1009, 0) AS user_id, n % 100 * 0.25 AS amount
FROM generate_series(0, 4 * 4320 - 1) AS n;
ANALYZE events;

CREATE FUNCTION rows_of(query text, mode text) RETURNS text[] LANGUAGE plpgsql SET tally.use_cubes = on AS $$
DECLARE
    result text[];
BEGIN
    PERFORM set_config('tally.use_cubes', mode, true);
    EXECUTE format('SELECT array_agg(answer::text ORDER BY answer::text) FROM (%s) AS answer', query) INTO result;
    RETURN result;
END $$;

-- Runs a query from a cube and from the table, and says which segments the cube's scans read.
CREATE FUNCTION compare(query text, OUT same boolean, OUT stored integer, OUT live integer)
LANGUAGE plpgsql SET tally.use_cubes = require AS $$
DECLARE
    explained jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO explained;
    SELECT sum((node->'Stored Segments')::integer), sum((node->'Live Segments')::integer) INTO stored, live
    FROM jsonb_path_query(explained, 'strict $.** ? (@."Custom Plan Provider" == "Tally Cube")') AS node;
    same := rows_of(query, 'require') IS NOT DISTINCT FROM rows_of(query, 'off');
END $$;
