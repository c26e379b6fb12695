//! Starts and stops history: makes and drops a [store](super::store) and the triggers that fill it.

use pgrx::pg_sys::Oid;

use super::queries::{self, ENTRY};
use super::store::{self, BATCH, FORMAT, KIND, SCHEMA, STEP, Store, any_of, list};
use super::{access, domains, follow, log, mirror, strays};
use crate::pg::column::Column;
use crate::pg::error::{Report, SqlState};
use crate::pg::heap::Writer;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::value::Time;
use crate::pg::{citus, names, role, sequence, sql, transaction};

const KEEP: &str = "keep versions of";

/// Locks the writers out of a table that the current user may own, and lists it and its partitions.
pub fn claim(table: Oid, lock: TableLock) -> (Relation, Vec<Oid>) {
    transaction::require_writable(c"a change of a table's history");
    // Others must not even get to queue for the lock.
    relation::require_owner(table);
    let table = Relation::open(table, lock);
    relation::require_owner(table.oid());
    let tree = access::lock_tree(&table, lock);
    (table, tree)
}

/// The number of the table's store and whether that is recording, whatever triggers there are.
pub fn registered(table: Oid) -> Option<(i32, bool)> {
    let query = format!(
        "SELECT store, is_recording FROM tally.version_stores WHERE target = {}::oid",
        table.to_u32()
    );
    sql::select(&query).pop().map(|row| (row.number(0), row.flag(1)))
}

pub fn keep(table: Oid, retention: &str) {
    let retention = format!("{}::interval", names::literal(retention));
    // The subtraction also refuses what compaction could not compute.
    if !sql::select_one(&format!("SELECT now() - {retention} <= now()")).flag(0) {
        let message = "retention must not be negative";
        Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message).raise();
    }
    let (table, tree) = claim(table, TableLock::BlockWriters);
    if let Some((number, is_recording)) = registered(table.oid()) {
        access::require_recording(&table, number, is_recording);
        sql::execute_as_extension(&format!(
            "UPDATE tally.version_stores SET retention = {retention}
             WHERE store = {number} AND retention::text <> {retention}::text"
        ));
        let store = Store::open(number);
        return follow::quietly(|| {
            renew_readers(&table, &store);
            // A restore may have left out privileges.
            sql::execute_as_extension(&format!(
                "GRANT SELECT ON {} TO PUBLIC",
                store.name("earlier")
            ));
        });
    }
    citus::refuse_distributed(table.oid(), KEEP, "Keep versions of a local table.");
    let key = store::require_key(&table, KEEP);
    require_fit(&table, &tree);
    // This refuses to drop a history that a restore has brought only in part.
    super::store_of(table.oid());
    // DDL refuses a table that is open.
    let (oid, name) = (table.oid(), table.qualified_name());
    drop(table);
    follow::quietly(|| {
        strays::drop_from(oid, &tree);
        let store = create_store(&Relation::locked(oid), &key, &retention);
        let (trigger, condition) =
            (store::row_trigger(store.number), store::row_condition(store.number));
        sql::execute_as_extension(&format!(
            "CREATE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {name}
                 FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION tally.record_change();
             ALTER TABLE {name} ENABLE ALWAYS TRIGGER {trigger}"
        ));
        add_truncate_triggers(&store, &tree);
        domains::require_fit(oid, &store, |_| true);
        access::note_start(store.number);
        mirror::ownership_of(&Relation::locked(oid), &store);
    });
}

/// Refuses a table whose rows could change unseen.
pub fn require_fit(table: &Relation, tree: &[Oid]) {
    let facts = sql::select_one(&format!(
        "SELECT bool_or(relispartition AND oid = {root}),
                bool_or(NOT relispartition AND relkind = 'r'
                        AND EXISTS (SELECT FROM pg_inherits WHERE oid IN (inhrelid, inhparent))),
                bool_or(relpersistence <> 'p'),
                bool_or(relkind <> 'p' AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap')),
                bool_or(reloftype <> 0),
                EXISTS (SELECT FROM pg_attribute WHERE attrelid = {root} AND attgenerated = 'v')
         FROM pg_class WHERE oid = {}",
        any_of(tree),
        root = table.oid().to_u32()
    ));
    let name = table.name();
    let is_own = table.is_system_table()
        || [names::schema("tally"), names::schema(SCHEMA)].contains(&table.schema());
    let problems = [
        (facts.flag(0), "be a partition", "Keep versions of the topmost partitioned table."),
        (facts.flag(1), "take part in inheritance", "Use declarative partitioning."),
        (
            facts.flag(2),
            "be temporary or unlogged, even in part",
            "A crash would remove rows unrecorded.",
        ),
        (facts.flag(3), "use another access method than heap", "Use the heap access method."),
        (facts.flag(4), "be a typed table", "Use ALTER TABLE ... NOT OF."),
        (facts.flag(5), "have a virtual generated column", "Make the column STORED."),
        (is_own, "belong to the server or to pg_tally", "Name a table of your own."),
    ];
    if let Some((_, problem, hint)) = problems.into_iter().find(|(applies, ..)| *applies) {
        let message = format!("\"{name}\" cannot both keep versions and {problem}");
        Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message).hint(hint).raise();
    }
}

/// The type of the entries' copy of a column, with its collation.
pub fn stored_type(column: &Column) -> String {
    names::declared_type(column.of.without_domain()) + &names::collate_clause(column.of.collation)
}

fn create_store(table: &Relation, key: &[Column], retention: &str) -> Store {
    let mut numbers = std::iter::repeat_with(|| {
        sql::execute_as_extension("SELECT nextval('tally.version_stores_store_seq')")[0].number(0)
    });
    let n: i32 = numbers.find(|&n| !strays::is_taken(n)).expect("the numbers do not end");
    sql::execute_as_extension(&format!(
        "INSERT INTO tally.version_stores (store, target, format, is_recording, retention)
         VALUES ({n}, {}::oid, {FORMAT}, true, {retention})",
        table.oid().to_u32()
    ));
    let (rows, versions) = (format!("{SCHEMA}.rows_{n}"), format!("{SCHEMA}.versions_{n}"));
    let (mut columns, mut no_statistics) = (String::new(), String::new());
    names::with_system_path(|| {
        for column in table.columns() {
            let name = names::quote(&column.name);
            columns += &format!(", {name} {}", stored_type(&column));
            no_statistics += &format!(", ALTER {name} SET STATISTICS 0");
        }
    });
    // The planner would show statistics of the entries to anybody's operators, through the view.
    sql::execute_as_extension(&format!(
        "CREATE TABLE {rows} ({BATCH} bigint NOT NULL, {STEP} bigint NOT NULL, {KIND} \"char\" NOT NULL{columns})
             USING heap;
         ALTER TABLE {rows} REPLICA IDENTITY FULL{no_statistics},
             ADD CONSTRAINT own_entries CHECK (tally.admits_entries({n})) NOT VALID;
         CREATE INDEX rows_by_key_{n} ON {rows} ({key}, {BATCH});
         CREATE INDEX rows_by_batch_{n} ON {rows} ({BATCH});
         CREATE TABLE {versions} ({log_columns}, CONSTRAINT versions_by_version_{n} PRIMARY KEY (version))
             USING heap;
         ALTER TABLE {versions} ADD CONSTRAINT own_entries CHECK (tally.admits_entries({n})) NOT VALID;
         CREATE INDEX versions_by_batch_{n} ON {versions} (batch);
         CREATE INDEX versions_by_time_{n} ON {versions} (committed_at, version);
         CREATE SEQUENCE {SCHEMA}.batches_{n} OWNED BY {versions}.batch",
        key = list("", key),
        log_columns = log::COLUMNS,
    ));
    let store = Store::open(n);
    // This sets it apart from a store that awaits the data of a dump.
    sequence::draw(store.batches);
    let start = log::Version { number: 0, time: Time::now(), counts: [0; 3], batch: 0 };
    start.write(&Writer::open(store.log), &role::name(role::current()));
    for stem in ["rows", "versions", "batches"] {
        revoke_default_privileges(&store.name(stem));
    }
    store
}

fn revoke_default_privileges(relation: &str) {
    let grantees = sql::select(&format!(
        "SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
         FROM pg_class, aclexplode(relacl) WHERE oid = '{relation}'::regclass AND grantee <> relowner"
    ));
    for grantee in grantees {
        sql::execute_as_extension(&format!("REVOKE ALL ON {relation} FROM {}", grantee.text(0)));
    }
}

/// Makes the view and the function behind `tally.as_of` anew, unless they fit the table.
pub fn renew_readers(table: &Relation, store: &Store) {
    let (view, function, columns) = (store.name("earlier"), store.name("as_of"), table.columns());
    let owner = names::quote(&role::name(table.owner()));
    let existing =
        names::find_relation(names::schema(SCHEMA), &format!("earlier_{}", store.number));
    let shape =
        |columns: &[Column]| columns.iter().map(|it| (it.name.clone(), it.of)).collect::<Vec<_>>();
    let fits = existing.is_some_and(|oid| {
        let view = Relation::open(oid, TableLock::Read);
        view.owner() == table.owner() && shape(&view.columns()[1..]) == shape(&columns)
    });
    if !fits {
        let output = |column: &Column| {
            let (name, collation) =
                (names::quote(&column.name), names::collate_clause(column.of.collation));
            format!("{name}::{}{collation} AS {name}", names::declared_type(column.of))
        };
        let outputs = names::with_system_path(|| columns.iter().map(output).collect::<Vec<_>>());
        drop_view(store);
        // The check has no argument that varies, so it runs once, before any row is read.
        sql::execute_as_extension(&format!(
            "CREATE VIEW {view} AS SELECT ctid AS {ENTRY}, {} FROM {}
             WHERE tally.may_read_history({}) AND {KIND} <> 'i'",
            outputs.join(", "),
            store.name("rows"),
            store.number
        ));
        revoke_default_privileges(&view);
        sql::execute_as_extension(&format!(
            "GRANT SELECT ON {view} TO PUBLIC; ALTER VIEW {view} OWNER TO {owner}"
        ));
    }
    if !fits || queries::function_for(table.row_type()).is_none() {
        sql::execute_as_extension(&format!(
            "CREATE OR REPLACE FUNCTION {function}(anyelement, bigint) RETURNS SETOF anyelement
                 LANGUAGE sql STABLE PARALLEL RESTRICTED AS {};
             GRANT EXECUTE ON FUNCTION {function} TO PUBLIC;
             ALTER FUNCTION {function} OWNER TO {owner}",
            names::literal(&queries::as_of_sql(table, store, "$2"))
        ));
    }
}

/// The view would stand in the way of changing the entries' columns.
pub fn drop_view(store: &Store) {
    without_notices(&format!("DROP VIEW IF EXISTS {}", store.name("earlier")));
}

/// Unlike a row trigger, one for TRUNCATE does not pass from a partitioned table to its partitions.
pub fn add_truncate_triggers(store: &Store, tables: &[Oid]) {
    let trigger = store::truncate_trigger(store.number);
    for &table in tables {
        let table = Relation::locked(table);
        if table.is_ordinary_table() && !crate::pg::trigger::names_on(&table).contains(&trigger) {
            let name = table.qualified_name();
            drop(table);
            sql::execute_as_extension(&format!(
                "CREATE TRIGGER {trigger} BEFORE TRUNCATE ON {name} EXECUTE FUNCTION tally.record_change();
                 ALTER TABLE {name} ENABLE ALWAYS TRIGGER {trigger}"
            ));
        }
    }
}

/// Drops the recording triggers of locked tables. Those that come from a parent go with the parent's.
pub fn drop_triggers(tables: &[Oid]) {
    let statements = sql::select(&format!(
        "SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
         WHERE tgrelid = {} AND tgparentid = 0 AND tgfoid = 'tally.record_change'::regproc",
        any_of(tables)
    ));
    for statement in &statements {
        sql::execute_as_extension(statement.text(0));
    }
}

pub fn stop(table: Oid) {
    let (relation, tree) = claim(table, TableLock::Exclusive);
    let store = registered(table);
    if store.is_none() {
        access::require_store(&relation);
    }
    drop(relation);
    follow::quietly(|| match store {
        Some((number, _)) => {
            drop_triggers(&tree);
            drop_store(number);
        }
        None => strays::drop_from(table, &tree),
    });
}

/// Drops the stores that outlived their tables, having lost a trigger first.
pub fn forget_dropped_tables() {
    let query = "SELECT store FROM tally.version_stores
                 WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = target)";
    sql::select(query).iter().for_each(|row| drop_store(row.number(0)));
}

/// Drops whatever is left of a store.
pub fn drop_store(n: i32) {
    without_notices(&format!(
        "DROP FUNCTION IF EXISTS {SCHEMA}.as_of_{n};
         DROP VIEW IF EXISTS {SCHEMA}.earlier_{n};
         DROP TABLE IF EXISTS {SCHEMA}.rows_{n}, {SCHEMA}.versions_{n};
         DELETE FROM tally.version_stores WHERE store = {n}"
    ));
}

pub fn without_notices(statements: &str) {
    let quiet = [(c"client_min_messages", "warning")];
    crate::pg::settings::with(&quiet, || sql::execute_as_extension(statements));
}
