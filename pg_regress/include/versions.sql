-- Helpers for the tests of upserts and versions.
\set ECHO none
\set SHOW_CONTEXT never
\pset footer off
SET DateStyle = 'ISO';
SET TimeZone = 'UTC';

-- Each version of a table on one line: its counts, and its rows in order.
CREATE FUNCTION versions(row_type anyelement) RETURNS TABLE (version bigint, counts text, rows text)
LANGUAGE sql AS $$
    SELECT version, format('+%s ~%s -%s', inserted, updated, deleted),
           (SELECT string_agg(t::text, ' ' ORDER BY t::text COLLATE "C") FROM tally.as_of(row_type, version) AS t)
    FROM tally.history(pg_typeof(row_type)::text::regclass)
$$;

-- The SQLSTATE and message of a statement's error, where the rest of it would vary.
CREATE FUNCTION failure(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'none';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
\set ECHO all
