-- Upserts and versioned tables. src/versions/store.rs describes what is stored.

CREATE SCHEMA tally_history;
GRANT USAGE ON SCHEMA tally_history TO PUBLIC;
COMMENT ON SCHEMA tally_history IS 'the history of the tables that keep versions';

-- Only the extension's functions write to this. It holds none of a table's rows, and anyone may read
-- it, as pg_dump must.
CREATE TABLE tally.version_stores (
    store serial PRIMARY KEY,
    target regclass NOT NULL UNIQUE,
    format integer NOT NULL,
    -- False once a recording trigger has been dropped.
    is_recording boolean NOT NULL,
    retention interval NOT NULL
) USING heap;
COMMENT ON TABLE tally.version_stores IS
    'the tables that keep versions, and the number that their objects in tally_history end in';
GRANT SELECT ON tally.version_stores, tally.version_stores_store_seq TO PUBLIC;
SELECT pg_catalog.pg_extension_config_dump('tally.version_stores', 'WHERE target IN (SELECT oid FROM pg_catalog.pg_class)');
SELECT pg_catalog.pg_extension_config_dump('tally.version_stores_store_seq', '');

CREATE PROCEDURE tally.upsert(target regclass, query text, latest_by text DEFAULT NULL, deleted_when text DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_upsert';
COMMENT ON PROCEDURE tally.upsert(regclass, text, text, text) IS
    'merge the rows of a query into a table by its primary key';

CREATE PROCEDURE tally.keep_versions(target regclass, retention interval DEFAULT '7 days')
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_keep_versions';
COMMENT ON PROCEDURE tally.keep_versions(regclass, interval) IS
    'make each transaction that changes a table a version of it, or change how long versions are kept';

CREATE PROCEDURE tally.stop_versions(target regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_stop_versions';
COMMENT ON PROCEDURE tally.stop_versions(regclass) IS 'stop keeping versions of a table, and drop its history';

CREATE FUNCTION tally.history(target regclass)
RETURNS TABLE (version bigint, committed_at timestamptz, role text, inserted bigint, updated bigint, deleted bigint)
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_history';
COMMENT ON FUNCTION tally.history(regclass) IS 'the versions of a table that can be read, oldest first';

CREATE FUNCTION tally.version_at(target regclass, at timestamptz) RETURNS bigint
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_version_at';
COMMENT ON FUNCTION tally.version_at(regclass, timestamptz) IS 'the last version of a table at or before a time';

CREATE FUNCTION tally.plan_as_of(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'tally_plan_as_of';
COMMENT ON FUNCTION tally.plan_as_of(internal) IS 'lets the planner push filters into tally.as_of';

CREATE FUNCTION tally.as_of(row_type anyelement, version bigint) RETURNS SETOF anyelement
LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT tally.plan_as_of AS 'MODULE_PATHNAME', 'tally_as_of';
COMMENT ON FUNCTION tally.as_of(anyelement, bigint) IS 'the rows of a table, given as NULL::name, as of a version';

CREATE FUNCTION tally.changes(row_type anyelement, since bigint, until bigint DEFAULT NULL)
RETURNS TABLE (operation text, old anyelement, new anyelement)
LANGUAGE c STABLE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_changes';
COMMENT ON FUNCTION tally.changes(anyelement, bigint, bigint) IS
    'the net change of each key of a table, given as NULL::name, after one version and up to another';

CREATE PROCEDURE tally.restore(target regclass, version bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_restore';
COMMENT ON PROCEDURE tally.restore(regclass, bigint) IS 'return a table to an earlier version, as a new version';

CREATE PROCEDURE tally.compact(target regclass)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_compact';
COMMENT ON PROCEDURE tally.compact(regclass) IS 'drop the history of a table that is past its retention';

CREATE PROCEDURE tally.erase(target regclass, condition text)
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_erase';
COMMENT ON PROCEDURE tally.erase(regclass, text) IS
    'remove from a table and all its history the keys that meet a condition, or once did';

-- What the above are made of. Stored triggers, views and functions call these, so they must stay.

CREATE FUNCTION tally.record_change() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_record_change';
COMMENT ON FUNCTION tally.record_change() IS 'the trigger that records the history of a table';

CREATE FUNCTION tally.count_change(store integer) RETURNS boolean
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_count_change';
COMMENT ON FUNCTION tally.count_change(integer) IS 'the condition of tally.record_change: counts rows that await it';

CREATE FUNCTION tally.admits_entries(store integer) RETURNS boolean
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_admits_entries';
COMMENT ON FUNCTION tally.admits_entries(integer) IS 'the check that lets only a restore add rows to a history';

CREATE FUNCTION tally.may_read_history(store integer) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'tally_may_read_history';
COMMENT ON FUNCTION tally.may_read_history(integer) IS 'part of tally.as_of: checks the right to read a history';

CREATE FUNCTION tally.readable_version(store integer, version bigint) RETURNS bigint
LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_readable_version';
COMMENT ON FUNCTION tally.readable_version(integer, bigint) IS 'part of tally.as_of: checks that a version can be read';

CREATE FUNCTION tally.own_batch(store integer) RETURNS bigint
LANGUAGE c STABLE STRICT PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'tally_own_batch';
COMMENT ON FUNCTION tally.own_batch(integer) IS 'part of tally.as_of: names the changes of the current transaction';

CREATE FUNCTION tally.plan_is_as_of(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'tally_plan_is_as_of';
COMMENT ON FUNCTION tally.plan_is_as_of(internal) IS 'tells the planner that most rows pass tally.is_as_of';

CREATE FUNCTION tally.is_as_of(store integer, version bigint, own_batch bigint, entry tid, VARIADIC key "any")
RETURNS boolean
LANGUAGE c STABLE PARALLEL SAFE COST 2 SUPPORT tally.plan_is_as_of AS 'MODULE_PATHNAME', 'tally_is_as_of';
COMMENT ON FUNCTION tally.is_as_of(integer, bigint, bigint, tid, "any") IS
    'part of tally.as_of: whether a row of a table or of its history belongs to a version';

CREATE FUNCTION tally.count_upserted(row_number bigint, clause integer, applies boolean) RETURNS boolean
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_count_upserted';
COMMENT ON FUNCTION tally.count_upserted(bigint, integer, boolean) IS 'part of tally.upsert: counts rows for its notice';

CREATE FUNCTION tally.follow_ddl() RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_follow_ddl';
COMMENT ON FUNCTION tally.follow_ddl() IS 'carries DDL on a versioned table over to its history, or refuses it';

CREATE FUNCTION tally.follow_drops(command text) RETURNS void
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_follow_drops';
COMMENT ON FUNCTION tally.follow_drops(text) IS 'as tally.follow_ddl, for what a command has dropped';

-- Until some table keeps versions, DDL does not even load the library. The size, unlike a query,
-- does not depend on the snapshot. The DDL's names must be read under the user's search_path.
CREATE FUNCTION tally.follow_versioned_tables() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.pg_relation_size('tally.version_stores') OPERATOR(pg_catalog.=) 0 THEN
        RETURN;
    ELSIF TG_EVENT OPERATOR(pg_catalog.=) 'sql_drop' THEN
        PERFORM tally.follow_drops(TG_TAG);
    ELSE
        PERFORM tally.follow_ddl();
    END IF;
END $$;
COMMENT ON FUNCTION tally.follow_versioned_tables() IS 'the event trigger that keeps history in step with DDL';

CREATE EVENT TRIGGER tally_versions_ddl ON ddl_command_end
WHEN TAG IN ('ALTER TABLE', 'CREATE TABLE', 'ALTER FOREIGN TABLE', 'CREATE FOREIGN TABLE', 'ALTER INDEX', 'ALTER VIEW',
             'ALTER TYPE', 'ALTER DOMAIN', 'ALTER SCHEMA', 'CREATE SCHEMA', 'ALTER TRIGGER', 'CREATE TRIGGER')
EXECUTE FUNCTION tally.follow_versioned_tables();
ALTER EVENT TRIGGER tally_versions_ddl ENABLE ALWAYS;
CREATE EVENT TRIGGER tally_versions_drop ON sql_drop EXECUTE FUNCTION tally.follow_versioned_tables();
ALTER EVENT TRIGGER tally_versions_drop ENABLE ALWAYS;
