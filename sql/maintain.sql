-- The one periodic job. Each part adds its work to tally.duties.

CREATE VIEW tally.duties AS
SELECT stage, duty, target::regclass
FROM (
    SELECT 10, 'create partitions', parent::oid FROM tally.managed_tables
    UNION ALL
    SELECT 20, 'retire partitions', parent::oid FROM tally.managed_tables
    UNION ALL
    SELECT 30, 'drop kept rows', pg_class.oid
    FROM tally.publications
    JOIN pg_catalog.pg_class ON relname = kept_table::name AND relnamespace = 'tally_kept'::regnamespace
    WHERE kept_until <= pg_catalog.clock_timestamp()
    UNION ALL
    SELECT 40, 'compact history', target::oid FROM tally.version_stores WHERE is_recording
    UNION ALL
    SELECT 50, 'refresh cube', cube::oid FROM tally.cube_definitions
) AS duties (stage, duty, target)
JOIN pg_catalog.pg_class ON oid = target
WHERE pg_catalog.pg_has_role(relowner, 'USAGE') AND NOT pg_catalog.pg_is_other_temp_schema(relnamespace);
GRANT SELECT ON tally.duties TO PUBLIC;
COMMENT ON VIEW tally.duties IS 'what tally.maintain() would look after for the current user, in the order of stage';

CREATE FUNCTION tally.perform_duty(duty text, target regclass) RETURNS boolean
LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_perform_duty';
COMMENT ON FUNCTION tally.perform_duty(text, regclass) IS
    'one step of tally.maintain(), as the table''s owner; true if there may be more to do';

CREATE FUNCTION tally.forget_dropped_tables() RETURNS void
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'tally_forget_dropped_tables';
COMMENT ON FUNCTION tally.forget_dropped_tables() IS
    'the first step of tally.maintain(): remove the properties, log entries and history of dropped tables';

-- A procedure that commits can have no SET clause, so every name here is qualified.
CREATE PROCEDURE tally.maintain() LANGUAGE plpgsql AS $$
DECLARE
    work record;
    has_more boolean;
BEGIN
    PERFORM tally.forget_dropped_tables();
    COMMIT;
    FOR work IN SELECT duty, target FROM tally.duties ORDER BY stage, target LOOP
        LOOP
            has_more := tally.perform_duty(work.duty, work.target);
            COMMIT;
            EXIT WHEN NOT has_more;
        END LOOP;
    END LOOP;
END $$;
COMMENT ON PROCEDURE tally.maintain() IS 'do all periodic work on the tables that the caller may own';
