\set ECHO none
\i pg_regress/include/tagging.sql
\set ECHO all
-- The node remembers what an expression gives for a whole day or hour, where that cannot differ.
SET enable_sort = off;

-- In order through changes of the clocks, by an hour, by half of one and at midnight. Then in no order
-- over more hours than are remembered, and the ends of time.
CREATE DOMAIN moment AS timestamptz;
CREATE TABLE times AS
SELECT n, ts, ts::moment AS other, ts AT TIME ZONE 'UTC' AS local, (ts AT TIME ZONE 'UTC')::date AS day
FROM (
    SELECT n, start + n * interval '43.7 s'
    FROM unnest('{2026-10-31 12:00Z, 2026-04-04 00:00Z, 1999-12-31 06:00Z, 1883-11-17 23:00Z}'::timestamptz[]) AS start,
         LATERAL (SELECT generate_series(1, 3000) WHERE start IS NOT NULL) AS numbers (n)
    UNION ALL
    SELECT n, CASE WHEN n % 9 > 0 THEN timestamptz '2026-03-08Z' + hashint4(n) / 4 * interval '1 s'
                   ELSE ('{infinity, -infinity, 4000-01-01 BC, 200000-01-01Z}'::timestamptz[])[n % 5] END
    FROM generate_series(1, 3000) AS n
) AS all_times (n, ts);
ANALYZE times;

CREATE FUNCTION in_zone(zone text, key text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('TimeZone', zone, true);
    RETURN plan = 'Tally' AND same FROM compare(format(
        'SELECT (%s)::text AS key, count(DISTINCT n) AS n, count(*) AS rows FROM times GROUP BY %1$s', key));
END $$;
SELECT key, bool_and(in_zone(zone, key)) AS same
FROM unnest(ARRAY['America/New_York', 'America/Havana', 'Australia/Lord_Howe', 'Asia/Kathmandu']) AS zone,
     unnest(ARRAY[
    $$date_trunc('day', ts)$$, $$date_trunc('hour', other)$$, $$date_trunc('minute', ts)$$, $$ts::date$$,
    $$date_trunc('week', ts, 'Asia/Kolkata')$$, $$date_trunc('month', day)$$, $$date_trunc('day', local::timestamptz)$$,
    $$date_trunc('day', ts + interval '1 month 30 minutes')$$, $$extract(hour FROM ts)$$, $$extract(dow FROM day)$$,
    $$floor(extract(epoch FROM ts) / 5400)$$, $$to_char(ts, 'YYYY-MM-DD')$$, $$to_char(local, 'Day, DD Month YYYY, HH24')$$,
    $$ts::date >= '2026-11-01'$$, $$date_trunc('month', ts)$$, $$day + 1$$
]) AS key
GROUP BY 1 ORDER BY key COLLATE "C";

-- One expression over two columns, as ids and arguments, behind a filter, and in partitions of two layouts.
CREATE TABLE parted (n integer, ts timestamptz, paid timestamptz) PARTITION BY RANGE (n);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1500);
CREATE TABLE high (paid timestamptz, n integer, ts timestamptz);
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (1500) TO (9000);
INSERT INTO parted SELECT n, ts, ts + interval '64 hours' FROM times;
ANALYZE parted;
SELECT way, plan, same FROM unnest(ARRAY[
    $$SELECT to_char(ts, 'DD') AS a, to_char(paid, 'DD') AS b, count(DISTINCT n) FROM parted WHERE n % 7 > 0 GROUP BY 1, 2$$,
    $$SELECT count(DISTINCT ts::date) AS days, max(date_trunc('hour', paid)), count(*) FILTER (WHERE paid < '2026-11-03')
      FROM high GROUP BY n$$
]) AS query, compare_each_way(query);

-- Times that no row has would overflow.
SELECT plan, rows, same FROM unnest(ARRAY[
    $$local + interval '292250 years 60 days 16:30'$$, $$floor(extract(epoch FROM ts) / 60 - 29859203)::smallint$$
]) AS key, compare(format($$SELECT %s AS key, count(DISTINCT n) FROM times
                            WHERE ts BETWEEN '2026-10-31 12:00Z' AND '2026-11-01 07:20Z' GROUP BY 1$$, key));

-- A scan that runs again may do so in another zone.
BEGIN;
DECLARE again CURSOR FOR
SELECT days FROM generate_series(1, 2) AS v, LATERAL (
    SELECT count(DISTINCT ts::date) AS days FROM times WHERE n > v AND ts BETWEEN '2026-10-31 12:00Z' AND '2026-11-01 09:00Z'
) AS counts;
SET LOCAL TimeZone = 'UTC';
FETCH again;
SET LOCAL TimeZone = 'Pacific/Auckland';
FETCH again;
COMMIT;

-- A stable operand of the filter is computed once for each scan, and one that varies for each row.
CREATE SEQUENCE calls;
CREATE FUNCTION counted(bound text) RETURNS timestamptz LANGUAGE plpgsql STABLE
AS $$ BEGIN PERFORM nextval('calls'); RETURN bound::timestamptz; END $$;
SELECT count(DISTINCT n) FROM times WHERE ts >= counted('2026-10-31 12:00Z');
SELECT last_value < 5 AS few_calls FROM calls;
PREPARE since(text) AS SELECT count(DISTINCT n) FROM times WHERE ts >= to_timestamp($1, 'YYYY-MM-DD HH24') AND ts < '2026-11-02Z';
SET plan_cache_mode = force_generic_plan;
SET TimeZone = 'UTC';
EXECUTE since('2026-11-01 23');
SET TimeZone = 'Etc/GMT-1';
EXECUTE since('2026-11-01 23');
RESET plan_cache_mode;
SELECT plan, rows, same FROM unnest(ARRAY[
    $$SELECT n % 3 AS g, count(DISTINCT n) FROM parted WHERE ts < counted('2026-04-05') AND paid > now() - interval '300 years' GROUP BY 1$$,
    $$SELECT count(DISTINCT n) FROM times WHERE ts < counted('2026-04-05') OR n < 0 AND ts < counted(('nonsense' || n))$$,
    $$SELECT count(DISTINCT n) FROM times WHERE ts < counted('2026-04-05') AND n NOT IN (SELECT generate_series(1, 50))$$,
    $$SELECT count(DISTINCT n) FROM times WHERE set_config('my.n', n::text, true) <> '' AND (n % 2000)::text = current_setting('my.n', true)$$,
    $$SELECT * FROM generate_series(1, 3) AS v, LATERAL (SELECT count(DISTINCT n) FROM times
      WHERE ts > counted('2026-11-01 0' || v || ':00') AND ts < counted('2026-11-01 12:00')) AS counts$$
]) AS query, compare(query);
CREATE DOMAIN recent AS timestamptz CHECK (VALUE > '2026-01-01');
SELECT count(DISTINCT n) FROM times WHERE ts > counted('2000-01-01')::recent;
