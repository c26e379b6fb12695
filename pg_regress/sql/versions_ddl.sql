\i pg_regress/include/versions.sql
CREATE TABLE t (junk integer, id integer PRIMARY KEY, v text, w text);
ALTER TABLE t DROP junk;
INSERT INTO t VALUES (1, '10', 'a'), (2, '20', 'b'), (3, '30', 'c');
CALL tally.keep_versions('t');
UPDATE t SET v = '11' WHERE id = 1;
DELETE FROM t WHERE id = 2;

-- Old versions are read in the table's present columns.
ALTER TABLE t RENAME v TO amount;
ALTER TABLE t RENAME id TO key;
ALTER TABLE t ALTER amount TYPE integer USING amount::int, ALTER key TYPE bigint;
ALTER TABLE t DROP w, ADD w boolean, ADD tag text DEFAULT 'old', ALTER tag SET DEFAULT 'new';
CREATE DOMAIN positive AS integer NOT NULL DEFAULT 7 CHECK (VALUE > 0);
ALTER TABLE t ADD twice integer GENERATED ALWAYS AS (amount * 2) STORED, ADD p positive;
INSERT INTO t (key, amount) VALUES (4, 40);
SELECT * FROM versions(NULL::t);
SELECT * FROM tally.changes(NULL::t, 0);
DROP DOMAIN positive CASCADE;
ALTER TABLE t DROP twice, DROP w, DROP tag;
CREATE SCHEMA other;
ALTER TABLE t SET SCHEMA other;
ALTER TABLE other.t RENAME TO "T 2";
ALTER SCHEMA other RENAME TO "Other";
BEGIN;
UPDATE "Other"."T 2" SET amount = 31 WHERE key = 3;
ALTER TABLE "Other"."T 2" ALTER amount TYPE numeric(5, 1);
DELETE FROM "Other"."T 2" WHERE key = 1;
INSERT INTO "Other"."T 2" VALUES (1, 12);
COMMIT;
SELECT * FROM versions(NULL::"Other"."T 2");
ALTER TABLE "Other"."T 2" SET SCHEMA public;
ALTER TABLE "T 2" RENAME TO t;

-- If the function behind as_of is not as it should be, it is not used.
CREATE OR REPLACE FUNCTION tally_history.as_of_1(anyelement, bigint) RETURNS SETOF anyelement LANGUAGE sql AS 'TABLE t';
SELECT * FROM tally.as_of(NULL::t, 0) ORDER BY key;

-- What cannot be followed is refused.
ALTER TABLE t ALTER amount TYPE numeric(5, 1) USING amount * 2;
ALTER TABLE t ALTER key TYPE real;
ALTER TABLE t ADD r float DEFAULT random();
ALTER TABLE t ADD s serial;
ALTER TABLE t DROP key;
ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (amount);
ALTER TABLE t DISABLE TRIGGER ALL;
ALTER TABLE t ENABLE REPLICA TRIGGER tally_versions_1_truncate;
ALTER TRIGGER tally_versions_1 ON t RENAME TO mine;
ALTER TABLE t SET UNLOGGED;
CREATE TABLE heir () INHERITS (t);
CREATE TABLE parent (LIKE t) PARTITION BY LIST (key);
ALTER TABLE parent ATTACH PARTITION t DEFAULT;
UPDATE t SET amount = 999 WHERE key = 1;
UPDATE t SET amount = 1 WHERE key = 1;
ALTER TABLE t ALTER amount TYPE numeric(3, 1);
CREATE DOMAIN small AS numeric CHECK (VALUE < 100);
ALTER TABLE t ALTER amount TYPE small;
ALTER TABLE t ENABLE TRIGGER ALL;
SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 't'::regclass ORDER BY 1;

-- Tables that cannot keep versions.
CALL tally.keep_versions('parent');
CREATE TEMPORARY TABLE temporary (id integer PRIMARY KEY);
CALL tally.keep_versions('temporary');
CREATE TABLE deferred (id integer PRIMARY KEY DEFERRABLE);
CALL tally.keep_versions('deferred');
CALL tally.keep_versions('tally.version_stores');
CALL tally.stop_versions('deferred');

-- A trigger that is copied or dropped never leaves a wrong history.
CREATE TABLE copy (LIKE t);
CREATE TRIGGER tally_versions_1 AFTER INSERT ON copy FOR EACH ROW EXECUTE FUNCTION tally.record_change();
INSERT INTO copy VALUES (1, 1);
CALL tally.stop_versions('copy');
CREATE TRIGGER tally_versions_1 AFTER INSERT ON copy FOR EACH ROW EXECUTE FUNCTION tally.record_change();
DROP TABLE copy;
CREATE OR REPLACE TRIGGER tally_versions_1 AFTER INSERT OR UPDATE OR DELETE ON t
FOR EACH ROW WHEN (NOT tally.count_change(1)) EXECUTE FUNCTION tally.record_change();
DROP TRIGGER tally_versions_1_truncate ON t;
SELECT * FROM tally.as_of(NULL::t, 0);
CALL tally.keep_versions('t');
CALL tally.stop_versions('t');

-- Partitions.
CREATE TABLE days (day integer, id integer, v text, PRIMARY KEY (day, id)) PARTITION BY LIST (day);
CREATE TABLE days_1 PARTITION OF days FOR VALUES IN (1);
INSERT INTO days VALUES (1, 1, 'a'), (1, 2, 'b');
CALL tally.keep_versions('days_1');
CALL tally.keep_versions('days');
SELECT tally.history('days_1');
CREATE TABLE days_2 PARTITION OF days FOR VALUES IN (2) PARTITION BY HASH (id);
CREATE TABLE days_2_all PARTITION OF days_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
CREATE TABLE IF NOT EXISTS days_1 PARTITION OF days FOR VALUES IN (1);
UPDATE days SET day = 2 WHERE id = 2;
TRUNCATE days_2_all;
CREATE TABLE days_3 (v text, id integer NOT NULL, day integer NOT NULL);
INSERT INTO days_3 VALUES ('c', 3, 3), ('d', 4, 3);
BEGIN;
ALTER TABLE days ATTACH PARTITION days_3 FOR VALUES IN (3);
UPDATE days_3 SET v = 'C' WHERE id = 3;
COMMIT;
DROP TABLE days_3;
ALTER TABLE days DETACH PARTITION days_3 CONCURRENTLY;
TRUNCATE days_3;
DROP TABLE days_3;
ALTER TABLE days DETACH PARTITION days_2;
ALTER TABLE days_1 DISABLE TRIGGER ALL;
CREATE UNLOGGED TABLE days_4 PARTITION OF days FOR VALUES IN (4);
SELECT * FROM versions(NULL::days);

-- Swaps, overwrites and undo are versions. Moving rows out of the default partition is none.
CREATE TABLE staging (LIKE days);
INSERT INTO staging VALUES (1, 1, 'A'), (1, 5, 'e');
CALL tally.swap_partition('days', 'staging', 1);
CALL tally.undo_swap('days', 1);
CALL tally.overwrite_partitions('days', $$VALUES (6, 6, 'f')$$);
CREATE TABLE days_default PARTITION OF days DEFAULT;
BEGIN;
INSERT INTO days VALUES (7, 7, 'g');
SELECT tally.ensure_partition('days', 7);
UPDATE days SET v = 'G' WHERE day = 7;
COMMIT;
TRUNCATE days;
SELECT * FROM versions(NULL::days) WHERE version > 4;

-- So is retirement.
CREATE TABLE log (day date PRIMARY KEY) PARTITION BY RANGE (day);
CREATE TABLE log_old PARTITION OF log FOR VALUES FROM ('2001-01-01') TO ('2001-01-02');
INSERT INTO log VALUES ('2001-01-01');
CALL tally.keep_versions('log');
CALL tally.manage_partitions('log', ahead => 0);
CALL set_table_property('log', 'time_to_live_in_seconds', '864000');
CALL tally.maintain();
SELECT to_regclass('log_old'), * FROM versions(NULL::log);

-- A domain cannot gain a constraint that an old row breaks, or that a row would once it is old.
CREATE DOMAIN amount AS integer;
CREATE DOMAIN price AS amount;
CREATE TABLE priced (id integer PRIMARY KEY, v price);
INSERT INTO priced VALUES (1, -1), (2, NULL);
CALL tally.keep_versions('priced');
UPDATE priced SET v = 5;
INSERT INTO priced VALUES (3, 100);
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
SELECT failure('ALTER DOMAIN price SET NOT NULL'), failure('ALTER DOMAIN price ADD CHECK (VALUE < 99) NOT VALID');
SELECT * FROM versions(NULL::priced);
CALL tally.erase('priced', 'v < 0 OR v IS NULL');
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
ALTER DOMAIN price SET NOT NULL;
-- Nor can such a column come later, or such a row be there from the start.
DELETE FROM priced;
SELECT failure('ALTER TABLE priced ADD w price');
CALL tally.stop_versions('priced');
INSERT INTO priced VALUES (1, 100);
ALTER DOMAIN price ADD CHECK (VALUE < 99) NOT VALID;
SELECT failure($$CALL tally.keep_versions('priced')$$);
-- A constraint runs as whoever adds it, and not as the table's owner.
DELETE FROM priced;
CALL tally.keep_versions('priced');
INSERT INTO priced VALUES (1, 1);
CREATE ROLE regress_domain_owner;
ALTER DOMAIN price OWNER TO regress_domain_owner;
SET ROLE regress_domain_owner;
ALTER DOMAIN price ADD CHECK (current_user = 'regress_domain_owner') NOT VALID;
RESET ROLE;
DROP TABLE priced;
DROP DOMAIN price;
DROP ROLE regress_domain_owner;

-- History goes with its table.
DROP TRIGGER tally_versions_3 ON log;
DROP TABLE days, log;
CALL tally.maintain();
SELECT (SELECT count(*) FROM pg_class WHERE relnamespace = 'tally_history'::regnamespace) AS relations,
       (SELECT count(*) FROM pg_proc WHERE pronamespace = 'tally_history'::regnamespace) AS functions,
       (SELECT count(*) FROM tally.version_stores) AS stores;
CALL tally.keep_versions('t');
SET client_min_messages = warning;
DROP EXTENSION pg_tally CASCADE;
INSERT INTO t VALUES (9, 9);
