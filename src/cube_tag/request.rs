//! Turns the arguments of `cube_tag` into the plain query.
//!
//! The server parses and analyzes each argument alone, so that an error names the one at fault.
//! The whole query is kept as text, for logs and `pg_stat_statements`, and is checked to have the
//! very trees that the arguments had alone.

use std::collections::HashSet;

use pgrx::pg_sys::Oid;

use super::cells::FIRST_DIMENSION;
use super::shards::Cube;
use crate::pg::blame::Blame;
use crate::pg::citus;
use crate::pg::error::{Report, SqlState};
use crate::pg::parser::{self, Clause, Expression, Select};
use crate::pg::relation::{Relation, TableLock};

/// `grouping_id` has a bit for each.
const MAX_DIMENSIONS: usize = 31;

pub struct Request {
    /// Returns `GROUPING()`, the count, and then the dimensions.
    pub sql: String,
    /// Each dimension's key in `dims`.
    pub keys: Vec<String>,
    pub is_distributed: bool,
}

struct Dimension {
    expression: Expression,
    sql: String,
    key: String,
}

impl Request {
    pub fn check(source: Oid, distinct_column: &str, group_by: &str, filter: Option<&str>) -> Self {
        let source = blame("source").during(|| Source::open(source));
        let counted = blame("distinct_column").during(|| source.column(distinct_column));
        let grouped = source.with_clause("group_by", Clause::GroupBy, group_by);
        let dimensions = blame("group_by").during(|| source.dimensions(&grouped));

        let listed: Vec<_> = dimensions.iter().map(|dimension| dimension.sql.as_str()).collect();
        let grouping =
            if listed.is_empty() { "0".into() } else { format!("GROUPING({})", listed.join(", ")) };
        let count = format!("pg_catalog.count(DISTINCT {counted})");
        let outputs = [&[grouping.as_str(), &count], &listed[..]].concat().join(", ");
        let mut sql = source.select(&outputs);
        let mut append = |clause: Clause, typed: &str, alone: &Select| {
            let before = parse(&sql);
            // The line break ends any comment in the clause before.
            sql += &format!("\n{} {typed}", clause.keywords());
            assert!(parse(&sql).is_made_of(&before, clause, alone), "a clause changed its meaning");
        };
        if let Some(filter) = filter {
            append(Clause::Where, filter, &source.with_clause("filter", Clause::Where, filter));
        }
        append(Clause::GroupBy, group_by, &grouped);
        // GROUPING() refuses some of what GROUP BY takes, such as set-returning functions.
        blame("group_by").during(|| parse(&sql).analyze());

        let plain = parse(&sql);
        let is_distributed = plain.reads_distributed_table();
        if is_distributed {
            let filter = filter.map_or(String::new(), |filter| format!(" WHERE {filter}"));
            let column = source.sortable(&counted).expect("it is a column");
            let to_dimensions =
                |set: Vec<usize>| set.into_iter().map(|place| place - FIRST_DIMENSION).collect();
            let cube = Cube {
                rows: &format!("{}{filter}", source.name),
                counted: &counted,
                counted_type: column.base_type(),
                dimensions: &listed,
                sets: plain.grouping_sets().into_iter().map(to_dimensions).collect(),
            };
            let name = column.column().map(|number| source.relation.column_name(number));
            let is_by_id = citus::distribution_column(source.relation.oid()) == name;
            sql = if is_by_id { cube.adding_counts() } else { cube.merging_cells() };
        }
        Self {
            sql,
            is_distributed,
            keys: dimensions.into_iter().map(|dimension| dimension.key).collect(),
        }
    }
}

fn blame<'text>(argument: &str) -> Blame<'text> {
    Blame::new("cube_tag", argument)
}

fn parse(own_sql: &str) -> Select {
    Select::parse(own_sql).expect("this is one query")
}

struct Source {
    relation: Relation,
    name: String,
}

impl Source {
    fn open(oid: Oid) -> Self {
        let relation = Relation::open(oid, TableLock::Read);
        let source = Self { name: relation.qualified_name(), relation };
        parse(&source.select("1")).analyze();
        source
    }

    fn select(&self, outputs: &str) -> String {
        format!("SELECT {outputs} FROM {}", self.name)
    }

    /// Counting and numbering both need an order, so a type without one is refused here.
    fn sortable(&self, sql: &str) -> Option<Expression> {
        let mut outputs = parse(&(self.select(sql) + " ORDER BY 1")).analyze();
        outputs.pop().filter(|_| outputs.is_empty())
    }

    /// The SQL for a column's name as it was typed.
    fn column(&self, typed: &str) -> String {
        let sql = parser::parse_name(typed);
        if self.sortable(&sql).and_then(|expression| expression.column()).is_none() {
            let message = format!("{sql} is not a column of \"{}\"", self.relation.name());
            Report::new(SqlState::ERRCODE_UNDEFINED_COLUMN, message).raise();
        }
        sql
    }

    /// A query with nothing but this clause.
    fn with_clause(&self, argument: &str, clause: Clause, typed: &str) -> Select {
        let (bare, keywords) = (self.select(""), clause.keywords());
        let before = format!("{bare} {keywords} ");
        blame(argument).pointing_into(&before, typed).during(|| {
            let refuse = |problem: &str, hint: &str| -> ! {
                let message = format!("{argument} {problem}");
                Report::new(SqlState::ERRCODE_SYNTAX_ERROR, message).hint(hint).raise()
            };
            match clause {
                _ if !typed.trim().is_empty() => {}
                Clause::Where => refuse("is empty", "To count every row, leave it out or pass NULL."),
                Clause::GroupBy => refuse("is empty", "For the grand total alone, pass '()'."),
            }
            let select = Select::parse(&format!("{before}{typed}"))
                .filter(|select| select.is_made_of(&parse(&bare), clause, select))
                .filter(|select| !select.says_read_only())
                .unwrap_or_else(|| {
                    refuse(
                        &format!("must hold only what would follow {keywords}"),
                        "Leave out any semicolon, and put other clauses in the query that calls cube_tag.",
                    )
                });
            select.analyze();
            select
        })
    }

    /// The different expressions in GROUP BY, in order of first appearance.
    fn dimensions(&self, grouped: &Select) -> Vec<Dimension> {
        let mut dimensions = Vec::<Dimension>::new();
        let mut spellings = HashSet::new();
        for typed in grouped.grouped_expressions() {
            if !spellings.insert(typed.clone()) {
                continue;
            }
            let Some(expression) = self.sortable(&typed) else {
                let message = format!("cannot group by {typed}");
                Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
                    .hint("Name the columns one by one.")
                    .raise()
            };
            if dimensions.iter().any(|known| known.expression == expression) {
                continue;
            }
            let key = match expression.column() {
                Some(number) => self.relation.column_name(number),
                None => typed.clone(),
            };
            if let Some(other) = dimensions.iter().find(|known| known.key == key) {
                let message = format!("two dimensions would both have the key \"{key}\" in dims");
                Report::new(SqlState::ERRCODE_DUPLICATE_COLUMN, message)
                    .detail(format!("They are {} and {typed}.", other.sql))
                    .hint("An expression's key is its text. Spell it with other spacing or case.")
                    .raise();
            }
            if dimensions.len() == MAX_DIMENSIONS {
                let message = format!("group_by has more than {MAX_DIMENSIONS} dimensions");
                Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message)
                    .hint("Plain count(DISTINCT) with GROUP BY has no such limit.")
                    .raise();
            }
            dimensions.push(Dimension { expression, sql: typed, key });
        }
        dimensions
    }
}
