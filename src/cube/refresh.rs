//! Brings a cube up to date, in the caller's transaction.
//!
//! A refresh reads the source and the marks in one snapshot, rebuilds what is stale there, and
//! deletes those marks. The mark of a write that it does not see stays.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pgrx::pg_sys::Oid;
use tally_core::sketch::Precision;

use super::build::{Builder, Chunk, Recipe, RowSpool, Source, Spooled};
use super::changes::marks::{Mark, Relied};
use super::changes::triggers::{self, Watch};
use super::changes::{Stale, Survey, leaves_of, truncation};
use super::choosing::{Census, Planner};
use super::definition::{Definition, Fold, Measure, SegmentKey};
use super::storage::{Cuboid, Leaf, Manifest, Stamp, Store, Table};
use crate::pg::error::{Report, SqlState};
use crate::pg::invalidation;
use crate::pg::memory::{Context, maintenance_bytes as memory};
use crate::pg::relation::{Relation, TableLock};
use crate::pg::scratch::Scratch;
use crate::pg::tree::Shape;
use crate::pg::{calendar, citus, role, snapshot, transaction, vacuum, version};
use crate::sketch;

/// A cube that chose its own cuboids chooses again when its source has grown by this factor.
const OUTGROWN: u64 = 4;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

thread_local! {
    /// The last transaction that refreshed a cube with a newer snapshot than its own.
    static AHEAD_OF_SNAPSHOT: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Whether this transaction has stored cells that count rows which it cannot see.
pub fn is_ahead_of_snapshot() -> bool {
    AHEAD_OF_SNAPSHOT.get() == Some(version::local_transaction_id())
}

/// The caller must hold the lock for refreshing the cube.
pub fn refresh(definition: &Definition, is_full: bool) {
    let leaves = leaves_of(definition.source);
    require_source(definition);
    if transaction::has_fixed_snapshot() {
        AHEAD_OF_SNAPSHOT.set(Some(version::local_transaction_id()));
    }
    role::restricted(definition.owner, || {
        triggers::repair(definition, &leaves);
        let relied = Relied::find(definition.view);
        let run = |is_full| {
            snapshot::with_latest(|| {
                Scratch::once(|| update(definition, &leaves, &relied, is_full))
            })
        };
        if run(is_full) {
            run(true);
        }
    });
}

/// The cuboids that a full refresh would build now, with their estimated sizes.
pub fn estimate(definition: &Definition) -> Vec<Cuboid> {
    let leaves = leaves_of(definition.source);
    let all = Stale::All;
    role::restricted(definition.owner, || {
        let mut rows = Rows::read(definition, leaves.iter().map(|&leaf| (leaf, &all)), 0);
        let cuboids = rows.plan(definition, &leaves, |planner| planner.cuboids());
        rows.spool.close();
        cuboids
    })
}

/// Tells whether the cuboids should be chosen again.
fn update(definition: &Definition, leaves: &[Oid], relied: &Relied, is_full: bool) -> bool {
    let (cube, has_rules) = (definition.view, definition.options.rules.is_some());
    let old = Manifest::load(definition);
    let (old_bytes, mut dead_bytes) = old.as_ref().map_or((0, 0), |it| (it.bytes(), it.dead_bytes));
    let kept = old.filter(|old| !is_full && (has_rules || old.planned_rows > 0));
    let work = Work::find(definition, kept.as_ref(), leaves, relied);
    if kept.as_ref().is_some_and(|kept| work.is_done(kept)) {
        return false;
    }
    if dead_bytes > (old_bytes / 2).max(1 << 20) {
        // Autovacuum would get here too, but refreshes can come faster than it does.
        [Table::Pages, Table::State].into_iter().for_each(|table| vacuum::if_idle(table.oid()));
        dead_bytes = 0;
    }
    let staying = kept.as_ref().map_or(0, |kept| work.fresh_segments(kept));
    let stale = work.leaves.iter().map(|(&leaf, (_, stale))| (leaf.into(), stale));
    let mut rows = Rows::read(definition, stale.filter(|(_, stale)| !stale.is_empty()), staying);
    let mut store = Store::new(cube, memory() / 8, Context::current());
    let mut manifest = match kept {
        Some(kept) => Manifest { dead_bytes, ..kept },
        None => {
            let planned = rows.new_manifest(definition, leaves, dead_bytes + old_bytes);
            Table::Pages.delete(cube, None, |_| true);
            planned
        }
    };
    work.drop_stale(cube, &mut manifest, &mut store);
    rows.build(definition, &mut manifest, &mut store);
    store.close();
    rows.spool.close();

    relied.delete_others(cube);
    manifest.refreshed_at = calendar::now();
    manifest.save(cube);
    truncation::watch(cube, manifest.leaves.keys().map(|&leaf| leaf.into()));
    // A cached plan may have found the cube too stale to use.
    invalidation::invalidate_plans(definition.source);
    !has_rules && manifest.rows() > OUTGROWN * manifest.planned_rows
}

fn require_source(definition: &Definition) {
    let source = Relation::open(definition.source, TableLock::Read);
    citus::refuse_distributed(definition.source, "refresh a cube on", "Drop the cube.");
    if !role::has_privileges_of(definition.owner, source.owner()) {
        let (cube, owner) = (definition.name(), role::name(source.owner()));
        let message = format!("the owner of cube {cube} does not own \"{}\"", source.name());
        Report::new(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
            .hint(format!("Run ALTER VIEW {cube} OWNER TO {}.", crate::pg::names::quote(&owner)))
            .raise();
    }
}

/// The finest that any of the cube's estimates asks for.
fn precision_of(definition: &Definition) -> Precision {
    let asked =
        definition.measures.iter().filter_map(|measure| {
            let Shape::Aggregate(call) = measure.shape() else { return None };
            let bits = Measure::of(&call).filter(|it| it.fact.fold == Fold::Estimate)?.bits;
            Some(bits.map_or_else(sketch::default_precision, |bits| {
                sketch::precision_from(bits.integer())
            }))
        });
    asked.max().unwrap_or_else(sketch::default_precision)
}

/// The partitions whose changes can be followed: their stamps, and what to rebuild of them.
struct Work {
    leaves: BTreeMap<u32, (Stamp, Stale)>,
}

impl Work {
    fn find(
        definition: &Definition,
        kept: Option<&Manifest>,
        leaves: &[Oid],
        relied: &Relied,
    ) -> Self {
        let work = |Survey { leaf, stored, mut stale }| {
            let table = Relation::locked(leaf);
            let stamp = match (&mut stale, stored) {
                (Stale::Segments(keys), Some(stored)) => {
                    // These would be as stale afterwards as before.
                    keys.retain(|key| {
                        !relied.includes(&Mark { leaf: leaf.to_u32(), key: key.clone() })
                    });
                    stored.stamp.clone()
                }
                _ => match Watch::of(definition, &table) {
                    Watch::Intact(stamp) if table.is_heap() && table.is_permanent() => stamp,
                    Watch::Intact(_) => {
                        return left_stale(&table, "It is unlogged, foreign or not a heap.");
                    }
                    _ => return left_stale(&table, "The cube's triggers on it are disabled."),
                },
            };
            Some((leaf.to_u32(), (stamp, stale)))
        };
        Self {
            leaves: Survey::all(definition, kept, leaves).into_iter().filter_map(work).collect(),
        }
    }

    fn is_done(&self, manifest: &Manifest) -> bool {
        self.leaves.keys().eq(manifest.leaves.keys())
            && self.leaves.values().all(|(_, stale)| stale.is_empty())
    }

    fn is_stale(&self, leaf: u32, key: &SegmentKey) -> bool {
        self.leaves.get(&leaf).is_none_or(|(_, stale)| stale.includes(key))
    }

    fn fresh_segments(&self, manifest: &Manifest) -> usize {
        let fresh = |(&leaf, stored): (&u32, &Leaf)| {
            stored.segments.keys().filter(|key| !self.is_stale(leaf, key)).count()
        };
        manifest.leaves.iter().map(fresh).sum()
    }

    fn drop_stale(self, cube: Oid, manifest: &mut Manifest, store: &mut Store) {
        for (leaf, stored) in &mut manifest.leaves {
            for (_, segment) in stored.segments.extract_if(.., |key, _| self.is_stale(*leaf, key)) {
                for (index, cuboid) in manifest.cuboids.iter_mut().enumerate() {
                    let entry = segment.entry(index, store);
                    (cuboid.cells, cuboid.bytes) =
                        (cuboid.cells - entry.cells, cuboid.bytes - entry.bytes);
                }
                Table::Pages.delete(cube, Some(segment.directory.blob), |_| true);
                manifest.dead_bytes += segment.bytes();
            }
        }
        let mut stored = std::mem::take(&mut manifest.leaves);
        let leaf = |(leaf, (stamp, _))| {
            (
                leaf,
                Leaf {
                    stamp,
                    segments: stored.remove(&leaf).map(|it: Leaf| it.segments).unwrap_or_default(),
                },
            )
        };
        manifest.leaves = self.leaves.into_iter().map(leaf).collect();
    }
}

fn left_stale<T>(table: &Relation, why: &str) -> Option<T> {
    let message = format!("rows of \"{}\" stay out of the cube, and are read live", table.name());
    Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).detail(why).notify();
    None
}

/// The rows to build from.
struct Rows {
    recipe: Recipe,
    spool: RowSpool,
    segments: Vec<Spooled>,
    input_bytes: Vec<u64>,
    census: Option<Census>,
}

impl Rows {
    fn read<'stale>(
        definition: &Definition,
        stale: impl Iterator<Item = (Oid, &'stale Stale)>,
        kept_segments: usize,
    ) -> Self {
        let recipe = Recipe::of_cube(definition);
        let (mut source, mut census) = (Source::new(definition, &recipe), Census::new(&recipe));
        let (mut spool, mut segments) = (
            RowSpool::new(recipe.inputs.len(), (memory() / 4, memory() / 4), Context::current()),
            Vec::new(),
        );
        for stale in stale {
            spool.fill(&mut source, stale, (&mut segments, kept_segments), |input, key| {
                census.note(input, key)
            });
        }
        Self { recipe, spool, segments, input_bytes: census.bytes(), census: Some(census) }
    }

    fn plan<T>(
        &mut self,
        definition: &Definition,
        leaves: &[Oid],
        ask: impl FnOnce(&Planner) -> T,
    ) -> T {
        let (cube, census) = (
            (definition, &self.recipe, precision_of(definition)),
            self.census.take().expect("it plans once"),
        );
        ask(&Planner::new(cube, (&mut self.spool, &self.segments), (census, leaves), memory()))
    }

    fn count(&self) -> u64 {
        self.segments.iter().map(|segment| segment.pile.rows).sum()
    }

    fn new_manifest(
        &mut self,
        definition: &Definition,
        leaves: &[Oid],
        dead_bytes: u64,
    ) -> Manifest {
        let (cuboids, order) = self.plan(definition, leaves, |planner| {
            let cuboids = planner.cuboids();
            planner.require_within_budget(&cuboids);
            (cuboids, planner.order())
        });
        Manifest {
            fingerprint: definition.fingerprint,
            cuboids: cuboids
                .iter()
                .map(|&cuboid| Cuboid { cells: 0, bytes: 0, ..cuboid })
                .collect(),
            order,
            id_spaces: BTreeMap::new(),
            precision: precision_of(definition).bits() as i32,
            leaves: BTreeMap::new(),
            planned_rows: self.count(),
            dead_bytes,
            refreshed_at: 0,
        }
    }

    fn build(&mut self, definition: &Definition, manifest: &mut Manifest, store: &mut Store) {
        self.recipe.sort_by(&manifest.order);
        let old_runs: Vec<_> = manifest.dictionary_blobs().collect();
        let cuboids: Vec<_> =
            manifest.cuboids.iter().map(|it| definition.stored(it.dimensions)).collect();
        let (table_rows, precision) =
            (manifest.rows() + self.count(), sketch::precision_from(Some(manifest.precision)));
        let (id_spaces, budget) = (&mut manifest.id_spaces, Chunk::budget_of(memory() / 4 * 3));
        let mut reported = Instant::now();
        Builder { definition, store, id_spaces, precision, table_rows, budget }.number(
            &mut self.recipe,
            (&mut self.spool, &mut self.segments),
            &self.input_bytes,
        );
        for (done, spooled) in self.segments.iter().enumerate() {
            if reported.elapsed() > PROGRESS_EVERY {
                let message = format!(
                    "cube {}: built {done} of {} segments",
                    definition.name(),
                    self.segments.len()
                );
                Report::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).notify();
                reported = Instant::now();
            }
            let (entries, directory) = store.with_blob(|store| {
                Builder { definition, store, id_spaces, precision, table_rows, budget }
                    .store_segment((&mut self.spool, &spooled.pile), &self.recipe, &cuboids)
            });
            for (cuboid, entry) in manifest.cuboids.iter_mut().zip(entries) {
                (cuboid.cells, cuboid.bytes) =
                    (cuboid.cells + entry.cells, cuboid.bytes + entry.bytes);
            }
            let segment = super::storage::Segment {
                rows: spooled.pile.rows,
                times: spooled.times,
                directory,
                built_at: calendar::now(),
            };
            let leaf = manifest.leaves.get_mut(&spooled.leaf.to_u32()).expect("it was read");
            assert!(
                leaf.segments.insert(spooled.key.clone(), segment).is_none(),
                "a segment is built once"
            );
        }
        for space in manifest.id_spaces.values_mut() {
            store.with_blob(|store| space.dictionary.store(store, Context::current()));
        }
        for (blob, bytes) in old_runs {
            if !manifest.dictionary_blobs().any(|run| run.0 == blob) {
                Table::Pages.delete(definition.view, Some(blob), |_| true);
                manifest.dead_bytes += bytes;
            }
        }
    }
}
