\i pg_regress/include/versions.sql
-- Every way in which as_of finds changed keys, beside copies that were taken at each version.
CREATE COLLATION no_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE DOMAIN number AS integer NOT NULL;
CREATE FUNCTION check_key(type text, key text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE t (k %s, j integer, n integer, v integer, PRIMARY KEY (k%s))',
                   type, CASE WHEN type = 'boolean' THEN ', j' END);
    EXECUTE format('CREATE VIEW source AS SELECT (%s)::%s AS k, n AS j, n, 0 AS v FROM generate_series(1, 40000) AS n', key, type);
    INSERT INTO t SELECT * FROM source WHERE n % 10 > 0;
    CREATE TABLE copies AS SELECT 0 AS version, * FROM t;
    CALL tally.keep_versions('t');
    RETURN type;
END $$;
CREATE FUNCTION differences(wanted bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT count(*) FROM (
        SELECT FROM (SELECT n, v, 1 AS side FROM tally.as_of(NULL::t, wanted)
                     UNION ALL SELECT n, v, -1 FROM copies WHERE version = wanted) AS sides
        GROUP BY n, v HAVING sum(side) <> 0) AS different);
END $$;
CREATE PROCEDURE check_keys(type text, key text) LANGUAGE plpgsql AS $$
DECLARE
    wrong bigint;
BEGIN
    PERFORM check_key(type, key);
    COMMIT;
    FOR step IN 1..3 LOOP
        UPDATE t SET v = step WHERE n % (step + 1) = 0;
        DELETE FROM t WHERE n % 97 = step;
        INSERT INTO t SELECT * FROM source WHERE n % 30 = step * 10 - 10 OR n % 97 = 1 AND step = 3 ON CONFLICT DO NOTHING;
        EXIT WHEN step = 3;
        INSERT INTO copies SELECT step, * FROM t;
        COMMIT;
    END LOOP;
    wrong := differences(0) + differences(2);
    COMMIT;
    wrong := wrong + differences(1);
    CALL tally.restore('t', 1);
    RAISE NOTICE '%: % wrong', type,
        wrong + (SELECT count(*) FROM t FULL JOIN (SELECT * FROM copies WHERE version = 1) AS c USING (n, v)
                 WHERE t.j IS NULL OR c.j IS NULL);
    DROP VIEW source;
    DROP TABLE t, copies;
END $$;
CALL check_keys('integer', 'n - 20000');
CALL check_keys('bigint', '(n - 20000) * 400000000000000');
CALL check_keys('number', 'n');
CALL check_keys('boolean', 'n % 2 = 0');
CALL check_keys('text COLLATE no_case', 'md5(n::text)');
SET maintenance_work_mem = '1MB';
CALL check_keys('text', 'md5(n::text)');
RESET maintenance_work_mem;

-- A filter on the key is a look-up in both indexes, whatever the key's type or the version's form.
CREATE TABLE t (id numeric PRIMARY KEY, v integer);
INSERT INTO t SELECT n, 0 FROM generate_series(1, 20000) AS n;
CALL tally.keep_versions('t');
UPDATE t SET v = 1 WHERE id % 2 = 0;
ANALYZE t;
CREATE FUNCTION scans(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE 'EXPLAIN ' || query LOOP
        RETURN QUERY SELECT (regexp_matches(line, '(Seq Scan on \w+|Function Scan|t_pkey|rows_by_key|Gather)'))[1];
    END LOOP;
END $$;
SELECT scans('SELECT * FROM tally.as_of(NULL::t, version => 0) WHERE id = 2');
SELECT scans($$SELECT * FROM tally.as_of(NULL::t, tally.version_at('t', now())) WHERE id IN (2, 3)$$);
SELECT version, t.* FROM tally.history('t'), tally.as_of(NULL::t, version) AS t WHERE id = 2;

-- The version may be a subquery, wherever the call stands and whatever the subquery refers to.
SELECT scans($$SELECT * FROM tally.as_of(NULL::t, version => (SELECT max(version) FROM tally.history('t'))) WHERE id = 2$$);
CREATE TABLE marks AS SELECT n::bigint AS mark FROM generate_series(0, 1) AS n;
CREATE VIEW first AS SELECT * FROM tally.as_of(NULL::t, (SELECT min(mark) FROM marks));
SELECT scans('SELECT * FROM first WHERE id = 2');
SELECT a.v, b.v, a FROM first AS a FULL JOIN tally.as_of(NULL::t, (SELECT max(mark) FROM marks)) AS b USING (id) WHERE id = 2;
WITH last AS MATERIALIZED (SELECT max(mark) AS mark FROM marks)
SELECT sum(v) FROM tally.as_of(NULL::t, (TABLE last)) UNION ALL SELECT sum(v) FROM tally.as_of(NULL::t, (TABLE last) - 1);
SELECT mark, a.v, (SELECT v FROM tally.as_of(NULL::t, (SELECT 1 - mark)) WHERE id = 2) AS other
FROM marks JOIN (VALUES (0), (1)) AS wanted (mark) USING (mark)
     LEFT JOIN tally.as_of(NULL::t, (SELECT max(m.mark) FROM marks AS m WHERE m.mark <= wanted.mark)) AS a ON id = 2
ORDER BY mark;
SELECT mark FROM marks WHERE EXISTS (SELECT FROM tally.as_of(NULL::t, (SELECT mark)) WHERE id = 2 AND v = 1);
SELECT mark FROM marks WHERE mark IN (SELECT v FROM tally.as_of(NULL::t, (SELECT min(mark) FROM marks)));
SELECT count(*) FROM tally.as_of(NULL::t, (SELECT min(mark) FROM marks)) WITH ORDINALITY;
UPDATE marks SET mark = v + 5 FROM tally.as_of(NULL::t, (SELECT max(mark) FROM marks)) WHERE id = mark + 1 RETURNING mark;
SELECT failure('SELECT * FROM first WHERE id = 2');
DROP VIEW first;

-- Keys that are equal but written differently are one key.
UPDATE t SET id = 2.0 WHERE id = 2;
SELECT * FROM tally.changes(NULL::t, 1);

-- Workers also leave out what the transaction has changed.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
BEGIN;
UPDATE t SET v = 5;
SELECT bool_or(scans = 'Gather') AS is_parallel FROM scans('SELECT sum(v) FROM tally.as_of(NULL::t, 1)');
SELECT count(*), sum(v) FROM tally.as_of(NULL::t, 1);
ROLLBACK;
RESET ALL;

-- While a statement runs, its changes have no entries yet. Whatever could see them is refused.
CREATE TABLE u (id integer PRIMARY KEY, v integer);
INSERT INTO u VALUES (1, 1), (2, 2);
CALL tally.keep_versions('u');
CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(v) FROM tally.as_of(NULL::u, 0)';
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'version 0 has %', (SELECT sum(v) FROM tally.as_of(NULL::u, 0));
    RETURN NULL;
END $$;
UPDATE u SET v = v + total();
CREATE TRIGGER audit AFTER UPDATE ON u FOR EACH ROW EXECUTE FUNCTION audit();
BEGIN;
SELECT failure('UPDATE u SET v = v + 10');
ALTER FUNCTION audit STABLE;
UPDATE u SET v = v + 10;
ALTER FUNCTION audit VOLATILE;
CREATE OR REPLACE TRIGGER audit AFTER UPDATE ON u EXECUTE FUNCTION audit();
CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON u INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION audit();
ALTER FUNCTION total STABLE;
UPDATE u SET v = v + total();
INSERT INTO u SELECT 3, 3 UNION ALL SELECT id + 10, v FROM tally.as_of(NULL::u, 0);
COMMIT;
SELECT * FROM versions(NULL::u);
