//! Sorts a cube's segments into fresh and stale, as of the active snapshot.

use std::collections::{BTreeMap, BTreeSet};

use pgrx::pg_sys::Oid;

use super::marks;
use crate::cube::definition::{Definition, SegmentKey};
use crate::cube::storage::{Leaf, Manifest, Segment};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::table_query::TableQuery;
use crate::pg::tree::Expr;

/// Which rows of a partition its stored segments do not stand for.
pub enum Stale {
    All,
    Segments(BTreeSet<SegmentKey>),
}

impl Stale {
    pub fn includes(&self, key: &SegmentKey) -> bool {
        match self {
            Self::All => true,
            Self::Segments(keys) => keys.contains(key),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Segments(keys) if keys.is_empty())
    }
}

/// The state of one partition.
pub struct Survey<'manifest> {
    pub leaf: Oid,
    pub stored: Option<&'manifest Leaf>,
    pub stale: Stale,
}

impl<'manifest> Survey<'manifest> {
    /// `leaves` must be locked.
    pub fn all(
        definition: &Definition,
        manifest: Option<&'manifest Manifest>,
        leaves: &[Oid],
    ) -> Vec<Self> {
        let (mut marked, mut are_readable) = (BTreeMap::<_, BTreeSet<_>>::new(), true);
        if manifest.is_some() {
            marks::each(definition.view, |_, mark| match mark {
                Some(mark) => _ = marked.entry(mark.leaf).or_default().insert(mark.key),
                None => are_readable = false,
            });
        }
        let survey = |&leaf: &Oid| {
            let stored = manifest.and_then(|manifest| manifest.leaves.get(&leaf.to_u32()));
            let keys = marked.remove(&leaf.to_u32()).unwrap_or_default();
            let is_followed = |stored: &Leaf| {
                let fits = |key| definition.segmenting.gives(key) && !cuts_across(key, stored);
                are_readable
                    && stored.stamp.holds_for(&Relation::open(leaf, TableLock::Read))
                    && keys.iter().all(fits)
            };
            let stale =
                if stored.is_some_and(is_followed) { Stale::Segments(keys) } else { Stale::All };
            Self { leaf, stored, stale }
        };
        leaves.iter().map(survey).collect()
    }

    pub fn stored_segments(
        &self,
    ) -> impl Iterator<Item = (&'manifest SegmentKey, &'manifest Segment)> + use<'manifest> {
        self.stored.into_iter().flat_map(|leaf| &leaf.segments)
    }
}

/// Whether `key` overlaps another stored bucket, as it can after the rules of its zone have changed.
fn cuts_across(key: &SegmentKey, stored: &Leaf) -> bool {
    let &SegmentKey::Span((first, last)) = key else { return false };
    let before = stored.segments.range(..=SegmentKey::Span((last, i64::MAX))).next_back();
    matches!(before, Some((other @ SegmentKey::Span((_, end)), _)) if other != key && *end >= first)
}

/// Locks and lists the tables that hold the rows of `source`.
pub fn leaves_of(source: Oid) -> Vec<Oid> {
    let source = Relation::open(source, TableLock::Read);
    // SAFETY: there are no parameters.
    unsafe { TableQuery::plan(&source, &[], Expr::NONE, std::ptr::null_mut(), false) }.leaves()
}
