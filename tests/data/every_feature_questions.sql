-- What must come out the same from every_feature.sql and from each copy of it. It also writes, to
-- show that the features still work, so it runs once on each. Print no OID and no time of day.
SET search_path = public, counting;
SET TimeZone = 'UTC';
LOAD 'pg_tally';

\echo Cubes
-- A copy need not keep the cells, but must be right both before and after it builds them.
\set by_city 'SELECT city, count(DISTINCT user_id), count(DISTINCT device), approx_count_distinct(device), avg(amount) FROM raw WHERE amount > 10 GROUP BY city ORDER BY city'
SELECT cube::text, source, dimensions, measures, segment_by FROM tally.cubes ORDER BY 1;
:by_city;
CALL tally.refresh_cube('raw_cube');
CALL tally.refresh_cube('published_cube');
SELECT bool_and(fresh), (SELECT count(*) FROM tally.verify_cube('raw_cube')) FROM tally.cubes;
SET tally.use_cubes = require;
:by_city;
UPDATE raw SET user_id = -user_id WHERE day = '2026-03-01' AND user_id < 500;
:by_city;
SELECT count(DISTINCT user_id) FROM published;
RESET tally.use_cubes;

\echo Dictionaries
SELECT md5(string_agg(key || id, '' ORDER BY id)) FROM devices;
SELECT tally.encode('devices', text 'device 1'), tally.encode('devices', text 'new'), hg_id_encoding_int32('new', 'mapping');

\echo Bitmaps and sketches
SELECT md5(cells::text) FROM cells ORDER BY day, city;
SELECT rb_cardinality(members), members @> hashint4(77), md5(members::bytea) FROM large;
SELECT city, rb_or_cardinality_agg(users), rb64_or_cardinality_agg(wide), rb_or_cardinality_agg(devices),
       tally.sketch_cardinality(tally.sketch_or_agg(sketch))
FROM cells GROUP BY ROLLUP (city) ORDER BY city;
SELECT tally.sketch_or_agg(sketch)::bytea = (SELECT tally.sketch_build_agg((device, mood), 12)::bytea FROM raw) FROM cells;
INSERT INTO cells (users) VALUES ('{5,6}') RETURNING tags, size;

\echo Counts
SELECT * FROM counts ORDER BY city;
SELECT * FROM tagged ORDER BY cube_id;
REFRESH MATERIALIZED VIEW tagged;
SELECT sum(distinct_count) FROM tagged;

\echo Publishing
SELECT table_name, key, value FROM tally.table_properties ORDER BY key;
TABLE tally.managed_tables;
SELECT day, count(*) FROM published GROUP BY day ORDER BY day;
CALL tally.undo_swap('published', '2026-03-02'::date);
CALL hg_insert_overwrite('published', '2026-03-03', $$SELECT * FROM raw WHERE day = '2026-03-03' AND user_id < 50$$);
SELECT day, count(*) FROM published GROUP BY day ORDER BY day;
SELECT id, parent, partition, action, row_count, kept_table IS NOT NULL FROM tally.partition_log ORDER BY id;

\echo Versions
SELECT version, md5(string_agg(kept::text, '' ORDER BY id))
FROM generate_series(0, 2) AS version, tally.as_of(NULL::accounts, version) AS kept GROUP BY version ORDER BY version;
CALL tally.upsert('accounts', 'SELECT 5 AS id, 31 AS age');
CALL tally.restore('accounts', 1);
SELECT version, inserted, updated, deleted FROM tally.history('accounts');
SELECT * FROM tally.changes(NULL::accounts, since => 0) ORDER BY (new).id;

CALL tally.maintain();
