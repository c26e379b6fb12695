\i pg_regress/include/versions.sql
-- A cube on a versioned table gives what PostgreSQL alone would, after every kind of change.
LOAD 'pg_tally';
SET client_min_messages = warning;
CREATE TABLE t (id integer PRIMARY KEY, day date, city integer, visitor integer);
INSERT INTO t SELECT n, date '2026-03-01' + n % 3, n % 4, n % 1009 FROM generate_series(1, 20000) AS n;
ANALYZE t;
CALL tally.keep_versions('t');
CALL tally.create_cube('by_city', 't', '{day,city}', '{count(*),count(DISTINCT visitor)}', segment_by => 'day');
CALL tally.refresh_cube('by_city');
CREATE TABLE start AS TABLE t;

CREATE FUNCTION is_exact(source text, expected text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    query text := 'SELECT city, count(*), count(DISTINCT visitor) FROM %s GROUP BY city ORDER BY city';
    answers text[] := '{}';
    line record;
BEGIN
    FOREACH source IN ARRAY ARRAY[source, expected] LOOP
        answers := answers || ''::text;
        FOR line IN EXECUTE format(query, source) LOOP
            answers[cardinality(answers)] := answers[cardinality(answers)] || line::text;
        END LOOP;
    END LOOP;
    RETURN answers[1] = answers[2];
END $$;
CREATE FUNCTION uses_cube() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT json) SELECT city, count(*), count(DISTINCT visitor) FROM t GROUP BY city ORDER BY city'
    INTO plan;
    RETURN plan LIKE '%Tally Cube%';
END $$;
-- OFFSET keeps the cube out of the second query. It must also stay out of as_of.
\set check 'SELECT uses_cube(), is_exact(''t'', ''(TABLE t OFFSET 0) AS t'') AS now, is_exact(''tally.as_of(NULL::t, 0)'', ''start'') AS at_start'
:check;
CALL tally.upsert('t', 'SELECT id, 9 AS city, -id AS visitor FROM t WHERE id % 30 = 0', deleted_when => 'id > 19000');
:check;
CALL tally.refresh_cube('by_city');
:check;
CALL tally.restore('t', 0);
:check;
CALL tally.refresh_cube('by_city');
CALL tally.erase('t', 'id % 300 = 0');
DELETE FROM start WHERE id % 300 = 0;
:check;
CALL tally.refresh_cube('by_city');
:check;
SELECT count(*) AS faults FROM tally.verify_cube('by_city');
