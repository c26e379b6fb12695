\set ECHO none
\i pg_regress/include/tagging.sql
\set ECHO all
-- The node takes the rows of a table's pages apart itself, so it must cope with every way of storing them.
SET enable_sort = off;

-- Each alignment after each other, with NULLs on only some pages, and short, long and external values.
CREATE TABLE mixed (
    n integer, a "char", b bigint, c smallint, d timetz, e float8, f boolean, g uuid, h integer, gone bigint,
    i text, j smallint, k integer[], l macaddr, m bigint, o float8[], p name, q text, r date
) WITH (fillfactor = 70, autovacuum_enabled = off);
ALTER TABLE mixed ALTER q SET STORAGE EXTERNAL;
CREATE FUNCTION sometimes(n integer, every integer, value anyelement) RETURNS anyelement LANGUAGE sql
AS 'SELECT CASE WHEN n / 200 % 2 = 0 OR n % every > 0 THEN value END';
INSERT INTO mixed
SELECT n, sometimes(n, 2, (n % 200 - 100)::"char"), sometimes(n, 3, -n % 11), sometimes(n, 5, -n % 13),
       sometimes(n, 7, timetz '12:00Z' + n % 9 * interval '1 s'), n % 17, n % 2 = 0, sometimes(n, 11, md5((n % 19)::text)::uuid),
       n % 23, n, sometimes(n, 13, repeat('x', n % 150)), n % 29, ARRAY[n % 31], '08:00:2b:01:02:03', n % 37,
       array_fill(n % 3, ARRAY[n % 20]), n % 41, repeat('y', CASE WHEN n % 97 = 0 THEN 3000 + n ELSE n % 5 END),
       date '1999-12-20' + n % 43
FROM generate_series(1, 3000) AS n;
-- Rows that are older than a column share pages with newer ones, and with dead ones.
ALTER TABLE mixed DROP gone, ADD s integer DEFAULT 7, ADD t text;
UPDATE mixed SET s = n % 47, t = 't' || n % 53 WHERE n % 6 = 0;
DELETE FROM mixed WHERE n % 10 = 1;
ANALYZE mixed;

SELECT plan, bool_and(same) AS same, count(*) AS columns
FROM pg_attribute, compare(format('SELECT %I, count(DISTINCT n), sum(n) FROM mixed GROUP BY 1', attname))
WHERE attrelid = 'mixed'::regclass AND attnum > 1 AND NOT attisdropped GROUP BY 1;

-- Partitions whose columns lie in other places, a temporary table, and more columns than a word has bits.
CREATE TABLE parted (n integer, label text, user_id bigint) PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1000);
CREATE TABLE high (user_id bigint, n integer, label text);
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (1000) TO (9000);
INSERT INTO parted SELECT n, 'l' || n % 7, nullif(n % 501, 0) FROM generate_series(1, 3000) AS n;
CREATE TEMP TABLE own AS TABLE parted;
SELECT 'CREATE TABLE wide AS SELECT ' || string_agg(format('nullif(n %% %s, 1) AS c%1$s', c), ', ')
       || ' FROM generate_series(1, 2000) AS n' AS statement
FROM generate_series(2, 70) AS c \gset
:statement;
SET client_min_messages = warning;
CREATE TYPE c_string;
CREATE FUNCTION c_string_in(cstring) RETURNS c_string LANGUAGE internal IMMUTABLE STRICT AS 'cstring_in';
CREATE FUNCTION c_string_out(c_string) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT AS 'cstring_out';
CREATE TYPE c_string (input = c_string_in, output = c_string_out, like = cstring);
CREATE TABLE strings AS SELECT label::c_string, user_id FROM parted;
ANALYZE parted, own, wide, strings;

SELECT way, plan, rows, same FROM unnest(ARRAY[
    $$SELECT label, count(DISTINCT user_id) FROM parted GROUP BY 1$$,
    $$SELECT upper(label), count(DISTINCT user_id) FROM parted WHERE n % 3 > 0 GROUP BY 1$$
]) AS query, compare_each_way(query);
SELECT plan, rows, same FROM unnest(ARRAY[
    $$SELECT label, count(DISTINCT user_id) FROM own GROUP BY 1$$,
    $$SELECT count(DISTINCT user_id) FROM strings$$,
    $$SELECT c64, count(DISTINCT c65) FROM wide GROUP BY 1$$,
    $$SELECT c65, count(DISTINCT c66) FROM wide GROUP BY 1$$,
    $$SELECT j, count(DISTINCT h) FROM mixed WHERE r > '2000-01-01' AND length(q) < 3100 GROUP BY 1$$,
    $$SELECT j, count(DISTINCT h) FROM mixed WHERE (ctid::text::point)[1] > 9 GROUP BY 1$$,
    $$SELECT tableoid::bigint AS part, count(DISTINCT parted::text) FROM parted GROUP BY 1$$,
    $$SELECT c, count(DISTINCT (SELECT max(v) FROM generate_series(1, j) AS v)) FROM mixed
      WHERE h NOT IN (SELECT generate_series(1, 5)) GROUP BY 1$$,
    $$SELECT * FROM generate_series(1, 3) AS v, LATERAL (SELECT j, count(DISTINCT m) FROM mixed WHERE h > v GROUP BY 1) AS counts$$
]) AS query, compare(query);

-- A timeout does not wait for the end of a page. A sequence shows how many rows were tested.
CREATE SEQUENCE tested;
SET statement_timeout = '100ms';
SELECT count(DISTINCT user_id) FROM low WHERE nextval('tested') > 0 AND md5(rpad(label, 5000000)) <> '';
RESET statement_timeout;
SELECT last_value < 100 AS stopped FROM tested;

-- The statistics and EXPLAIN still count every row.
BEGIN;
SELECT pg_stat_get_xact_tuples_returned('high'::regclass) AS before \gset
SELECT count(DISTINCT user_id) FROM parted WHERE n % 3 > 0;
SELECT pg_stat_get_xact_tuples_returned('high'::regclass) - :before AS rows_read;
COMMIT;
CREATE FUNCTION nodes(query text) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
DECLARE
    explained jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO explained;
    RETURN QUERY SELECT jsonb_path_query(explained, 'strict $.** ? (exists (@."Node Type"))');
END $$;
SELECT node->>'Node Type' AS node, (node->'Actual Rows')::integer AS rows, node->'Rows Removed by Filter' AS removed
FROM nodes('SELECT count(DISTINCT user_id) FROM parted WHERE n % 3 > 0') AS node;
