\i pg_regress/include/versions.sql
CREATE TABLE t (id integer PRIMARY KEY, v text);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
CALL tally.keep_versions('t');

-- Every kind of statement makes a version, unless it changes nothing.
INSERT INTO t VALUES (3, 'c');
UPDATE t SET v = 'A' WHERE id = 1;
UPDATE t SET v = v;
DELETE FROM t WHERE false;
DELETE FROM t WHERE id = 2;
UPDATE t SET id = 4 WHERE id = 3;
COPY t FROM stdin;
5	e
\.
INSERT INTO t VALUES (5, 'E'), (6, NULL) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
CALL tally.upsert('t', 'SELECT * FROM (VALUES (6, NULL), (7, ''g'')) AS v (id, v)', deleted_when => 'v IS NULL');
TRUNCATE t;
TRUNCATE t;
SET session_replication_role = replica;
INSERT INTO t VALUES (1, 'a');
RESET session_replication_role;
SELECT * FROM versions(NULL::t);

SELECT * FROM tally.changes(NULL::t, 0, 6);
SELECT * FROM tally.changes(NULL::t, since => 0);
SELECT * FROM tally.changes(NULL::t, 9);
SELECT bool_and(tally.version_at('t', committed_at) = version) AS at,
       bool_and(tally.version_at('t', committed_at - interval '1 microsecond') = version - 1) AS just_before,
       tally.version_at('t', 'infinity') AS newest, min(role) = current_user AS role
FROM tally.history('t') WHERE version > 0;

-- Points outside the history, also where no row would be read.
SELECT failure(statement) FROM unnest(ARRAY[
    'SELECT FROM tally.as_of(NULL::t, 10)', 'SELECT FROM tally.as_of(NULL::t, -1) WHERE id = 99',
    'SELECT FROM tally.as_of(NULL::t, NULL)', 'SELECT FROM tally.as_of(NULL::t, (SELECT 10))',
    'SELECT tally.changes(NULL::t, 10)', 'SELECT tally.changes(NULL::t, 0, 10)', 'SELECT tally.changes(NULL::t, 3, 2)',
    'SELECT tally.changes(NULL::t, NULL)', 'SELECT tally.version_at(''t'', ''2020-01-01'')', 'SELECT tally.version_at(''t'', NULL)',
    'CALL tally.restore(''t'', 10)', 'SELECT tally.as_of(1, 0)', 'SELECT tally.as_of(NULL::pg_class, 0)',
    'SELECT tally.history(NULL)', 'CALL tally.keep_versions(''t'', ''-1 day'')', 'CALL tally.keep_versions(''t'', NULL)',
    'SELECT tally.is_as_of(1, 0, 0, NULL, text ''x'')', 'SELECT tally.readable_version(99, 0)', 'SELECT tally.follow_ddl()'
]) AS statement;

-- Several changes to a key count once, and savepoints that are rolled back not at all.
CALL tally.stop_versions('t');
INSERT INTO t VALUES (2, 'b'), (3, 'c');
CALL tally.keep_versions('t');
BEGIN;
UPDATE t SET v = v || '1' WHERE id < 3;
UPDATE t SET v = v || '2' WHERE id < 3;
DELETE FROM t WHERE id > 1;
INSERT INTO t VALUES (3, 'C'), (4, 'd'), (5, 'e');
UPDATE t SET v = 'D' WHERE id = 4;
DELETE FROM t WHERE id = 5;
SAVEPOINT s;
TRUNCATE t;
ROLLBACK TO s;
-- Its own changes are in no version yet.
SELECT * FROM versions(NULL::t);
SELECT * FROM tally.changes(NULL::t, 0);
COMMIT;
BEGIN;
SAVEPOINT s;
DELETE FROM t;
ROLLBACK TO s;
COMMIT;
BEGIN;
TRUNCATE t;
COPY t FROM stdin (FREEZE);
1	x
9	y
\.
UPDATE t SET v = upper(v);
COMMIT;
SELECT * FROM versions(NULL::t);

-- Restoring makes a new version, and leaves alone the rows that are right already.
UPDATE t SET v = 'a' WHERE id = 1;
SELECT xmin AS untouched FROM t WHERE id = 1 \gset
CALL tally.restore('t', 0);
SELECT xmin = :'untouched' AS is_untouched FROM t WHERE id = 1;
CALL tally.restore('t', 0);
BEGIN;
UPDATE t SET v = 'own';
CALL tally.restore('t', 1);
COMMIT;
SELECT * FROM versions(NULL::t) WHERE version > 3;

-- Erasing finds keys by their old values too.
CALL tally.erase('t', $$v = 'Y' OR t.v = 'c' -- 9 is gone already$$);
CALL tally.erase('t', 'true; DELETE FROM t');
CALL tally.erase('t', 'true ORDER BY 1');
CALL tally.erase('t', 'missing');
BEGIN;
SAVEPOINT s;
CALL tally.erase('t', 'true');
ROLLBACK TO s;
COMMIT;
SELECT * FROM versions(NULL::t);
SELECT count(*) AS traces FROM tally_history.rows_2 WHERE id IN (3, 9);

-- Compaction keeps the version that was current when the retention began.
CALL tally.compact('t');
SELECT min(version) FROM tally.history('t');
ALTER TABLE tally_history.versions_2 DROP CONSTRAINT own_entries;
UPDATE tally_history.versions_2 SET committed_at = committed_at - interval '8 days' WHERE version <= 4;
CALL tally.maintain();
SELECT * FROM versions(NULL::t);
SELECT failure('SELECT FROM tally.as_of(NULL::t, 3)');
CALL tally.keep_versions('t', '0');
CALL tally.compact('t');
SELECT * FROM versions(NULL::t);
SELECT count(*) AS entries FROM tally_history.rows_2;

-- Triggers that change a row again, before ours has seen the first change.
CREATE TABLE n (id integer PRIMARY KEY, v text);
INSERT INTO n VALUES (1, 'a'), (2, 'b');
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_trigger_depth() > 1 THEN
        NULL;
    ELSIF TG_WHEN = 'BEFORE' THEN
        UPDATE n SET v = v WHERE id = NEW.id;
        DELETE FROM n WHERE id = NEW.id;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO n VALUES (OLD.id, 'back');
    ELSE
        UPDATE n SET v = v || '!' WHERE id = NEW.id;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER a AFTER INSERT OR UPDATE OR DELETE ON n FOR EACH ROW EXECUTE FUNCTION meddle();
CREATE TRIGGER b BEFORE INSERT ON n FOR EACH ROW EXECUTE FUNCTION meddle();
BEGIN;
INSERT INTO n VALUES (3, 'c');
CALL tally.keep_versions('n');
INSERT INTO n VALUES (2, 'B'), (3, 'C'), (4, 'D');
COMMIT;
UPDATE n SET v = 'A' WHERE id = 1;
DELETE FROM n WHERE id = 2;
SELECT * FROM versions(NULL::n);

-- Restoring through a foreign key to itself, a unique column, an identity and a large value.
CREATE TABLE tree (id integer PRIMARY KEY, parent integer REFERENCES tree, name text UNIQUE,
    serial bigint GENERATED ALWAYS AS IDENTITY, body text, size integer GENERATED ALWAYS AS (length(body)) STORED);
ALTER TABLE tree ALTER body SET STORAGE EXTERNAL;
INSERT INTO tree (id, parent, name, body) VALUES (1, 2, 'leaf', repeat('x', 50000)), (2, NULL, 'root', ''), (3, NULL, 'other', '');
CALL tally.keep_versions('tree');
DELETE FROM tree;
INSERT INTO tree (id, name) VALUES (3, 'other'), (4, 'root');
VACUUM tree;
CALL tally.restore('tree', 0);
SELECT id, parent, name, serial, body = repeat('x', 50000) AS is_whole, size FROM tree ORDER BY id;

-- Rows that must trade unique values are replaced, unless deleting them would do more than that.
CREATE TABLE seats (id integer PRIMARY KEY, seat integer NOT NULL UNIQUE);
CREATE TABLE tickets (holder integer REFERENCES seats);
INSERT INTO seats VALUES (1, 10), (2, 20), (3, 30);
INSERT INTO tickets VALUES (1), (2);
CALL tally.keep_versions('seats');
UPDATE seats SET seat = -seat WHERE id < 3;
UPDATE seats SET seat = 30 + seat WHERE id < 3;
CALL tally.restore('seats', 0);
SELECT * FROM versions(NULL::seats);
ALTER TABLE tickets DROP CONSTRAINT tickets_holder_fkey, ADD FOREIGN KEY (holder) REFERENCES seats ON DELETE CASCADE;
CALL tally.restore('seats', 2);
TABLE tickets;
