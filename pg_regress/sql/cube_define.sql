\set ECHO none
\i pg_regress/include/cube.sql
\set ECHO all
\pset null (null)

-- Rules, as Kylin counts them.
SELECT * FROM tally.list_cuboids('{A, B, C, D}', '[{"hierarchies": [["a", " B", "\"c\""]]}]');
SELECT count(*) FROM tally.list_cuboids('{a, b, c, d, e, f, g, h}', max_dimensions => 4);
SELECT tally.list_cuboids('{a, b}', '[{"mandatory": ["a"], "joints": [["a", "b"]]}]');
SELECT tally.list_cuboids('{a, b, c}', '[{"hierarchies": [["a", "b"], ["c", "b"]]}]');
SELECT tally.list_cuboids('{a, b}', '[{"include": ["a"], "mandatory": ["b"]}]');
SELECT tally.list_cuboids('{a, b}', '[{"include": ["z"]}]');
SELECT tally.list_cuboids('{a, b}', '[{"hierarchy": ["a"]}]');
SELECT tally.list_cuboids('{a, b}', '[["a"]]');
SELECT tally.list_cuboids('{a, A}');
SELECT tally.list_cuboids('{a}', max_dimensions => 0);
SELECT tally.list_cuboids(ARRAY(SELECT 'd' || n FROM generate_series(1, 63) AS n));
SELECT tally.list_cuboids(ARRAY(SELECT 'd' || n FROM generate_series(1, 64) AS n));

-- Names and expressions are read as SQL reads them.
CALL tally.create_cube('"My Cube"', 'events', ARRAY['Province', ' events.city ', 'upper( channel )'],
    ARRAY['COUNT(distinct USER_ID)', 'count(1)', 'avg(amount)'], segment_by => 'TS', bucket => '1 Day', time_zone => 'utc',
    aggregation_groups => '[{"hierarchies": [["PROVINCE", "city"]], "mandatory": ["UPPER(channel)"]}]', sort_by => '{province}');
\x on
SELECT cube, source, dimensions, measures, segment_by, bucket, time_zone, sort_by, cuboids, segments, stale_segments, fresh,
       expansion_ratio < 0.2 AS is_small, last_refresh > now() - interval '1 min' AS is_recent
FROM tally.cubes;
\x off
SELECT cuboid, rows FROM tally.cuboids;
SELECT partition, segment, fresh, rows FROM tally.segments;
SELECT * FROM tally.verify_cube('"My Cube"');

-- The definition follows renames, and guards its columns.
ALTER TABLE events RENAME city TO town;
ALTER TABLE events RENAME ts TO at;
ALTER VIEW "My Cube" RENAME TO mine;
SELECT cube, dimensions, segment_by, fresh FROM tally.cubes;
\set VERBOSITY sqlstate
ALTER TABLE events DROP town;
ALTER TABLE events DROP at;
ALTER TABLE events ALTER amount TYPE integer;
\set VERBOSITY default
ALTER TABLE events RENAME town TO city;
ALTER TABLE events RENAME at TO ts;

-- A change that nothing could have followed shows in verify_cube.
UPDATE events SET amount = 1000 WHERE n = 1;
DELETE FROM tally.cube_state WHERE blob <> 0;
SELECT * FROM tally.verify_cube('mine') WHERE cardinality(cuboid) = 1 ORDER BY cell;

-- Dropping a cube, or a column that it uses, leaves nothing behind.
CALL tally.drop_cube('mine');
CALL tally.create_cube('second', 'events', '{city}', '{count(*)}');
SET client_min_messages = warning;
ALTER TABLE events DROP city CASCADE;
RESET client_min_messages;
CALL tally.maintain();
SELECT (SELECT count(*) FROM tally.cube_pages) AS pages, (SELECT count(*) FROM tally.cube_state) AS state,
       (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'events'::regclass) AS triggers;

-- What is refused.
CALL tally.create_cube('c', 'events', '{provnce}', '{count(*)}');
CALL tally.create_cube('c', 'events', ARRAY['province, channel'], '{count(*)}');
CALL tally.create_cube('c', 'events', ARRAY['province FROM events'], '{count(*)}');
CALL tally.create_cube('c', 'events', ARRAY['province; DROP TABLE events'], '{count(*)}');
CALL tally.create_cube('c', 'events', ARRAY['ts::date'], '{count(*)}');
CALL tally.create_cube('c', 'events', ARRAY['''province'''], '{count(*)}');
CALL tally.create_cube('c', 'events', ARRAY['(SELECT n)'], '{count(*)}');
CALL tally.create_cube('c', 'events', '{province, PROVINCE}', '{count(*)}');
CALL tally.create_cube('c', 'events', '{}', '{count(*)}');
CALL tally.create_cube('c', 'events', '{province, NULL}', '{count(*)}');
CALL tally.create_cube('c', 'events', '{province}', '{amount}');
CALL tally.create_cube('c', 'events', '{province}', '{sum(amount::float8)}');
CALL tally.create_cube('c', 'events', '{province}', '{stddev(amount)}');
CALL tally.create_cube('c', 'events', '{province}', '{count(*) FILTER (WHERE n > 0)}');
CALL tally.create_cube('c', 'events', '{province}', ARRAY['approx_count_distinct(n, 30)']);
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', segment_by => 'n / 2');
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', segment_by => 'ts', bucket => 'fortnight');
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', segment_by => 'n', bucket => 'day');
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', bucket => 'day');
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', segment_by => 'ts', time_zone => 'UTC+8');
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', sort_by => '{channel}');
CALL tally.create_cube('c', 'events', '{province}', '{count(*)}', storage_budget => 0);
CREATE TABLE small AS SELECT n, -n AS m FROM generate_series(1, 9000) AS n;
CALL tally.create_cube('c', 'small', '{n, m}', '{sum(n)}', max_dimensions => 2, storage_budget => 0.1);
CALL tally.create_cube('pg_temp.c', 'events', '{province}', '{count(*)}');
CREATE UNLOGGED TABLE fleeting (a integer);
CALL tally.create_cube('c', 'fleeting', '{a}', '{count(*)}');
CALL tally.refresh_cube('events');
CREATE TABLE many AS SELECT generate_series(0, 100000) AS n;
CALL tally.create_cube('c', 'many', '{n}', '{count(*)}', segment_by => 'n');
SELECT count(*) FROM tally.cubes;

-- A cube on an empty table chooses its cuboids once there are rows. Segments follow the partition key.
CREATE TABLE daily (date_id text, city text, visitor text) PARTITION BY LIST (date_id);
CALL tally.create_cube('daily_cube', 'daily', '{city}', ARRAY['count(DISTINCT visitor)']);
CREATE TABLE daily_rest PARTITION OF daily DEFAULT;
INSERT INTO daily SELECT nullif('2026030' || n % 3, '20260300'), 'c' || n % 4, 'v' || n % 50 FROM generate_series(1, 3000) AS n;
CALL tally.maintain();
SELECT partition, segment, fresh, rows FROM tally.segments;
UPDATE daily SET visitor = 'new' WHERE date_id = '20260302' AND city = 'c1';
SELECT * FROM compare($$SELECT date_id, city, count(DISTINCT visitor) FROM daily GROUP BY 1, 2$$);
SELECT * FROM compare($$SELECT count(DISTINCT visitor) FROM daily WHERE date_id < '20260302'$$);

-- Without a build, nothing blocks writers for long. Replacing a function that it calls makes a cube stale.
CREATE FUNCTION band(integer) RETURNS integer IMMUTABLE RETURN $1 % 2;
CALL tally.create_cube('banded', 'events', '{band(n)}', '{count(*)}', build => false);
SELECT * FROM compare('SELECT band(n), count(*) FROM events GROUP BY 1');
CALL tally.refresh_cube('banded');
SELECT * FROM compare('SELECT band(n), count(*) FROM events GROUP BY 1');
CREATE OR REPLACE FUNCTION band(integer) RETURNS integer IMMUTABLE RETURN $1 % 3;
SELECT * FROM compare('SELECT band(n), count(*) FROM events GROUP BY 1');
