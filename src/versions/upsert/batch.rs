//! Runs an upsert's query, converts its rows to the table's types and picks one for each key.

use super::Upsert;
use crate::pg::blame::Blame;
use crate::pg::column::{Column, ColumnType, Equality};
use crate::pg::error::{Report, SqlState};
use crate::pg::projection::Projection;
use crate::pg::relation::Relation;
use crate::pg::row::Row;
use crate::pg::scratch::Scratch;
use crate::pg::sort::TableSorter;
use crate::pg::spi::{Access, Spi, Statement};
use crate::pg::spool::Spool;
use crate::pg::tokens::Tokens;
use crate::pg::value::Value;
use crate::pg::{names, text};

/// The batch's own columns, which follow the table's. The spaces keep them apart.
pub const IS_DELETE: &str = "tally deletes";
pub const NUMBER: &str = "tally number";

pub struct Batch {
    pub key: Vec<Column>,
    /// The table's columns that the query gives, starting with the key.
    pub columns: Vec<Column>,
    pub latest_by: Option<Column>,
    pub has_deletes: bool,
    /// The `columns`, [`IS_DELETE`] and [`NUMBER`]. A delete has only its key and `latest_by`.
    pub rows: Spool,
    /// The columns of the query that nothing uses.
    pub ignored: Vec<String>,
    pub duplicates: i64,
    pub null_keys: i64,
}

fn refuse(state: SqlState, message: String, hint: &str) -> ! {
    Report::new(state, message).hint(hint).raise()
}

impl Batch {
    pub fn read(upsert: &Upsert, table: &Relation, key: Vec<Column>) -> Self {
        let (query, mut input) = Spi::connect(|spi| prepare(spi, upsert));
        let flag = Column { name: IS_DELETE.into(), ..input.pop().expect("the flag comes last") };
        let (columns, ignored) = match_columns(upsert, table, &key, &input);
        let latest_by =
            upsert.latest_by.as_deref().map(|typed| find_latest_by(typed, table, &columns));
        let latest_at = columns.iter().position(|column| Some(column) == latest_by.as_ref());

        let source = |column: &Column| input.iter().find(|it| it.name == column.name);
        // A delete's other columns may hold anything, even what the table's types would refuse.
        let projection = |is_whole: bool| {
            let is_wanted = |at: usize| is_whole || at < key.len() || Some(at) == latest_at;
            let pairs = columns
                .iter()
                .enumerate()
                .map(|(at, it)| (it, source(it).filter(|_| is_wanted(at))));
            Projection::into_columns(&pairs.chain([(&flag, Some(&flag))]).collect::<Vec<_>>())
        };
        let mut projections = [projection(true), projection(false)];
        let mut named: Vec<_> =
            columns.iter().chain([&flag]).map(|it| (it.name.clone(), it.of)).collect();
        let order = (0..key.len()).map(|at| (at, false)).chain(latest_at.map(|at| (at, true)));
        let mut sorter = TableSorter::with_columns(&named, &order.collect::<Vec<_>>());
        let key_inputs: Vec<_> = key.iter().filter_map(source).map(|it| it.index).collect();
        let mut null_keys = 0;
        Scratch::with(|scratch| {
            let add = |row: Row| {
                if key_inputs.iter().any(|&index| row.get(index).is_none()) {
                    return null_keys += 1;
                }
                let is_delete = row.get(flag.index).is_some_and(Value::boolean);
                scratch.run(|| sorter.push(projections[usize::from(is_delete)].apply(row)));
            };
            Spi::connect(|spi| spi.run(&query, Access::Write, &[], add));
        });

        named.push((NUMBER.into(), ColumnType::plain(pgrx::pg_sys::INT8OID)));
        let (rows, has_deletes) = (Spool::with_columns(&named), upsert.deleted_when.is_some());
        let mut batch =
            Self { key, columns, latest_by, has_deletes, rows, ignored, duplicates: 0, null_keys };
        batch.pick(sorter, latest_at, &named);
        batch
    }

    /// Keeps the first row of each key. Those that tie with it must be the same.
    fn pick(
        &mut self,
        sorted: TableSorter,
        latest_at: Option<usize>,
        named: &[(String, ColumnType)],
    ) {
        let equality = |at: usize| (at, Equality::of_column(named[at].1).expect("it has an order"));
        let (mut key, mut latest): (Vec<_>, _) =
            ((0..self.key.len()).map(equality).collect(), latest_at.map(equality));
        let (width, mut is_tied, mut number) = (named.len() - 1, false, 0_i64);
        sorted.drain_pairs(|previous, row| {
            let agrees = |previous: Row, (at, equality): &mut (usize, Equality)| match (
                previous.get(*at),
                row.get(*at),
            ) {
                (Some(a), Some(b)) => equality.holds(a, b),
                (a, b) => a.is_none() == b.is_none(),
            };
            let Some(previous) = previous.filter(|&it| key.iter_mut().all(|part| agrees(it, part)))
            else {
                (is_tied, number) = (true, number + 1);
                return self.rows.push_columns(row.present(0).chain([(width, number.into())]));
            };
            self.duplicates += 1;
            is_tied = is_tied && latest.as_mut().is_none_or(|latest| agrees(previous, latest));
            let differs = |at: usize| !named[at].1.is_identical(previous.get(at), row.get(at));
            if is_tied && (0..width).any(differs) {
                self.refuse_tie(row);
            }
        });
    }

    fn refuse_tie(&self, row: Row) -> ! {
        let names: Vec<_> = self.key.iter().map(|column| column.name.as_str()).collect();
        let values: Vec<_> =
            row.present(0).take(names.len()).map(|(_, value)| value.show()).collect();
        let message = format!(
            "the query has differing rows for key ({})=({})",
            names.join(", "),
            values.join(", ")
        );
        let hint = match &self.latest_by {
            Some(column) => &format!("They tie on \"{}\". Have the query pick one.", column.name),
            None => "Pass latest_by, the column whose greatest value wins.",
        };
        refuse(SqlState::ERRCODE_CARDINALITY_VIOLATION, message, hint)
    }
}

/// The query with one more column, which tells whether a row deletes, and all its columns.
fn prepare(spi: &Spi, upsert: &Upsert) -> (Statement, Vec<Column>) {
    let prepare = |argument: &str, before: &str, typed: &str, after: &str| {
        let blame = Blame::new("tally.upsert", argument).pointing_into(before, typed);
        let statement = blame.during(|| spi.prepare(&format!("{before}{typed}{after}"), &[]));
        let columns = statement.named_columns().unwrap_or_else(|| {
            let hint =
                "Give one SELECT, VALUES or TABLE as the query, and one condition as deleted_when.";
            refuse(
                SqlState::ERRCODE_SYNTAX_ERROR,
                "the query must be one statement that only reads".into(),
                hint,
            )
        });
        (statement, columns)
    };
    let (_, own) = prepare("query", "", &upsert.query, "");
    let tokens = Tokens::of(text::to_server(&upsert.query));
    let words: Vec<_> = (0..tokens.count()).filter(|&at| !tokens.is(at, ";")).collect();
    let query = tokens.text(words[0]..words[words.len() - 1] + 1);
    let condition = upsert.deleted_when.as_deref().unwrap_or("false");
    let (statement, columns) = prepare(
        "deleted_when",
        "SELECT *, (",
        condition,
        &format!("\n) IS TRUE FROM ({query}) AS query"),
    );
    if columns.len() != own.len() + 1 {
        refuse(
            SqlState::ERRCODE_SYNTAX_ERROR,
            "deleted_when must be one expression".into(),
            "Write what would follow WHERE.",
        );
    }
    (statement, columns)
}

/// The table's columns that the query gives, starting with the key, and the names of unused ones.
fn match_columns(
    upsert: &Upsert,
    table: &Relation,
    key: &[Column],
    input: &[Column],
) -> (Vec<Column>, Vec<String>) {
    let (name, mut columns) = (table.name(), table.columns());
    let is_given = |column: &Column| input.iter().any(|it| it.name == column.name);
    let condition =
        upsert.deleted_when.as_deref().map(|it| Tokens::of(text::to_server(&format!("({it}\n)"))));
    let is_in_condition = |name: &str| {
        condition
            .iter()
            .any(|it| (0..it.count()).any(|at| it.is(at, name) || it.is(at, &names::quote(name))))
    };
    let left_out = columns.iter().find(|column| !column.is_generated && !is_given(column));
    let mut ignored = Vec::new();
    for (at, given) in input.iter().enumerate() {
        if input[..at].iter().any(|earlier| earlier.name == given.name) {
            let message = format!("the query has two columns named \"{}\"", given.name);
            refuse(SqlState::ERRCODE_DUPLICATE_COLUMN, message, "Columns are matched by name.");
        } else if !columns.iter().any(|it| it.name == given.name) && !is_in_condition(&given.name) {
            // Only beside a column that is left out can it be a misspelling, which would lose data.
            if let Some(left_out) = left_out {
                let message =
                    format!("column \"{}\" of the query is not in \"{name}\"", given.name);
                Report::new(SqlState::ERRCODE_UNDEFINED_COLUMN, message)
                    .detail(format!("It may be meant for \"{}\", which the query lacks.", left_out.name))
                    .hint("Columns are matched by name. Rename it with AS, leave it out, or use it in deleted_when.")
                    .raise();
            }
            ignored.push(names::quote(&given.name));
        }
    }
    if let Some(missing) = key.iter().find(|column| !is_given(column)) {
        let message = format!("the query lacks key column \"{}\" of \"{name}\"", missing.name);
        refuse(SqlState::ERRCODE_UNDEFINED_COLUMN, message, "Columns are matched by name.");
    }
    columns.retain(|column| is_given(column) && !key.contains(column));
    (key.iter().cloned().chain(columns).collect(), ignored)
}

fn find_latest_by(typed: &str, table: &Relation, given: &[Column]) -> Column {
    let (columns, parsed) = (table.columns(), names::parse_identifier(typed));
    let named = |name: &str| columns.iter().find(|column| column.name == name);
    let Some(column) = parsed.as_deref().and_then(named).or_else(|| named(typed)) else {
        let message =
            format!("latest_by names \"{typed}\", which is not a column of \"{}\"", table.name());
        refuse(SqlState::ERRCODE_UNDEFINED_COLUMN, message, "Name one column of the table.");
    };
    if !given.contains(column) {
        let message = format!("the query lacks column \"{}\", which latest_by names", column.name);
        refuse(SqlState::ERRCODE_UNDEFINED_COLUMN, message, "Columns are matched by name.");
    } else if column.of.operators().is_none() {
        let message = format!("column \"{}\" is of a type that has no order", column.name);
        refuse(
            SqlState::ERRCODE_UNDEFINED_FUNCTION,
            message,
            "Name a time or a number in latest_by.",
        );
    }
    column.clone()
}
