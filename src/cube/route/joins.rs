//! Where a table stands among a level's joins.

use pgrx::pg_sys::{self, JoinType};

use super::query::Query;
use crate::pg::tree::Expr;
use crate::pg::version::NullingJoins;

pub struct Position {
    /// Whether an outer join can put NULLs in place of its rows.
    pub is_nullable: bool,
    /// Those joins, as the select list sees them.
    pub nulling: NullingJoins,
    /// Conditions that each of its rows must meet to count. They may also use other tables.
    pub conditions: Vec<Expr>,
}

impl Position {
    pub fn of(query: Query, number: i32) -> Self {
        Self::within(query.join_tree(), number).expect("the entry is in FROM")
    }

    fn within(node: Expr, number: i32) -> Option<Self> {
        if let Some(reference) = node.get::<pg_sys::RangeTblRef>() {
            let position =
                Self { is_nullable: false, nulling: NullingJoins::NONE, conditions: Vec::new() };
            return (reference.rtindex == number).then_some(position);
        }
        // SAFETY: a join tree has only these three kinds of node, and is whole.
        let (sides, condition, kind, join) = unsafe {
            match (node.get::<pg_sys::FromExpr>(), node.get::<pg_sys::JoinExpr>()) {
                (Some(list), _) => {
                    (Expr::all(list.fromlist), Expr::new(list.quals), JoinType::JOIN_INNER, 0)
                }
                (_, Some(join)) => (
                    vec![Expr::new(join.larg), Expr::new(join.rarg)],
                    Expr::new(join.quals),
                    join.jointype,
                    join.rtindex,
                ),
                _ => unreachable!("a join tree has no other nodes"),
            }
        };
        let (side, mut position) =
            sides.iter().enumerate().find_map(|(at, &it)| Some((at, Self::within(it, number)?)))?;
        let (is_filtered, is_nulled) = match (kind, side) {
            (JoinType::JOIN_INNER, _) => (true, false),
            (JoinType::JOIN_LEFT, 0) | (JoinType::JOIN_RIGHT, 1) => (false, false),
            (JoinType::JOIN_LEFT | JoinType::JOIN_RIGHT, _) => (true, true),
            _ => (false, true),
        };
        // Above an outer join, a row that fails a condition may leave NULLs behind that pass it.
        if is_filtered && !position.is_nullable {
            position.conditions.extend(condition.conjuncts());
        }
        if is_nulled {
            (position.is_nullable, position.nulling) = (true, position.nulling.and(join));
        }
        Some(position)
    }
}
