-- How many different aircraft flew out of New York? Run by `make demo`.
CREATE EXTENSION pg_tally;
\ir load.sql
\ir compare.sql
\pset footer off
\pset null (all)

\echo
\echo '1. Declare a cube once, and the SQL that you already have is answered from it.'
\echo
\set chart 'SELECT origin, count(DISTINCT tailnum) AS aircraft, round(avg(dep_delay), 1) AS delay FROM flights WHERE month BETWEEN 6 AND 8 GROUP BY origin'
\set ECHO queries
:chart ORDER BY origin;
CALL tally.create_cube('flights_cube', 'flights',
    dimensions => ARRAY['month', 'origin', 'dest', 'carrier'],
    measures   => ARRAY['count(DISTINCT tailnum)', 'count(*)', 'sum(distance)', 'avg(dep_delay)'],
    segment_by => 'time_hour', bucket => 'month', time_zone => 'UTC');
EXPLAIN (COSTS OFF) :chart;
:chart ORDER BY origin;
\set ECHO none
SELECT * FROM pg_temp.compare(:'chart', :'chart') \gset
\echo The numbers agree. PostgreSQL alone took :plain_ms ms and the cube :pg_tally_ms ms: :speedup faster.
SET tally.use_cubes = off;

\echo
\echo '2. Without a cube, count(DISTINCT) still gets faster, in one pass for all its grouping sets.'
\echo
\set cube 'SELECT month, origin, carrier, count(DISTINCT tailnum) FROM flights GROUP BY CUBE (month, origin, carrier)'
\set ECHO queries
EXPLAIN (COSTS OFF) :cube;
\set ECHO none
SELECT * FROM pg_temp.compare(:'cube', :'cube') \gset
\echo All :equal_rows counts agree. PostgreSQL alone took :plain_ms ms and pg_tally :pg_tally_ms ms: :speedup faster.

\echo
\echo '3. Give each aircraft an integer, and store one bitmap per month, airport and carrier.'
\echo
\set ECHO queries
CALL tally.create_dictionary('aircraft');
CALL tally.extend_dictionary('aircraft', 'SELECT tailnum FROM flights');
CREATE TABLE flight_bitmaps AS
SELECT month, origin, carrier, rb_build_agg(aircraft.id) AS aircraft
FROM flights JOIN aircraft ON aircraft.key = flights.tailnum
GROUP BY month, origin, carrier;
\set ECHO none
ANALYZE flight_bitmaps;

\echo
\echo '4. Count distinct aircraft by month, origin and carrier, with every subtotal, in two ways:'
\echo '   count(DISTINCT tailnum) FROM flights'
\echo '   rb_cardinality(rb_or_agg(aircraft)) FROM flight_bitmaps'
\echo
SELECT * FROM pg_temp.compare(
    'SELECT month, origin, carrier, count(DISTINCT tailnum) AS aircraft
     FROM flights WHERE tailnum IS NOT NULL GROUP BY CUBE (month, origin, carrier)',
    'SELECT month, origin, carrier, rb_cardinality(rb_or_agg(aircraft)) AS aircraft
     FROM flight_bitmaps GROUP BY CUBE (month, origin, carrier)') \gset

SELECT plain.month, plain.origin, plain.carrier,
       plain.aircraft AS "count(DISTINCT)", tallied.aircraft AS bitmaps
FROM plain JOIN tallied
  ON (plain.month, plain.origin, plain.carrier) IS NOT DISTINCT FROM (tallied.month, tallied.origin, tallied.carrier)
WHERE coalesce(plain.month, 1) = 1 AND coalesce(plain.carrier, 'UA') = 'UA'
ORDER BY 1 NULLS FIRST, 2 NULLS FIRST, 3 NULLS FIRST;

\echo Those are a few of :equal_rows counts, and all agree.
\echo PostgreSQL alone took :plain_ms ms and the bitmaps :pg_tally_ms ms: :speedup faster.

\echo
\echo 'Without any preparation: an exact count over a sliding three months, and an estimate in 1 kB.'
\echo
\set ECHO queries
SELECT DISTINCT month,
       uniq(tailnum) OVER quarter AS aircraft,
       approx_count_distinct(tailnum, 10) OVER quarter AS estimate
FROM flights
WINDOW quarter AS (ORDER BY month RANGE 2 PRECEDING)
ORDER BY month LIMIT 6;
\set ECHO none

\echo
\echo 'Reload December in one atomic step, here without its cancelled flights, and take it back.'
\echo
CREATE TABLE monthly (LIKE flights) PARTITION BY LIST (month);
SET client_min_messages = warning;
\set ECHO queries
CALL tally.overwrite_partitions('monthly', 'SELECT * FROM flights WHERE month >= 11');
CREATE TABLE december AS SELECT * FROM flights WHERE month = 12 AND dep_time IS NOT NULL;
CALL tally.swap_partition('monthly', 'december', 12);
CALL tally.undo_swap('monthly', 12);
SELECT partition, action, row_count FROM tally.partition_log ORDER BY id;
\set ECHO none
