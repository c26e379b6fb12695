//! A role can do nothing through pg_tally that it could not do without it.

use postgres::Client;

use crate::support::{Cluster, Database, rows};

/// One call of each routine that names a table, on those of every_feature.sql.
const CALLS: &str = "
    SELECT cube_tag('raw', 'user_id', 'city')
    SELECT hg_id_encoding_int32('x', 'mapping')
    SELECT hg_id_encoding_int4('city 1', 'mapping')
    SELECT hg_id_encoding_int64('x', 'mapping')
    SELECT hg_id_encoding_int8('city 1', 'mapping')
    CALL hg_insert_overwrite('published', '2026-03-01', 'TABLE mine')
    CALL set_table_property('published', 'clustering_key', 'day')
    SELECT tally.as_of(NULL::accounts, 0)
    SELECT tally.changes(NULL::accounts, 0)
    CALL tally.compact('accounts')
    CALL tally.create_cube('my_cube', 'raw', '{city}', '{count(*)}')
    CALL tally.drop_cube('raw_cube')
    SELECT tally.encode('devices', 'device 1'::text)
    SELECT tally.ensure_partition('published', '2030-01-01'::date)
    CALL tally.erase('accounts', 'true')
    SELECT tally.estimate_cube('my_cube', 'raw', '{city}', '{count(*)}')
    SELECT tally.explain('SELECT count(DISTINCT user_id) FROM raw')
    CALL tally.extend_dictionary('devices', 'SELECT city FROM mine')
    SELECT tally.history('accounts')
    CALL tally.keep_versions('mapping')
    CALL tally.manage_partitions('published')
    CALL tally.overwrite_partitions('published', 'TABLE mine')
    CALL tally.refresh_cube('raw_cube')
    CALL tally.restore('accounts', 0)
    CALL tally.stop_versions('accounts')
    CALL tally.swap_partition('published', 'mine', '2026-03-01'::date)
    CALL tally.swap_partition('my_parts', 'raw', '2026-03-01'::date)
    CALL tally.undo_swap('published', '2026-03-02'::date)
    CALL tally.unmanage_partitions('published')
    CALL tally.upsert('accounts', 'SELECT 1 AS id')
    CALL tally.upsert('my_keys', 'SELECT id FROM accounts')
    SELECT tally.verify_cube('raw_cube')
    SELECT tally.version_at('accounts', now())
    SET tally.use_cubes = require; SELECT count(DISTINCT user_id) FROM raw
    TABLE raw_cube";

/// These serve views, triggers and `maintain`, so they pass over such a table in silence.
const IDLE_CALLS: &str = "
    SELECT FROM tally.describe_cube('raw_cube')
    SELECT FROM tally.describe_cuboids('raw_cube')
    SELECT FROM tally.describe_segments('raw_cube')
    SELECT WHERE tally.note_change('raw_cube', 'raw'::regclass, '2026-03-01'::date, '')
    SELECT FROM every_duty WHERE tally.perform_duty(duty, target)";

const STRANGER: &str = r#"
    CREATE ROLE "a ""stranger'";
    GRANT USAGE ON SCHEMA counting TO PUBLIC;
    CREATE SCHEMA "o'wn ""one" AUTHORIZATION "a ""stranger'";
    SET search_path = "o'wn ""one";
    CREATE TABLE mine AS SELECT * FROM public.raw WHERE day = '2026-03-01';
    CREATE TABLE my_parts (LIKE mine) PARTITION BY LIST (day);
    CREATE TABLE my_keys (id integer PRIMARY KEY);
    CREATE TABLE every_duty AS TABLE tally.duties;
    ALTER TABLE mine OWNER TO "a ""stranger'";
    ALTER TABLE my_parts OWNER TO "a ""stranger'";
    ALTER TABLE my_keys OWNER TO "a ""stranger'";
    ALTER TABLE every_duty OWNER TO "a ""stranger'""#;

/// Puts the stranger's own operators and functions before the built-in ones. They do the same work,
/// but fail if they are run with another role's rights.
const SHADOWS: &str = r#"
    SET ROLE "a ""stranger'";
    SET search_path = "o'wn ""one", public, counting;
    DO $do$
    DECLARE
        guard constant text := $$BEGIN
            IF NOT pg_catalog.nameeq(current_user, 'a "stranger''') THEN RAISE 'run as %', current_user; END IF;
            RETURN $$;
        it record;
    BEGIN
        FOR it IN
            SELECT oid, oprname, oprleft::regtype AS l, oprright::regtype AS r, oprresult::regtype AS result, oprcode
            FROM pg_operator
            WHERE oprname IN ('=', '<>', '<', '<=', '>', '>=', '+', '-', '||') AND oprnamespace = 'pg_catalog'::regnamespace
              AND ARRAY[oprleft, oprright] <@ '{oid, name, text, int2, int4, int8, date, timestamptz, interval, bool}'::regtype[]::oid[]
        LOOP
            EXECUTE format('CREATE FUNCTION shadow_%s(%s, %s) RETURNS %s IMMUTABLE LANGUAGE plpgsql AS %L', it.oid, it.l, it.r, it.result,
                           format('%s $1 OPERATOR(pg_catalog.%s) $2; END', guard, it.oprname));
            EXECUTE format('CREATE OPERATOR %s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = shadow_%s)', it.oprname, it.l, it.r, it.oid);
        END LOOP;
        EXECUTE format('CREATE FUNCTION now() RETURNS timestamptz LANGUAGE plpgsql AS %L', guard || 'pg_catalog.now(); END');
    END $do$;
    SET search_path = "o'wn ""one", pg_catalog, public, counting"#;

fn start() -> (Cluster, Database, Client) {
    let cluster = Cluster::start(&["shared_preload_libraries = pg_tally"]);
    let database = cluster.database("postgres");
    database.psql(include_str!("../data/every_feature.sql"));
    database.execute(STRANGER);
    let mut stranger = database.connect();
    rows(&mut stranger, SHADOWS).unwrap();
    (cluster, database, stranger)
}

#[test]
fn every_routine_refuses_another_roles_table() {
    let (_cluster, database, mut stranger) = start();
    let members = |catalog: &str| {
        format!(
            "{catalog} WHERE oid IN (SELECT objid FROM pg_depend WHERE deptype = 'e'
                                     AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_tally'))"
        )
    };
    let routines =
        members("SELECT proname FROM pg_proc") + " AND 'regclass'::regtype = ANY (proargtypes)";
    for name in database.psql(&routines).lines() {
        let is_tried = [CALLS, IDLE_CALLS].iter().any(|it| it.contains(&format!("{name}(")));
        assert!(is_tried, "{name} is not tried");
    }

    let stored = || {
        // pg_dump writes a new random key on these lines each time.
        let dump =
            database.dump().lines().filter(|it| !it.contains("restrict ")).collect::<String>();
        dump + &database.psql("TABLE tally.segments")
    };
    let before = stored();
    let allowed: Vec<_> = CALLS
        .lines()
        .skip(1)
        .map(|call| (call.trim(), rows(&mut stranger, call)))
        .filter(|(_, result)| !result.as_ref().is_err_and(|error| error.starts_with("42501")))
        .collect();
    assert!(allowed.is_empty(), "{allowed:#?}");
    for call in IDLE_CALLS.lines().skip(1).chain(["CALL tally.maintain()"]) {
        assert_eq!(rows(&mut stranger, call), Ok(vec![]), "{call}");
    }
    assert!(stored() == before, "the database has changed");

    let tables = members("SELECT relname FROM pg_class") + " AND relkind IN ('r', 'v') ORDER BY 1";
    let tables = database.psql(&tables);
    let mut shows_rows = |table: &&str| {
        rows(&mut stranger, &format!("TABLE tally.{table}")).is_ok_and(|it| !it.is_empty())
    };
    // Like pg_class, these describe tables and hold none of their rows.
    assert_eq!(
        tables.lines().filter(&mut shows_rows).collect::<Vec<_>>().join(" "),
        "cube_definitions managed_tables partition_log property_indexes publications \
         recorded_properties table_properties version_stores"
    );
}

#[test]
fn a_writers_search_path_runs_nothing_with_the_owners_rights() {
    let (_cluster, database, mut stranger) = start();
    database.execute(
        "GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON ALL TABLES IN SCHEMA public TO PUBLIC;
         GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO PUBLIC",
    );
    let work = r#"
        UPDATE raw SET user_id = user_id + 1 WHERE user_id < 50
        SELECT count(DISTINCT user_id) FROM raw GROUP BY city
        TRUNCATE published
        DELETE FROM accounts WHERE id = 5
        CALL tally.upsert('accounts', 'SELECT 99 AS id')
        SELECT count(*) FROM tally.as_of(NULL::accounts, 0), tally.changes(NULL::accounts, 0), tally.history('accounts')
        CALL tally.restore('accounts', 1)
        TRUNCATE accounts
        SELECT tally.encode('devices', 'new'::text), hg_id_encoding_int32('new', 'mapping')
        SELECT * FROM tally.cubes, tally.segments, tally.partition_log, tally.table_properties
        ALTER TABLE my_keys RENAME TO "k'e ""ys"
        CALL tally.keep_versions('"k''e ""ys"')
        CALL tally.upsert('"k''e ""ys"', 'SELECT 1 AS id')
        ALTER TABLE my_parts RENAME TO "p'a ""rts"
        ALTER TABLE "p'a ""rts" RENAME city TO "c'i ""ty"
        CALL tally.create_cube('"c''u ""be"', '"p''a ""rts"', ARRAY['"c''i ""ty"'], ARRAY['count(DISTINCT device)'])
        CALL tally.manage_partitions('"p''a ""rts"')
        CALL tally.overwrite_partitions('"p''a ""rts"', 'TABLE mine')
        CALL tally.maintain()
        DELETE FROM "p'a ""rts" WHERE user_id < 50"#;
    for statement in work.lines().skip(1) {
        rows(&mut stranger, statement).unwrap_or_else(|error| panic!("{statement}\n{error}"));
    }
    // The superuser's job works on the stranger's tables too.
    database.psql("CALL tally.maintain()");
    assert_eq!(database.psql("SELECT count(*), bool_and(fresh) FROM tally.cubes"), "3|t");
    rows(&mut stranger, r#"DROP TABLE "k'e ""ys", "p'a ""rts" CASCADE"#).unwrap();
}
