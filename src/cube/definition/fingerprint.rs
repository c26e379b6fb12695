//! Sums up all that stored cells depend on besides the source's rows. If it changes, they are stale.

use std::hash::Hash;

use pgrx::pg_sys::Oid;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Fact, Fold};
use crate::pg::catalog;
use crate::pg::tree::{Expr, Shape};

/// `columns` are the view's: the dimensions and the measures.
pub fn of(view: Oid, columns: &[Expr], facts: &[Fact]) -> u64 {
    let mut hasher = Xxh3Default::new();
    catalog::view_version(view).hash(&mut hasher);

    let (mut pending, mut seen) =
        (columns.iter().flat_map(|it| it.functions()).collect::<Vec<_>>(), Vec::new());
    while let Some(function) = pending.pop() {
        if !catalog::is_built_in(function) && !seen.contains(&function) {
            catalog::function_version(function).hash(&mut hasher);
            pending.extend(catalog::called_by(function));
            seen.push(function);
        }
    }

    for column in columns {
        column.any(|node, _| {
            if matches!(node.shape(), Shape::Column(_) | Shape::Call(_) | Shape::Constant(_)) {
                catalog::field_types(node.type_oid())
                    .iter()
                    .for_each(|it| it.to_u32().hash(&mut hasher));
            }
            false
        });
    }

    // A sketch knows a member of an enum by its label.
    for fact in facts.iter().filter(|fact| fact.fold == Fold::Estimate) {
        let mut labels = catalog::enum_labels(fact.argument.type_oid());
        labels.sort();
        labels.hash(&mut hasher);
    }
    hasher.digest()
}
