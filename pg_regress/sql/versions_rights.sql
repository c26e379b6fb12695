\i pg_regress/include/versions.sql
CREATE ROLE regress_owner;
CREATE ROLE regress_writer;
CREATE ROLE regress_reader;
CREATE ROLE regress_auditor IN ROLE pg_read_all_data;
GRANT CREATE ON SCHEMA public TO regress_owner;
SET ROLE regress_owner;
CREATE TABLE t (id integer PRIMARY KEY, secret text);
INSERT INTO t VALUES (1, 'a');
GRANT INSERT ON t TO regress_writer;
RESET ROLE;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_reader;
SET ROLE regress_owner;
CALL tally.keep_versions('t');
UPDATE t SET secret = 'b';
RESET ROLE;

CREATE FUNCTION attempts() RETURNS TABLE (statement text, failure text) LANGUAGE sql AS $$
    SELECT statement, failure(statement) FROM unnest(ARRAY[
        'SELECT FROM tally.as_of(NULL::t, 0)', 'SELECT tally.changes(NULL::t, 0)', 'SELECT tally.history(''t'')',
        'SELECT tally.version_at(''t'', ''infinity'')', 'TABLE tally_history.earlier_1', 'SELECT tally.is_as_of(1, 0, 0, NULL, 1)',
        'TABLE tally_history.rows_1', 'TABLE tally_history.versions_1', 'CALL tally.restore(''t'', 2)',
        'CALL tally.compact(''t'')', 'CALL tally.erase(''t'', ''false'')', 'CALL tally.keep_versions(''t'')'
    ]) AS statement
$$;

-- Writing needs no right to the history, and gives none.
SET ROLE regress_writer;
INSERT INTO t VALUES (2, 'c');
SELECT * FROM attempts();
CALL tally.stop_versions('t');
RESET ROLE;

-- Reading it takes SELECT on every column.
GRANT SELECT (id) ON t TO regress_reader;
SET ROLE regress_reader;
SELECT id FROM tally.as_of(NULL::t, 0);
RESET ROLE;
GRANT SELECT ON t TO regress_reader;
-- As after a restore without privileges.
REVOKE ALL ON tally_history.earlier_1 FROM PUBLIC;
CALL tally.keep_versions('t');
SET ROLE regress_reader;
SELECT * FROM attempts();
SELECT version, role FROM tally.history('t') JOIN versions(NULL::t) USING (version);
PREPARE old AS SELECT * FROM tally.as_of(NULL::t, 0);
EXECUTE old;
RESET ROLE;

-- Row security refuses it, also to a prepared query, and to an owner on whom it is forced.
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY everything ON t USING (true);
SET ROLE regress_reader;
EXECUTE old;
SELECT * FROM attempts() LIMIT 6;
SET ROLE regress_auditor;
SELECT count(*) FROM tally_history.rows_1;
SET ROLE regress_owner;
SELECT * FROM attempts() WHERE failure <> 'none';
ALTER TABLE t FORCE ROW LEVEL SECURITY;
SELECT * FROM tally.changes(NULL::t, 0);
ALTER TABLE t ADD n integer DEFAULT 1;
CALL tally.keep_versions('t', '1 year');
RESET ROLE;

-- The history passes to a new owner.
ALTER TABLE t DISABLE ROW LEVEL SECURITY, OWNER TO regress_writer;
DROP OWNED BY regress_owner;
SET ROLE regress_writer;
SELECT * FROM versions(NULL::t);
SELECT * FROM attempts() WHERE failure <> 'none';
RESET ROLE;
DROP OWNED BY regress_writer, regress_reader, regress_auditor;
DROP ROLE regress_owner, regress_writer, regress_reader, regress_auditor;
TABLE tally.version_stores;
