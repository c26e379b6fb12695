\set ECHO none
\i pg_regress/include/cube.sql
\set ECHO all

CALL tally.create_cube('events_cube', 'events', '{province, city, channel}',
    ARRAY['count(DISTINCT user_id)', 'approx_count_distinct(user_id, 12)', 'sum(amount)'],
    segment_by => 'ts', bucket => 'day', time_zone => 'UTC', max_dimensions => 1);

EXPLAIN (COSTS OFF)
SELECT count(DISTINCT user_id), avg(amount) FROM events WHERE ts >= '2026-03-02 12:00' AND city LIKE 'c1%';

-- Whole buckets come from the cube, cut ones from the table, and others are not read.
SELECT * FROM compare($$SELECT count(DISTINCT user_id) FROM events WHERE ts >= '2026-03-02' AND ts < '2026-03-04'$$);
SELECT * FROM compare($$SELECT count(DISTINCT user_id) FROM events WHERE ts >= '2026-03-02 12:00'$$);
SELECT * FROM compare($$SELECT count(*) FILTER (WHERE ts > (SELECT max(ts) FROM events) - interval '30 hours') FROM events$$);
SELECT * FROM compare($$
    SELECT d, count(user_id), count(*) FROM generate_series(date '2026-03-03', '2026-03-06', '1 day') AS d
    LEFT JOIN events ON ts >= d AND ts < d + interval '1 day' GROUP BY 1$$);
SELECT * FROM compare($$
    SELECT d, count(*) FROM (VALUES (timestamptz '2026-03-02'), ('2026-03-03 08:00')) AS cuts (d) JOIN events ON ts < d GROUP BY 1$$);
UPDATE events SET user_id = -n WHERE n = 1;
SELECT * FROM compare($$SELECT count(DISTINCT user_id) FROM events WHERE ts::date > '2026-03-01'$$);
SELECT * FROM compare($$SELECT approx_count_distinct(user_id, 6) FROM events$$);
CALL tally.refresh_cube('events_cube');

-- Two columns of a subquery that are the same stay two keys.
SELECT * FROM compare($$
    SELECT a, b, NOT c, label || '!', count(*)
    FROM (SELECT city AS a, city AS b, channel = 'app' AS c, 'x'::text AS label FROM events) AS e
    GROUP BY GROUPING SETS (a, b, c, label)$$);
SELECT * FROM compare($$SELECT date_trunc('day', ts) + interval '1 hour', count(*) FROM events GROUP BY ROLLUP (date_trunc('day', ts))$$);

-- A time that is cast or moved can be compared with a series, and a time can equal a bound.
SELECT same, stored, live FROM unnest(ARRAY[
    $$SELECT d, count(ts), count(e.*) FROM generate_series(date '2026-03-03', '2026-03-06', '1 day') AS d
      LEFT JOIN events AS e ON ts::timestamp >= d AND d > ts - interval '1 day' GROUP BY 1$$,
    $$SELECT n, count(*) FROM (VALUES (date '2026-03-01', date '2026-03-03'), ('2026-03-03', NULL)) AS periods (n, until)
      JOIN (SELECT ts FROM events) AS e ON ts >= n AND ts < coalesce(until, 'infinity') GROUP BY 1$$,
    $$SELECT count(*) FILTER (WHERE ts = '2026-03-02 10:00'), count(*) FILTER (WHERE ts <> '2026-03-02') FROM events$$,
    $$SELECT CASE date '2026-03-02' + 0 WHEN ts::date THEN 1 END, to_char(interval '1 day' + ts, '"Week of" WW'),
             extract(mon FROM ts), count(*) FROM events GROUP BY 1, 2, 3$$
]) AS query, compare(query);

-- What fails for some times is worked out only for those that the query lets through.
BEGIN;
INSERT INTO events (ts, city, user_id) VALUES ('infinity', 'never', 1), ('-infinity', 'never', 2), ('9999-12-31', 'never', 3);
CREATE TEMP VIEW guarded AS SELECT same, stored, live FROM unnest(ARRAY[
    $$SELECT CASE WHEN ts BETWEEN '2000-01-01' AND '3000-01-01' THEN ts::date - date '2026-03-01' END, count(*) FROM events GROUP BY 1$$,
    $$SELECT floor(extract(epoch FROM ts) / 86400)::smallint, count(DISTINCT user_id) FROM events WHERE city = 'c1' GROUP BY 1$$,
    $$SELECT to_timestamp(floor(extract(epoch FROM ts) / 86400) * 86400), count(*) FROM events GROUP BY 1$$,
    $$SELECT count(*) FROM events WHERE upper(city) <> 'NEVER' AND CASE WHEN city <> 'never' THEN ts::date - date '2026-03-01' > 1 END$$,
    $$SELECT count(*) FROM events WHERE city = 'c1' AND ts::date - date '2026-03-01' > 1$$,
    $$SELECT CASE WHEN city = 'c9' THEN extract(hour FROM ts::date) END, count(*) FROM events GROUP BY 1$$
]) AS query, compare(query);
TABLE guarded;
CALL tally.refresh_cube('events_cube');
TABLE guarded;
SET LOCAL plan_cache_mode = force_generic_plan;
PREPARE by_unit (text) AS SELECT CASE WHEN $1 <> 'all' THEN date_trunc($1, ts) END, count(*) FROM events GROUP BY 1;
EXECUTE by_unit ('all');
ROLLBACK;

-- Wrappers: one name for two CTEs, unused windows, computed columns under an outer join, and DISTINCT.
SELECT same, stored, live FROM unnest(ARRAY[
    $$WITH source AS (WITH source AS (SELECT *, row_number() OVER () FROM events OFFSET 0) SELECT * FROM source)
      SELECT count(DISTINCT user_id) FROM source WHERE NOT user_id IS NULL$$,
    $$WITH a AS (SELECT *, 1 AS one FROM events), b AS (SELECT *, coalesce(channel, 'none') AS way FROM a)
      SELECT name, way, sum(one), count(*) FROM (VALUES ('c1'), ('c9')) AS cities (name) LEFT JOIN b ON city = name
      GROUP BY ROLLUP (1, 2)$$,
    $$WITH users AS (SELECT DISTINCT user_id FROM events) SELECT count(*), sum(1) FROM users$$,
    $$SELECT city, count(*) FROM (SELECT city, user_id FROM events GROUP BY 1, 2) AS u WHERE user_id IS NOT NULL GROUP BY 1$$,
    $$WITH daily AS (SELECT ts::date AS day, user_id FROM events GROUP BY 1, 2)
      SELECT n, count(DISTINCT user_id) FROM generate_series(1, 3) AS n JOIN daily ON day - n < '2026-03-01' GROUP BY 1$$,
    $$SELECT initial, count(*) FROM (SELECT city, city > 'c2' AS initial FROM events GROUP BY city) AS cities GROUP BY 1$$
]) AS query, compare(query);

-- Exact casts and factors need no measure of their own.
SELECT * FROM compare($$
    SELECT province, count(DISTINCT user_id::text), count(DISTINCT user_id::numeric), sum(amount * 100), avg(-amount),
           avg(amount * CASE channel WHEN 'app' THEN 0.50 END), sum(coalesce(CASE WHEN city = 'c1' THEN amount END, 1))
    FROM events GROUP BY 1$$);

-- A generic plan and an open cursor follow their own parameters, zone and snapshot.
SET plan_cache_mode = force_generic_plan;
SET tally.use_cubes = require;
PREPARE since(timestamptz) AS SELECT ts::date, count(*) FROM events WHERE ts >= $1 GROUP BY 1 ORDER BY 1;
EXECUTE since('2026-03-04');
SET TimeZone = 'Asia/Tokyo';
EXECUTE since('2026-03-04 06:00');
SET TimeZone = 'UTC';
EXECUTE since(NULL);
BEGIN;
DECLARE earlier CURSOR FOR SELECT count(*) FROM events;
DELETE FROM events WHERE n < 280;
CALL tally.refresh_cube('events_cube', full => true);
FETCH earlier;
SELECT count(*) FROM events;
ROLLBACK;
EXECUTE since('2026-03-04');
BEGIN ISOLATION LEVEL SERIALIZABLE;
EXECUTE since('2026-03-04');
SELECT count(*) FROM pg_locks WHERE mode = 'SIReadLock' AND pid = pg_backend_pid() AND relation = 'events'::regclass;
ROLLBACK;
RESET plan_cache_mode;

-- Why not.
SELECT count(*) FROM events WHERE amount > 1;
RESET tally.use_cubes;
CREATE VIEW guarded WITH (security_barrier) AS SELECT * FROM events;
\pset format unaligned
\pset tuples_only on
SELECT tally.explain(query) FROM unnest(ARRAY[
    'SELECT city, count(DISTINCT user_id) FROM events GROUP BY 1',
    'SELECT count(*) FROM events WHERE city = (SELECT max(channel) FROM events)',
    'SELECT 1',
    'SELECT count(DISTINCT n) FROM events',
    'SELECT max(amount) FROM events',
    'SELECT approx_count_distinct(user_id) FROM events',
    'SELECT stddev(amount) FROM events',
    'SELECT string_agg(city, channel) FROM events',
    'SELECT city, max(ts) FROM events GROUP BY 1',
    'SELECT sum(amount) FROM events WHERE user_id IS NOT NULL',
    'SELECT count(DISTINCT coalesce(user_id, 0)) FROM events',
    'SELECT extract(hour FROM ts), count(*) FROM events GROUP BY 1',
    'SELECT to_char(ts, ''YYYY MI''), count(*) FROM events GROUP BY 1',
    'SELECT count(*) FROM events WHERE ts BETWEEN ''2026-03-02 10:00'' AND ''2026-03-02 11:00''',
    'SELECT count(DISTINCT events) FROM events',
    'SELECT sum(amount * ''Infinity'') FROM events',
    'SELECT count(*) FROM (SELECT FROM events UNION ALL SELECT) AS e',
    'SELECT max(place) FROM (SELECT rank() OVER (ORDER BY city) AS place FROM events) AS e',
    'SELECT count(*) FROM events WHERE random() < 2',
    'SELECT count(*) FROM ONLY events',
    'SELECT count(*) FROM events TABLESAMPLE SYSTEM (50)',
    'SELECT count(*) FROM (SELECT FROM events FOR SHARE) AS e',
    'SELECT count(*) FROM (SELECT FROM events LIMIT 5) AS e',
    'SELECT DISTINCT count(*) OVER (PARTITION BY city) FROM events',
    'SELECT count(*) FROM guarded',
    'SELECT count(one) FROM (SELECT) AS a LEFT JOIN (SELECT 1 AS one FROM (SELECT) AS b LEFT JOIN events ON true) AS e ON false'
]) AS query;
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT tally.explain('SELECT count(*) FROM events');
ROLLBACK;
SET tally.use_cubes = off;
SELECT tally.explain('SELECT count(*) FROM events');
RESET tally.use_cubes;
SELECT tally.explain('SELECT 1; DROP TABLE events');
\pset format aligned
\pset tuples_only off

-- Keys are the exact bytes, and ids go by their type's equality.
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('sad', 'fine');
CREATE TABLE odd AS
SELECT n % 2 AS part, (ARRAY[1.0, 1.00, 'NaN'])[n % 4] AS price, (ARRAY['a', 'A'])[n % 3]::citext AS tag,
       ((ARRAY['x', 'X'])[1 + n % 2] || n % 7)::citext AS name, (n % 5 * 1.0)::numeric(9, 1) + (ARRAY[0, 0.00])[1 + n % 2] AS number,
       (ARRAY['sad', 'fine'])[n % 3]::mood AS mood, ARRAY[n % 4] AS list, (n % 3)::money AS cash,
       (ARRAY[1e30, 'Infinity', 0.1])[n % 7] AS huge, 9e18::bigint + n AS big
FROM generate_series(1, 200) AS n;
CALL tally.create_cube('odd_cube', 'odd', '{price, tag}',
    ARRAY['count(DISTINCT name)', 'count(DISTINCT number)', 'count(DISTINCT list)', 'max(mood)', 'min(list)', 'sum(cash)',
          'sum(huge)', 'min(huge)', 'avg(big)'], segment_by => 'part', max_dimensions => 1);
INSERT INTO odd (part, name, number) VALUES (1, 'X3', 3.000), (1, 'y', 77);
SELECT * FROM compare($$
    SELECT price::text, tag::text, count(DISTINCT name), count(DISTINCT number), count(DISTINCT list), max(mood), min(list),
           sum(cash), sum(huge), min(huge), avg(big), sum(big)
    FROM odd GROUP BY CUBE (1, 2)$$);
SELECT * FROM compare($$SELECT count(DISTINCT tag), count(DISTINCT price), count(*) FROM odd WHERE tag = 'A' AND scale(price) = 2$$);

-- A cast can change which values are equal. Of two equal ones, DISTINCT keeps one.
SELECT tally.explain('SELECT count(DISTINCT name::text) FROM odd');
CALL tally.create_cube('text_cube', 'odd', '{part}', ARRAY['count(DISTINCT name::text)']);
SELECT * FROM compare('SELECT count(DISTINCT name::text) FROM odd');
SELECT * FROM compare('SELECT count(DISTINCT name) FROM odd');
SELECT tally.explain('SELECT max(price::text), count(DISTINCT name) FROM (SELECT DISTINCT price, name FROM odd) AS o');

-- So can a change to the fields of a row type, which touches no table.
CREATE TYPE pair AS (a integer, b integer);
CREATE TABLE pairs AS SELECT n % 2 AS part, ARRAY[(n % 3, n % 5)::pair] AS id FROM generate_series(1, 100) AS n;
CALL tally.create_cube('pairs_cube', 'pairs', '{part}', ARRAY['count(DISTINCT id)']);
SELECT * FROM compare('SELECT count(DISTINCT id) FROM pairs');
ALTER TYPE pair DROP ATTRIBUTE b;
SELECT * FROM compare('SELECT count(DISTINCT id) FROM pairs');

-- And so can the fields of a dimension's column, a label that sketches hold, and a function that another calls.
CREATE FUNCTION inner_part(n integer) RETURNS integer IMMUTABLE RETURN n % 2;
CREATE FUNCTION outer_part(n integer) RETURNS integer IMMUTABLE RETURN inner_part(n);
CREATE TABLE drifting AS
SELECT n, n % 2 AS part, CASE WHEN n % 3 = 0 THEN ROW(n)::pair END AS p, (enum_range(NULL::mood))[1 + n % 2] AS mood
FROM generate_series(1, 100) AS n;
CALL tally.create_cube('drifting_cube', 'drifting', ARRAY['p IS NOT NULL', 'outer_part(n)'],
    ARRAY['approx_count_distinct(mood)'], segment_by => 'part', max_dimensions => 1);
CREATE TEMP VIEW drift AS SELECT * FROM compare($$
    SELECT p IS NOT NULL, outer_part(n), count(*), approx_count_distinct(mood) FROM drifting GROUP BY CUBE (1, 2)$$);
TABLE drift;
ALTER TYPE pair ADD ATTRIBUTE c integer;
TABLE drift;
CALL tally.refresh_cube('drifting_cube');
ALTER TYPE mood RENAME VALUE 'sad' TO 'glum';
INSERT INTO drifting VALUES (0, 2, NULL, 'glum');
TABLE drift;
CALL tally.refresh_cube('drifting_cube');
CREATE OR REPLACE FUNCTION inner_part(n integer) RETURNS integer IMMUTABLE RETURN n % 4;
TABLE drift;

CALL tally.drop_cube('drifting_cube');
CALL tally.create_cube('drifting_cube', 'drifting', '{part}', ARRAY['approx_count_distinct(ARRAY[mood])']);
ALTER TYPE mood RENAME VALUE 'glum' TO 'sad';
SELECT fresh FROM tally.describe_cube('drifting_cube');

-- The planner's own functions are of no use to anyone else.
SELECT * FROM tally.cube_cells(true, '{}') AS cells (a bigint);
SELECT tally.merge_distinct('x');
