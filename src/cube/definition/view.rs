//! Writes a definition as a view, and reads it back.

use pgrx::pg_sys::{self, Oid};

use super::{Definition, OPTIONS_VERSION, Options};
use crate::pg::error::{Report, SqlState};
use crate::pg::nodes::{downcast, items};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::tree::{Expr, Shape};
use crate::pg::{catalog, names, role, sql, version};

impl Definition {
    /// Creates the view, which belongs to the source's owner. `name` is SQL.
    pub fn create_view(&self, name: &str) -> Oid {
        let create = names::with_system_path(|| {
            let show = |expression: &Expr| expression.show(self.source);
            let mut labels: Vec<String> = Vec::new();
            let columns = self.dimensions[..self.declared].iter().chain(&self.measures).map(|it| {
                let text = show(it);
                let wanted =
                    names::parse_identifier(&text).filter(|_| it.column_number().is_some());
                let label = |count: usize| {
                    let number = (count > 1).then(|| count.to_string());
                    names::compose(wanted.as_ref().unwrap_or(&text), None, number.as_deref())
                };
                let label = (1..).map(label).find(|it| !labels.contains(it)).expect("one is free");
                labels.push(label.clone());
                format!("{text} AS {}", names::quote(&label))
            });
            format!(
                "CREATE VIEW {name} WITH (security_invoker) AS SELECT {} FROM {} GROUP BY {}
                 HAVING tally.is_cube({}, pg_catalog.count({}))",
                columns.collect::<Vec<_>>().join(", "),
                Relation::locked(self.source).qualified_name(),
                (1..=self.declared).map(|it| it.to_string()).collect::<Vec<_>>().join(", "),
                names::literal(&serde_json::to_string(&self.options).expect("it is plain data")),
                self.segment_column.as_ref().map_or("*".into(), show),
            )
        });
        sql::execute(&create);
        if self.owner != role::current() {
            sql::execute(&format!(
                "ALTER VIEW {name} OWNER TO {}",
                names::quote(&role::name(self.owner))
            ));
        }
        names::find_table(name)
    }

    /// The definition in a view, which stays locked. Its expressions are in the current context.
    pub fn load(view: Oid) -> Result<Self, Report> {
        let relation = Relation::open(view, TableLock::Read);
        let not_a_cube = || {
            let message = format!("\"{}\" is not a cube", relation.name());
            Report::new(SqlState::ERRCODE_WRONG_OBJECT_TYPE, message)
                .hint("The view tally.cubes lists the cubes.")
        };
        let query = relation.view_query().ok_or_else(not_a_cube)?;
        let Parts { source, columns, options, segment_column } =
            Parts::of(query.get().expect("a view has a query")).ok_or_else(not_a_cube)?;
        let options = serde_json::from_str::<Options>(&options).ok();
        let options = options.filter(|it| it.version == OPTIONS_VERSION).ok_or_else(not_a_cube)?;
        let is_measure = |column: &Expr| matches!(column.shape(), Shape::Aggregate(_));
        let (measures, dimensions) = columns.iter().copied().partition(is_measure);

        let definition =
            Self::new((source, relation.owner()), dimensions, measures, segment_column, options)?;
        let fingerprint = super::fingerprint::of(view, &columns, &definition.facts);
        Ok(Self { view, fingerprint, ..definition })
    }

    /// As [`Self::load`], for a user who may act as its owner.
    pub fn load_owned(view: Oid) -> Self {
        crate::pg::relation::require_owner(view);
        Self::load(view).unwrap_or_else(|report| report.raise())
    }
}

struct Parts {
    source: Oid,
    columns: Vec<Expr>,
    options: String,
    segment_column: Option<Expr>,
}

impl Parts {
    fn of(query: &pg_sys::Query) -> Option<Self> {
        // SAFETY: a query is a whole tree, and this one a copy that nothing else refers to.
        unsafe {
            let &[table] = items::<pg_sys::Node>((*query.jointree).fromlist) else { return None };
            let number = downcast::<pg_sys::RangeTblRef>(table)?.rtindex;
            let entry = &*items::<pg_sys::RangeTblEntry>(query.rtable)[number as usize - 1];
            let having = Expr::new(query.havingQual);
            let Shape::Call(marker) = having.shape() else { return None };
            if entry.rtekind != pg_sys::RTEKind::RTE_RELATION
                || !(*query.jointree).quals.is_null()
                || query.hasSubLinks
                || Some(marker.function) != catalog::our_function("is_cube")
            {
                return None;
            }
            let own = |expression: Expr| {
                pg_sys::ChangeVarNodes(expression.raw(), number, 1, 0);
                expression
            };
            let Shape::Aggregate(count) = marker.arguments[1].shape() else { return None };
            let segment_column = count.arguments.first().copied().map(own);
            if segment_column.is_some_and(|column| column.column_number().is_none()) {
                return None;
            }
            let entries =
                items::<pg_sys::TargetEntry>(version::ungrouped_target_list(query)).iter();
            let columns = entries.map(|&entry| own(Expr::new((*entry).expr))).collect();
            Some(Self {
                source: entry.relid,
                columns,
                options: marker.arguments[0].text()?,
                segment_column,
            })
        }
    }
}
