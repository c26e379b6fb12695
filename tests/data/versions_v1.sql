-- A table and its history in format 1, in the order of a dump. Never change this file.
CREATE TABLE t (id integer PRIMARY KEY, at integer, v integer);
CREATE TABLE tally_history.rows_7 (
    "tally batch" bigint NOT NULL, "tally step" bigint NOT NULL, "tally kind" "char" NOT NULL,
    id integer, at integer, v integer);
CREATE TABLE tally_history.versions_7 (
    version bigint NOT NULL, committed_at timestamptz NOT NULL, role text NOT NULL,
    inserted bigint NOT NULL, updated bigint NOT NULL, deleted bigint NOT NULL, batch bigint NOT NULL);
CREATE SEQUENCE tally_history.batches_7 START 6 OWNED BY tally_history.versions_7.batch;
CREATE VIEW tally_history.earlier_7 AS
SELECT ctid AS "tally entry", id, at, v FROM tally_history.rows_7
WHERE tally.may_read_history(7) AND "tally kind" <> 'i';

INSERT INTO tally.version_stores (store, target, format, is_recording, retention) VALUES (7, 't', 1, true, '7 days');
INSERT INTO t VALUES (1, 1, 11), (3, 1, 30);
INSERT INTO tally_history.rows_7 VALUES (5, 0, 'u', 1, 0, 10), (5, 0, 'd', 2, 0, 20), (5, 3, 'i', 3, NULL, NULL);
INSERT INTO tally_history.versions_7
VALUES (0, '2026-03-01 00:00+00', 'ann', 0, 0, 0, 0), (1, '2026-03-02 00:00+00', 'ann', 1, 1, 1, 5);

ALTER TABLE tally_history.versions_7 ADD CONSTRAINT versions_by_version_7 PRIMARY KEY (version);
CREATE INDEX rows_by_batch_7 ON tally_history.rows_7 ("tally batch");
CREATE INDEX rows_by_key_7 ON tally_history.rows_7 (id, "tally batch");
CREATE INDEX versions_by_batch_7 ON tally_history.versions_7 (batch);
CREATE INDEX versions_by_time_7 ON tally_history.versions_7 (committed_at, version);
CREATE TRIGGER tally_versions_7 AFTER INSERT OR DELETE OR UPDATE ON t FOR EACH ROW
WHEN (tally.count_change(7)) EXECUTE FUNCTION tally.record_change();
ALTER TABLE t ENABLE ALWAYS TRIGGER tally_versions_7;
CREATE TRIGGER tally_versions_7_truncate BEFORE TRUNCATE ON t FOR EACH STATEMENT EXECUTE FUNCTION tally.record_change();
ALTER TABLE t ENABLE ALWAYS TRIGGER tally_versions_7_truncate;
