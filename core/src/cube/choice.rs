//! Chooses cuboids for a cube that has no rules.
//!
//! Nothing is known of the queries, so every small set of dimensions stands for one, the smaller the
//! likelier. Cuboids are taken greedily, by how much they speed those up for each byte.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::{base_cuboid, sort_for_display};
use crate::Host;
use crate::tagging::{Mask, members};

pub const MAX_CUBOIDS: usize = 1024;
const MAX_CANDIDATES: usize = 4096;
/// A dimension that adds no more cells than this comes along free, as province does with city.
const FREE_GROWTH: f64 = 1.1;
/// A cuboid must make its own query this many times faster than any other does.
const MIN_SPEEDUP: f64 = 1.6;
/// How much less likely all the queries with one more dimension are.
const RARITY: f64 = 0.7;

/// What is known of the table and of the cube's measures.
pub trait Model {
    /// The cells that each of `cuboids` would have.
    fn cells(&self, cuboids: &[Mask]) -> Vec<f64>;

    fn bytes(&self, cuboid: Mask, cells: f64) -> f64;

    /// The time of a query that reads that many cells, as a share of its time on the table.
    fn time(&self, cells: f64) -> f64;

    fn rows(&self) -> f64;
}

/// Cuboids of `dimensions` that fit in `budget` bytes, if even one does.
pub fn choose(model: &impl Model, dimensions: usize, budget: f64, host: impl Host) -> Vec<Mask> {
    let (free, queries) = survey(model, dimensions);
    let mut candidates = BTreeMap::new();
    for &query in queries.keys() {
        let (closed, cells) = with_free_dimensions(query, &queries, dimensions);
        candidates.entry(closed | free).or_insert(cells);
    }

    let mut of_size = [0.0; Mask::BITS as usize + 1];
    queries.keys().for_each(|query| of_size[query.count_ones() as usize] += 1.0);
    let weight = |size: u32| RARITY.powi(size as i32) / of_size[size as usize];
    // Each query's likelihood, and the logarithm of its time so far.
    let mut served: Vec<_> = queries.keys().map(|&it| (it, weight(it.count_ones()), 0.0)).collect();
    let mut open: Vec<_> = (candidates.into_iter())
        .map(|(cuboid, cells)| Candidate {
            cuboid,
            bytes: model.bytes(cuboid, cells).max(1.0),
            time: model.time(cells).min(0.5).ln(),
            merit: f64::INFINITY,
        })
        .collect();

    let (mut chosen, mut room) = (Vec::new(), budget);
    // A merit can only fall, so the best one on record need only be checked.
    while let Some(best) = (0..open.len()).max_by(|&a, &b| open[a].merit.total_cmp(&open[b].merit))
    {
        host.check_cancel();
        let candidate = &mut open[best];
        let merit = candidate.merit_for(&served);
        if merit < std::mem::replace(&mut candidate.merit, merit) {
            continue;
        }
        let Candidate { cuboid, bytes, time, .. } = open.swap_remove(best);
        if merit > 0.0 && bytes <= room && chosen.len() < MAX_CUBOIDS {
            room -= bytes;
            chosen.push(cuboid);
            let covered = served.iter_mut().filter(|(query, ..)| query & !cuboid == 0);
            covered.for_each(|(.., best)| *best = time.min(*best));
        }
    }
    sort_for_display(&mut chosen);
    chosen
}

struct Candidate {
    cuboid: Mask,
    bytes: f64,
    /// The logarithm of a query's time on it.
    time: f64,
    merit: f64,
}

impl Candidate {
    fn merit_for(&self, served: &[(Mask, f64, f64)]) -> f64 {
        let covered = served.iter().filter(|(query, ..)| query & !self.cuboid == 0);
        let gains = covered.map(|&(_, weight, time)| (weight, (time - self.time).max(0.0)));
        let (total, best) = gains.fold((0.0, 0.0f64), |(total, best), (weight, gain)| {
            (total + weight * gain, best.max(gain))
        });
        if best < MIN_SPEEDUP.ln() { 0.0 } else { total / self.bytes }
    }
}

/// The dimensions that a segment determines, and the cells of the sets of the others that are worth
/// a cuboid. Larger sets are tried only if all their parts are, which rules out near-unique ones.
fn survey(model: &impl Model, dimensions: usize) -> (Mask, BTreeMap<Mask, f64>) {
    let singles: Vec<Mask> = (0..dimensions).map(|dimension| 1 << dimension).collect();
    let segments = model.cells(&[0])[0];
    let is_free = |&(_, cells): &(&Mask, f64)| cells <= segments * FREE_GROWTH;
    let free: Mask = singles.iter().zip(model.cells(&singles)).filter(is_free).map(|it| it.0).sum();

    let (mut known, mut level) = (BTreeMap::from([(0, segments)]), vec![0]);
    while !level.is_empty() && known.len() < MAX_CANDIDATES {
        let widened = level.iter().flat_map(|&set| singles.iter().map(move |&one| set | one));
        let parts = |set: Mask| members(set).map(move |dimension| set & !(1 << dimension));
        let is_new = |&set: &Mask| set & free == 0 && !known.contains_key(&set);
        let sets: BTreeSet<Mask> = widened.filter(is_new).collect();
        let largest_part =
            |set| parts(set).try_fold(0.0, |most, it| Some(known.get(&it)?.max(most)));
        let mut sets: Vec<_> =
            sets.into_iter().filter_map(|it| Some((it, largest_part(it)?))).collect();
        sets.sort_by(|a, b| a.1.total_cmp(&b.1));
        let sets: Vec<Mask> =
            sets.iter().take(MAX_CANDIDATES - known.len()).map(|it| it.0).collect();
        let counted = sets.iter().copied().zip(model.cells(&sets));
        let worthy: Vec<_> = counted.filter(|&(_, cells)| cells <= model.rows() / 2.0).collect();
        level = worthy.iter().map(|it| it.0).collect();
        known.extend(worthy);
    }
    // With many dimensions the levels end early, and yet the data may have few combinations in all.
    let all = base_cuboid(dimensions) & !free;
    known.extend(
        [(all, model.cells(&[all])[0])].into_iter().filter(|it| it.1 <= model.rows() / 2.0),
    );
    (free, known)
}

/// `set` with the dimensions that it nearly determines, and the cells of that.
fn with_free_dimensions(set: Mask, known: &BTreeMap<Mask, f64>, dimensions: usize) -> (Mask, f64) {
    (0..dimensions).fold((set, known[&set]), |(closed, cells), dimension| {
        let wider = closed | 1 << dimension;
        let is_free = |&&more: &&f64| more <= known[&set] * FREE_GROWTH;
        known.get(&wider).filter(is_free).map_or((closed, cells), |&more| (wider, more))
    })
}
