//! Which tables Citus manages. Their rows lie in shards, and the table's own storage is empty.

use pgrx::pg_sys::{self, Oid};

use crate::pg::error::{Report, SqlState};
use crate::pg::nodes::items;
use crate::pg::{names, sequence, settings, sql, tree};

/// Whether this server has the library, whether or not this database has the extension.
pub fn is_loaded() -> bool {
    settings::is_defined(c"citus.version")
}

/// Whether workers can send the states of our aggregates, instead of their rows.
pub fn splits_internal_states() -> bool {
    let setting = c"citus.allow_aggregate_worker_combine_on_internal_types";
    settings::is_defined(setting) && settings::show(setting).is_some_and(|value| value == "on")
}

/// Whether Citus keeps this table's rows: it is distributed, or a reference or managed local table,
/// or a partition of one. Without Citus this costs one cached look-up. It runs no SQL.
pub fn is_distributed(table: Oid) -> bool {
    let find = |name| names::find_relation(pg_sys::PG_CATALOG_NAMESPACE.into(), name);
    let Some(catalog) = find("pg_dist_partition") else { return false };
    let index = find("pg_dist_partition_logical_relid_index").expect("Citus has this index");
    let (lock, mut key) = (pg_sys::AccessShareLock as _, pg_sys::ScanKeyData::default());
    // SAFETY: the catalog's first column is the table's OID, and the index is on it.
    unsafe {
        let (equal, compare) = (pg_sys::BTEqualStrategyNumber as _, pg_sys::F_OIDEQ.into());
        pg_sys::ScanKeyInit(&mut key, 1, equal, compare, table.into());
        let catalog = pg_sys::table_open(catalog, lock);
        let scan =
            pg_sys::systable_beginscan(catalog, index, true, std::ptr::null_mut(), 1, &mut key);
        let is_listed = !pg_sys::systable_getnext(scan).is_null();
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(catalog, lock);
        is_listed
    }
}

/// Whether a table's name ends as that of the shard which Citus numbered last in this session.
pub fn is_name_of_newest_shard(name: &str) -> bool {
    let numbers = names::find_relation(pg_sys::PG_CATALOG_NAMESPACE.into(), "pg_dist_shardid_seq");
    numbers.and_then(sequence::last_drawn).is_some_and(|shard| name.ends_with(&format!("_{shard}")))
}

/// Whether any table in a rewritten query, at any depth, [`is_distributed`].
pub fn is_used_by(query: &pg_sys::Query) -> bool {
    let lists_one = |query: &pg_sys::Query| {
        // SAFETY: a range table lists entries.
        unsafe { items::<pg_sys::RangeTblEntry>(query.rtable).iter().map(|&entry| &*entry) }
            .any(|it| it.rtekind == pg_sys::RTEKind::RTE_RELATION && is_distributed(it.relid))
    };
    lists_one(query) || tree::any_in(query, |node, _| node.get().is_some_and(lists_one))
}

/// The name of the column whose value picks a row's shard, if the table has one.
pub fn distribution_column(table: Oid) -> Option<String> {
    let query = format!(
        "SELECT column_to_column_name(logicalrelid, partkey) FROM pg_dist_partition
         WHERE logicalrelid = {}::oid AND partmethod = 'h'",
        table.to_u32()
    );
    let found = is_distributed(table).then(|| sql::select(&query))?.pop()?;
    Some(found.text(0).to_owned())
}

/// Raises an error if the table [`is_distributed`]. `action` completes "cannot ... "name"", as in
/// "create a cube on". `alternative` is a sentence that says what works instead.
pub fn refuse_distributed(table: Oid, action: &str, alternative: &str) {
    if is_distributed(table) {
        let name = names::show_relation(table);
        let message = format!("cannot {action} \"{name}\", which is distributed by Citus");
        Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .detail("Its rows lie in shards, and this works only on a table's own storage.")
            .hint(alternative)
            .raise();
    }
}
