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

    let mut types = Vec::new();
    for column in columns {
        column.any(|node, _| {
            if matches!(node.shape(), Shape::Column(_) | Shape::Call(_) | Shape::Constant(_)) {
                types.extend(catalog::types_within(node.type_oid()));
            }
            false
        });
    }
    types.iter().for_each(|it| it.to_u32().hash(&mut hasher));

    // A sketch knows a member of an enum by its label, and so may a user's function.
    if seen.is_empty() {
        let estimates = facts.iter().filter(|fact| fact.fold == Fold::Estimate);
        types =
            estimates.flat_map(|fact| catalog::types_within(fact.argument.type_oid())).collect();
    }
    for of in types.into_iter().filter(|&of| !catalog::is_built_in(of)) {
        let mut labels = catalog::enum_labels(of);
        labels.sort();
        labels.hash(&mut hasher);
    }
    hasher.digest()
}
