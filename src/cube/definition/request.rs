//! Turns the arguments of `create_cube`, as users type them, into a definition.

use pgrx::pg_sys::Oid;
use tally_core::cube::rules::{RuleError, Rules};
use tally_core::tagging::{Mask, members};

use super::{
    Definition, MAX_CUBOIDS, MAX_DIMENSIONS, MAX_MEASURES, OPTIONS_VERSION, Options, check_count,
};
use crate::pg::blame::Blame;
use crate::pg::calendar::{self, TimeType, Unit};
use crate::pg::call::Call;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::relation::{self, Relation, TableLock};
use crate::pg::tree::Expr;
use crate::pg::{catalog, citus, names, parser, sql};

/// The most rows that `list_cuboids` gives.
const MAX_LISTED: usize = 100_000;

/// The arguments that `create_cube` and `estimate_cube` share.
pub struct Request<'call>(pub Call<'call>);

impl Request<'_> {
    pub fn definition(&self) -> Definition {
        let (call, text) = (self.0, |index| self.0.nullable::<String>(index));
        let source = open_source(call.required(1, "source"));
        let parse = |typed: &str, argument| {
            let blame = Blame::new("the cube", argument).pointing_into("", typed);
            blame.during(|| parser::expression_over(&source, typed))
        };
        let parse_all = |index, argument, most| {
            list(call, index, argument, most)
                .iter()
                .map(|typed| parse(typed, argument))
                .collect::<Vec<_>>()
        };
        let dimensions = parse_all(2, "dimensions", MAX_DIMENSIONS);
        let measures = parse_all(3, "measures", MAX_MEASURES);
        let find = |typed: &str, argument| {
            let wanted = parse(typed, argument);
            dimensions.iter().position(|&dimension| dimension == wanted)
        };

        let segment_column = match text(4) {
            Some(typed) => Some(require_column(parse(&typed, "segment_by"), &source)),
            None => partition_key(&source).map(|name| parse(&name, "segment_by")),
        };
        let time_type = segment_column.and_then(|it| TimeType::of(catalog::base_type_of(it)));
        let bucket = text(5).map(|typed| match Unit::named(&typed) {
            Some(unit) => unit.name().to_owned(),
            None => typed.replace(' ', "_"),
        });
        if bucket.is_some() && segment_column.is_none() {
            invalid("bucket is given without segment_by").hint("Name the time column too.").raise();
        }
        let time_zone = text(6).map_or_else(calendar::session_zone, |it| calendar::zone_name(&it));

        let sorted = call.nullable::<Vec<Option<String>>>(9).unwrap_or_default();
        let sort_by = sorted.iter().flatten().map(|typed| {
            find(typed, "sort_by").unwrap_or_else(|| {
                invalid(format!("sort_by names \"{typed}\", which is not a dimension")).raise()
            })
        });
        let storage_budget: f64 = call.required(10, "storage_budget");
        if !(storage_budget > 0.0 && storage_budget.is_finite()) {
            invalid("storage_budget must be above zero")
                .hint("Give a multiple of the source's size, such as 0.5 or 2.")
                .raise();
        }
        let options = Options {
            version: OPTIONS_VERSION,
            bucket: bucket.or(time_type.map(|_| Unit::Day.name().into())),
            time_zone: Some(time_zone).filter(|_| time_type == Some(TimeType::WithZone)),
            rules: rules(call, 7, dimensions.len(), |typed| find(typed, "aggregation_groups")),
            sort_by: sort_by.collect(),
            storage_budget,
        };
        let definition = Definition::new(
            (source.oid(), source.owner()),
            dimensions,
            measures,
            segment_column,
            options,
        )
        .unwrap_or_else(|report| report.raise());
        definition.ruled_cuboids();
        definition
    }
}

impl Definition {
    /// The cuboids that the rules give, if there are rules.
    pub fn ruled_cuboids(&self) -> Option<Vec<Mask>> {
        let cuboids =
            self.options.rules.as_ref()?.cuboids(self.declared, MAX_CUBOIDS, Context::current());
        Some(cuboids.unwrap_or_else(|error| refuse_rules(&error)))
    }
}

/// The names in each cuboid that the arguments of `list_cuboids` allow.
pub fn list_cuboids(call: Call) -> Vec<Vec<String>> {
    let typed = list(call, 0, "dimensions", MAX_DIMENSIONS);
    let name = |typed: &str| {
        names::parse_identifier(typed)
            .unwrap_or_else(|| typed.to_lowercase().split_whitespace().collect())
    };
    let known: Vec<String> = typed.iter().map(|typed| name(typed)).collect();
    if let Some(at) = (0..known.len()).find(|&at| known[..at].contains(&known[at])) {
        let message = format!("dimension {} is given twice", typed[at]);
        Report::new(SqlState::ERRCODE_DUPLICATE_COLUMN, message).raise();
    }
    let find = |typed: &str| known.iter().position(|known| *known == name(typed));
    let all = || Rules::parse(None, None, typed.len(), find).expect("there is nothing to parse");
    let cuboids = rules(call, 1, typed.len(), find).unwrap_or_else(all).cuboids(
        typed.len(),
        MAX_LISTED,
        Context::current(),
    );
    let named = |cuboid| members(cuboid).map(|dimension| typed[dimension].clone()).collect();
    cuboids.unwrap_or_else(|error| refuse_rules(&error)).into_iter().map(named).collect()
}

fn list(call: Call, index: usize, name: &str, most: usize) -> Vec<String> {
    let typed: Vec<Option<String>> = call.required(index, name);
    check_count(name, typed.len(), 1..=most).unwrap_or_else(|report| report.raise());
    let present = |it: Option<String>| {
        it.unwrap_or_else(|| Report::null_argument(&format!("a member of {name}")).raise())
    };
    typed.into_iter().map(present).collect()
}

/// Reads `aggregation_groups` at `index`, and `max_dimensions` after it.
fn rules(
    call: Call,
    index: usize,
    dimensions: usize,
    find: impl FnMut(&str) -> Option<usize>,
) -> Option<Rules> {
    let groups = call.value(index).map(|groups| groups.show());
    let most = call.nullable::<i32>(index + 1).map(|most| match most {
        1.. => most as usize,
        _ => {
            invalid("max_dimensions must be at least 1").hint("Leave it out for no limit.").raise()
        }
    });
    let parse = || Rules::parse(groups.as_deref(), most, dimensions, find);
    (groups.is_some() || most.is_some())
        .then(parse)
        .map(|it| it.unwrap_or_else(|it| refuse_rules(&it)))
}

fn refuse_rules(error: &RuleError) -> ! {
    let report = match error {
        RuleError::TooMany(_) => Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, error.to_string())
            .hint("Lower max_dimensions, or tie dimensions together in hierarchies and joints."),
        RuleError::TooLong => Report::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, error.to_string())
            .hint("Merge groups, or leave the rules out and let the cube choose."),
        RuleError::Malformed(_) => invalid(error.to_string()).hint(
            r#"Write [{"include": ["a", "b", "c"], "mandatory": ["a"], "hierarchies": [["b", "c"]], "joints": []}]."#,
        ),
        RuleError::Contradiction(..) => {
            invalid(error.to_string()).hint("Within a group, a dimension can be in one rule only.")
        }
        RuleError::Unknown(_) | RuleError::NotIncluded(_) => invalid(error.to_string()),
    };
    report.raise()
}

fn invalid(message: impl Into<String>) -> Report {
    Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
}

fn open_source(source: Oid) -> Relation {
    relation::require_owner(source);
    let table = Relation::open(source, TableLock::Read);
    let alternative = "Keep a table of rb_build_agg bitmaps, distributed by its dimensions.";
    citus::refuse_distributed(source, "create a cube on", alternative);
    let (detail, hint) =
        if !(table.is_ordinary_table() || table.is_partitioned()) || table.is_system_table() {
            (
                "It is not a plain or partitioned table.",
                "Create the cube on the table behind it. Queries through a view use that too.",
            )
        } else if table.has_heirs() {
            ("Other tables inherit from it.", "Use declarative partitioning.")
        } else if !table.is_permanent() {
            ("An unlogged or temporary table can lose its rows unnoticed.", "Use a logged table.")
        } else {
            return table;
        };
    let message = format!("cannot create a cube on \"{}\"", table.name());
    Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message).detail(detail).hint(hint).raise()
}

fn require_column(typed: Expr, source: &Relation) -> Expr {
    if typed.column_number().is_none() {
        invalid(format!("segment_by is {}, which is not a column", typed.show(source.oid())))
            .hint("Name a time column and a bucket, or a column whose values are the segments.")
            .raise();
    }
    typed
}

/// The SQL for the partition key, if its values or buckets make sensible segments.
fn partition_key(source: &Relation) -> Option<String> {
    let key = sql::select(&format!(
        "SELECT partattrs[0], partstrat = 'l' FROM pg_partitioned_table
         WHERE partrelid = {} AND partstrat <> 'h' AND partattrs[0] > 0",
        source.oid().to_u32()
    ));
    let (index, is_list) = key.first().map(|key| (key.number::<usize>(0) - 1, key.flag(1)))?;
    let of = crate::pg::catalog::base_type(source.column_type(index).oid);
    // A range of anything but time may hold millions of values. Its partitions are the segments.
    (is_list || TimeType::of(of).is_some()).then(|| source.quoted_column(index))
}
