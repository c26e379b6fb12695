\set ECHO none
\i pg_regress/include/cube.sql
\set ECHO all

CREATE TABLE sales (LIKE events, PRIMARY KEY (n, ts)) PARTITION BY RANGE (ts);
CREATE TABLE first_days PARTITION OF sales FOR VALUES FROM ('2026-03-01') TO ('2026-03-03');
CREATE TABLE last_days PARTITION OF sales FOR VALUES FROM ('2026-03-03') TO ('2026-03-09');
INSERT INTO sales SELECT * FROM events WHERE n % 10 = 0;
CALL tally.create_cube('sales_cube', 'sales', '{city}', ARRAY['count(DISTINCT user_id)', 'sum(amount)']);

-- Makes a change, checks a query, lists the days that are stale, refreshes and checks again.
CREATE FUNCTION after(change text, OUT same boolean, OUT stale text, OUT same_after boolean, OUT live_after integer)
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    query text := 'SELECT city, count(DISTINCT user_id), sum(amount), count(*) FROM sales GROUP BY 1';
BEGIN
    EXECUTE change;
    same := (compare(query)).same;
    stale := (SELECT string_agg(right(left(segment, 10), 5), ' ' ORDER BY segment) FROM tally.segments WHERE NOT fresh);
    CALL tally.refresh_cube('sales_cube');
    SELECT it.same, live INTO same_after, live_after FROM compare(query) AS it;
END $$;

SELECT * FROM after($$INSERT INTO sales VALUES (-1, '2026-03-02 23:59:59.999999'), (-2, '2026-03-07')$$);
SELECT * FROM after($$UPDATE sales SET ts = ts + interval '2 days' WHERE n = 10$$);
SELECT * FROM after($$DELETE FROM sales WHERE n = -2$$);
SELECT * FROM after($$MERGE INTO sales USING (SELECT) AS s ON n = 20 WHEN MATCHED THEN UPDATE SET user_id = -5$$);
SELECT * FROM after($$INSERT INTO sales VALUES (0, '2026-03-01') ON CONFLICT (n, ts) DO UPDATE SET amount = 7$$);
SELECT * FROM after($$UPDATE last_days SET amount = 0 WHERE ts >= '2026-03-04'$$);
SELECT * FROM after($$SET LOCAL session_replication_role = replica; DELETE FROM sales WHERE n = 30$$);
COPY last_days (n, ts, user_id) FROM stdin;
-3	2026-03-05	1
-4	2026-03-06	2
\.
SELECT * FROM after('SELECT');

-- What fires no trigger.
SELECT * FROM after($$TRUNCATE last_days$$);
SELECT * FROM after($$ALTER TABLE sales DETACH PARTITION last_days; INSERT INTO last_days VALUES (1, '2026-03-04')$$);
SELECT * FROM after($$ALTER TABLE sales ATTACH PARTITION last_days FOR VALUES FROM ('2026-03-03') TO ('2026-03-09')$$);
SELECT * FROM after($$CALL tally.overwrite_partitions('sales', 'SELECT * FROM events WHERE n BETWEEN 9000 AND 9100')$$);
SELECT * FROM after($$CALL tally.undo_swap('sales', '2026-03-03')$$);
SELECT * FROM after($$ALTER TABLE first_days DISABLE TRIGGER ALL; DELETE FROM sales WHERE n = 40; ALTER TABLE first_days ENABLE TRIGGER ALL$$);
SELECT * FROM after($$SET LOCAL session_replication_role = replica; DELETE FROM sales WHERE n = 50$$);
SELECT * FROM after($$ALTER TABLE last_days SET UNLOGGED$$);
SELECT * FROM after($$DROP TABLE last_days$$);

-- While its triggers are disabled, a table stays out of the cube. Dropped triggers come back.
ALTER TABLE sales DISABLE TRIGGER USER;
CALL tally.refresh_cube('sales_cube');
SELECT * FROM after('DELETE FROM sales WHERE n = 60');
SELECT * FROM after('ALTER TABLE sales ENABLE TRIGGER USER');
DROP TRIGGER tally_cube_sales_cube_delete ON sales;
SELECT * FROM after('DELETE FROM sales WHERE n = 70');
SELECT * FROM after('DELETE FROM sales WHERE n = 80');

-- Within one transaction: savepoints, writes around a refresh, and a TRUNCATE that keeps its storage.
BEGIN;
SAVEPOINT before;
DELETE FROM sales WHERE n = 90;
ROLLBACK TO before;
SELECT * FROM after('DELETE FROM sales WHERE n = 100');
SELECT * FROM after('DELETE FROM sales WHERE n = 110');
DELETE FROM sales WHERE n = 120;
SAVEPOINT before;
CALL tally.refresh_cube('sales_cube');
ROLLBACK TO before;
SELECT * FROM after('SELECT');
SELECT * FROM after($$TRUNCATE sales; INSERT INTO sales SELECT * FROM events WHERE n < 50$$);
SELECT * FROM after($$TRUNCATE sales$$);
SELECT * FROM after($$INSERT INTO sales SELECT * FROM events WHERE n < 5000$$);
SELECT * FROM after($$ALTER TABLE sales DISABLE TRIGGER USER; DELETE FROM sales WHERE n = 1; ALTER TABLE sales ENABLE TRIGGER USER$$);
COMMIT;

-- A refresh in the middle of a statement that writes.
CREATE FUNCTION refreshing(n integer) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    CALL tally.refresh_cube('sales_cube');
    RETURN n;
END $$;
SELECT * FROM after($$INSERT INTO sales SELECT refreshing(-n), '2026-03-01' FROM generate_series(1, 3) AS n$$);

-- A versioned table: upserts and a restore are changes like any other.
CALL tally.keep_versions('sales');
SELECT * FROM after($$CALL tally.upsert('sales', 'SELECT n, ts, -n AS user_id FROM events WHERE n IN (5, 6000)')$$);
SELECT * FROM after($$CALL tally.restore('sales', 0)$$);

-- A cached plan notices a partition that is attached two levels down.
CREATE TABLE deep (part integer, id integer) PARTITION BY RANGE (part);
CREATE TABLE middle PARTITION OF deep FOR VALUES FROM (0) TO (9) PARTITION BY LIST (part);
CREATE TABLE one PARTITION OF middle FOR VALUES IN (1);
INSERT INTO deep VALUES (1, 1);
CREATE TABLE two AS SELECT 2 AS part, 2 AS id;
CALL tally.create_cube('deep_cube', 'deep', '{part}', ARRAY['count(DISTINCT id)']);
SET tally.use_cubes = require;
PREPARE ids AS SELECT count(DISTINCT id) FROM deep;
EXECUTE ids;
ALTER TABLE middle ATTACH PARTITION two FOR VALUES IN (2);
EXECUTE ids;

-- A condition is not tried on the value of a segment that has no rows any more.
CREATE TABLE days AS SELECT (20260301 + n % 3)::text AS date_id FROM generate_series(1, 9) AS n;
CALL tally.create_cube('days_cube', 'days', '{date_id}', '{count(*)}', segment_by => 'date_id');
INSERT INTO days VALUES ('oops');
DELETE FROM days WHERE date_id = 'oops';
SELECT * FROM compare('SELECT count(*) FROM days WHERE date_id::integer > 20260301');
