\set ECHO none
\i pg_regress/include/tagging.sql
\set ECHO all
-- The node adds up numeric in 64 bits where that is exact. Results are compared as text, scale and all.
SET enable_sort = off;

CREATE DOMAIN price AS numeric CHECK (VALUE >= 0);
CREATE TABLE numbers AS
SELECT i, i % 7 AS g, i % 211 AS tiny_group, (i % 65536 - 32768)::smallint AS s, hashint4(i) AS n,
       hashint8extended(i, 1) AS big,
       nullif(round((hashint4(i) % 100000) / 100.0, i % 5), 0) AS mixed,
       (i % 300 / 4.0)::numeric(9, 2)::price AS price,
       -- Of every length and scale, on both sides of what fits.
       round(hashint8extended(i, 2) * 10::numeric ^ (i % 31 - 27), i % 23) AS wide,
       (ARRAY[9223372036854775807, -9223372036854775808, 9223372036854775808, -9223372036854775809, 0.000,
              9.223372036854775807, 1e-18, 1e-19, 10000, 1e18, 1e19, 1e300, -1e300])[i % 13 + 1] AS edge,
       CASE WHEN i % 1009 = 0 THEN (ARRAY['NaN', 'Infinity', '-Infinity']::numeric[])[i % 3 + 1] ELSE i END AS special,
       CASE WHEN i % 2500 = 0 THEN ('0.' || repeat('12345', 3000))::numeric ELSE 1 END AS toasted
FROM generate_series(1, 6000) AS i;
ANALYZE numbers;

SELECT argument, string_agg(DISTINCT plan, ', ') AS plans, bool_and(same) AS same
FROM unnest(ARRAY[
    'mixed', 'price', 'wide', 'edge', 'special', 'toasted', '1.50', 'NULL::numeric',
    'price * (1 - mixed) * (1 + mixed)', 'mixed * s + n - 0.5 * big', 'wide * wide', 'edge - edge * i', '0 - edge',
    'special * mixed', 'mixed + 1e30', 'price / 3 + abs(mixed)', 'big::numeric',
    'mixed + (1 - (mixed + (2 - (s + (3.0 * (price + (4 - (mixed + (5 - price)))))))))',
    'mixed + 1 + price + 2 + mixed + 3 + price + 4 + mixed + 5']) AS argument,
unnest(ARRAY['ROLLUP (g, i % 2)', 'tiny_group']) AS keys,
compare_each_way(format(
    'SELECT count(DISTINCT i), sum(%1$s)::text AS a, avg(%1$s)::text AS b, avg(%1$s) FILTER (WHERE g = 3)::text AS c,
            var_pop(%1$s)::text AS d
     FROM numbers GROUP BY %2$s', argument, keys))
GROUP BY 1 ORDER BY argument COLLATE "C";

-- Cells that do not fit in memory, no rows, and an operand that only the filter keeps from failing.
SET work_mem = '64kB';
SELECT plan, same, batches FROM compare('SELECT count(DISTINCT g), sum(wide * mixed)::text, avg(edge)::text
                                         FROM numbers GROUP BY ROLLUP (g, i / 2)');
RESET work_mem;
SELECT plan, same FROM compare('SELECT count(DISTINCT i), sum(mixed * 2), avg(price) FROM numbers WHERE n % 2 = 5');
SELECT plan, same FROM compare('SELECT count(DISTINCT i), sum(price * (7 / g)) FILTER (WHERE g > 0)::text FROM numbers');

-- The operators need their privilege, though they are not called.
BEGIN;
CREATE ROLE regress_summer;
GRANT SELECT ON numbers TO regress_summer;
REVOKE EXECUTE ON FUNCTION numeric_mul FROM PUBLIC;
SET ROLE regress_summer;
SELECT count(DISTINCT i), sum(price * 2) FROM numbers;
ROLLBACK;
