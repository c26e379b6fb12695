-- A database that uses every feature, for dumps and upgrades. every_feature_questions.sql asks it
-- about each. The extension is in a schema of its own, and things are renamed after they are made.
CREATE SCHEMA counting;
CREATE EXTENSION pg_tally SCHEMA counting;
CREATE EXTENSION roaringbitmap SCHEMA counting;
SET search_path = public, counting;
SET TimeZone = 'UTC';

CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE TABLE raw AS
SELECT date '2026-03-01' + n % 4 AS day, 'city ' || n % 5 AS city, (enum_range(NULL::mood))[1 + n % 3] AS mood,
       abs(hashint4(n) % 9000) AS user_id, 'device ' || abs(hashint4(n) % 7000) AS device, n % 100 / 4.0 AS amount
FROM generate_series(1, 20000) AS n;

-- Dictionaries.
CALL tally.create_dictionary('devices_at_first');
CALL tally.extend_dictionary('devices_at_first', 'SELECT device FROM raw');
ALTER TABLE devices_at_first RENAME TO devices;
CREATE TABLE mapping (name text PRIMARY KEY, id serial);
SELECT count(hg_id_encoding_int32(city, 'mapping')) FROM raw;

-- Bitmaps and sketches, in tables, indexes, defaults and views.
CREATE TABLE cells AS
SELECT day, city, rb_build_agg(user_id) AS users, rb64_build_agg(user_id::bigint << 20) AS wide,
       rb_build_agg(tally.encode('devices', device)) AS devices,
       tally.sketch_build_agg((device, mood), 12) AS sketch
FROM raw GROUP BY day, city;
ALTER TABLE cells ADD tags roaringbitmap DEFAULT '{1,2,3}',
                  ADD size bigint GENERATED ALWAYS AS (rb_cardinality(users)) STORED;
CREATE INDEX ON cells (rb_cardinality(users));
CREATE TABLE large AS SELECT rb_build_agg(hashint4(n)) AS members FROM generate_series(1, 100000) AS n;
CREATE VIEW counts AS
SELECT city, count(DISTINCT user_id), uniq(device), approx_count_distinct(device) FROM raw GROUP BY ROLLUP (city);
CREATE MATERIALIZED VIEW tagged AS SELECT * FROM cube_tag('raw', 'user_id', 'CUBE (city, mood)');

-- Publishing: properties, upkeep, and rows that are kept for an undo.
CREATE TABLE reloaded (LIKE raw) PARTITION BY LIST (day);
CALL set_table_property('reloaded', 'clustering_key', 'city');
CALL set_table_property('reloaded', 'orientation', 'column');
CALL tally.manage_partitions('reloaded', ahead => 0);
CALL tally.overwrite_partitions('reloaded', 'TABLE raw');
CREATE TABLE batch AS SELECT * FROM raw WHERE day = '2026-03-02' AND user_id < 100;
CALL tally.swap_partition('reloaded', 'batch', '2026-03-02'::date);
ALTER TABLE reloaded RENAME TO published;

-- Upserts and versions.
CREATE TABLE people (id integer PRIMARY KEY, town text, visits roaringbitmap);
INSERT INTO people SELECT n, 'city ' || n % 5, rb_build(ARRAY[n]) FROM generate_series(1, 20) AS n;
CALL tally.keep_versions('people', retention => '100 years');
CALL tally.upsert('people', $$SELECT n AS id, 'moved' AS town FROM generate_series(18, 23) AS n$$);
DELETE FROM people WHERE id < 3;
ALTER TABLE people RENAME town TO city;
ALTER TABLE people ADD age integer DEFAULT 30;
ALTER TABLE people RENAME TO accounts;

-- Cubes, on a plain and on a partitioned table, with one segment left stale.
CALL tally.create_cube('raw_cube_at_first', 'raw', ARRAY['city', 'mood', 'amount > 10'],
    ARRAY['count(DISTINCT user_id)', 'count(DISTINCT device)', 'approx_count_distinct(device)', 'count(*)', 'avg(amount)'],
    segment_by => 'day', max_dimensions => 2, storage_budget => 100);
ALTER VIEW raw_cube_at_first RENAME TO raw_cube;
CALL tally.create_cube('published_cube', 'published', ARRAY['city'], ARRAY['count(DISTINCT user_id)']);
UPDATE raw SET user_id = user_id + 9000 WHERE day = '2026-03-04' AND user_id < 500;
REFRESH MATERIALIZED VIEW tagged;
