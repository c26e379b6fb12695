//! Chooses a cube's cuboids and estimates their sizes, from the spooled rows of its source.

mod sampling;

pub use sampling::Census;

use pgrx::pg_sys::Oid;
use tally_core::cube::choice::{self, Model};
use tally_core::cube::packed::width_of;
use tally_core::cube::rules::base_cuboid;
use tally_core::cube::sample::{self, Sample};
use tally_core::sketch::{Precision, Sketch};
use tally_core::tagging::Mask;

use super::build::{Form, Recipe, RowSpool, Spooled};
use super::definition::{Definition, Fold};
use super::storage::Cuboid;
use crate::key::Kind;
use crate::pg::calendar::TimeType;
use crate::pg::catalog;
use crate::pg::error::{Report, SqlState};
use crate::pg::memory::Context;
use crate::pg::relation::Relation;

/// The budget of a smaller source is that of one of this size.
const MIN_SOURCE_BYTES: f64 = (1 << 20) as f64;
/// The rows that are sampled, times the cuboids that are tried on them.
const SAMPLING_WORK: usize = 600_000_000;

/// What is known of one input.
struct Input {
    /// Its different values in an average segment, and for the keys of a distinct count in all.
    in_segment: f64,
    in_table: f64,
    bytes: f64,
}

pub struct Planner<'cube> {
    definition: &'cube Definition,
    recipe: &'cube Recipe,
    precision: Precision,
    samples: Vec<Sample<Context>>,
    inputs: Vec<Input>,
    rows: f64,
    segments: f64,
    source_bytes: f64,
}

impl<'cube> Planner<'cube> {
    /// The recipe must be of the whole cube, with the dimensions in their own order.
    pub fn new(
        (definition, recipe, precision): (&'cube Definition, &'cube Recipe, Precision),
        (spool, segments): (&mut RowSpool, &[Spooled]),
        (census, leaves): (Census, &[Oid]),
        memory: usize,
    ) -> Self {
        let candidates = 1 << definition.declared.min(12);
        let sampled_rows = (memory / 4 * 3 / (8 * recipe.inputs.len() + 24))
            .min(SAMPLING_WORK / candidates)
            .max(10_000);
        let samples = sampling::draw(spool, segments, recipe.inputs.len(), sampled_rows);
        let count = segments.len().max(1) as f64;
        let input =
            |(index, (sketch, values, bytes)): (usize, (Option<Sketch<Context>>, u64, u64))| {
                let in_sample = |sample: &Sample<Context>| {
                    sample.weight * sample.extrapolate(&sample.whole().split(sample.codes(index)))
                };
                Input {
                    in_segment: samples.iter().map(in_sample).sum::<f64>() / count,
                    in_table: sketch.map_or(0.0, |mut sketch| sketch.estimate()),
                    bytes: bytes as f64 / values.max(1) as f64,
                }
            };
        let inputs = census.0.into_iter().enumerate().map(input).collect();
        let pages = leaves.iter().map(|&leaf| Relation::locked(leaf).stored_bytes()).sum::<u64>();
        let rows = segments.iter().map(|segment| segment.pile.rows).sum::<u64>() as f64;
        Self {
            definition,
            recipe,
            precision,
            samples,
            inputs,
            rows,
            segments: count,
            source_bytes: pages as f64,
        }
    }

    /// The cuboids, with their estimated sizes.
    pub fn cuboids(&self) -> Vec<Cuboid> {
        let (declared, room) = (self.definition.declared, self.budget() - self.dictionary_bytes());
        if let Some(ruled) = self.definition.ruled_cuboids() {
            return self.measure(&ruled);
        }
        // Nothing is known of an empty table. A refresh plans again once it has rows.
        if self.rows == 0.0 {
            return self.measure(&[base_cuboid(declared)]);
        }
        let chosen = choice::choose(self, declared, room, Context::current());
        let mut cuboids = self.measure(if chosen.is_empty() { &[0] } else { &chosen });
        while cuboids.len() > 1 && total_bytes(&cuboids) > room {
            let largest = (0..cuboids.len()).max_by_key(|&index| cuboids[index].bytes);
            cuboids.remove(largest.expect("there are some"));
        }
        cuboids
    }

    pub fn require_within_budget(&self, cuboids: &[Cuboid]) {
        let needed = total_bytes(cuboids) + self.dictionary_bytes();
        if needed > self.budget() {
            let (megabytes, budget) =
                (|bytes: f64| bytes / f64::from(1 << 20), self.definition.options.storage_budget);
            let enough = (needed / self.budget() * budget * 10.0).ceil() / 10.0;
            let fewer = if cuboids.len() > 1 {
                "allow fewer cuboids"
            } else {
                "use fewer measures or longer buckets"
            };
            Report::new(
                SqlState::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
                "the cube would exceed its storage budget",
            )
            .detail(format!(
                "It needs about {:.1} MB, and the budget is {:.1} MB.",
                megabytes(needed),
                megabytes(self.budget())
            ))
            .hint(format!(
                "Pass storage_budget => {enough}, or {fewer}. tally.estimate_cube shows the sizes."
            ))
            .raise();
        }
    }

    /// Those that `sort_by` names, then times, which most queries filter by, and then the others
    /// from most values to fewest.
    pub fn order(&self) -> Vec<usize> {
        let dimensions = &self.definition.dimensions;
        let mut order: Vec<usize> = (0..dimensions.len()).collect();
        order.sort_by_key(|&dimension| {
            let named = self.definition.options.sort_by.iter().position(|&it| it == dimension);
            let is_time = TimeType::of(catalog::base_type_of(dimensions[dimension])).is_some();
            (named.unwrap_or(usize::MAX), !is_time, !(self.inputs[dimension].in_segment as u64))
        });
        order
    }

    fn budget(&self) -> f64 {
        self.definition.options.storage_budget * self.source_bytes.max(MIN_SOURCE_BYTES)
    }

    fn dictionary_bytes(&self) -> f64 {
        let bytes = |(input, known): (&super::build::Input, &Input)| match input.form {
            Form::Key(fact)
                if self.definition.facts[fact].key_type(Context::current()).kind()
                    != Kind::Word =>
            {
                known.in_table * (12.0 + known.bytes)
            }
            _ => 0.0,
        };
        self.recipe.inputs.iter().zip(&self.inputs).map(bytes).sum()
    }

    /// Estimates that also count how many values of each measure the cells have.
    fn measure(&self, cuboids: &[Mask]) -> Vec<Cuboid> {
        let mut counted = vec![(0.0, vec![0.0; self.inputs.len()]); cuboids.len()];
        for sample in &self.samples {
            sample.for_each_cuboid(cuboids, self.definition.declared, |index, cells| {
                let (total, members) = &mut counted[index];
                *total += sample.weight * sample.extrapolate(cells);
                for (input, members) in members.iter_mut().enumerate() {
                    if matches!(self.recipe.inputs[input].form, Form::Key(_) | Form::Hash(_)) {
                        *members +=
                            sample.weight * sample.extrapolate(&cells.split(sample.codes(input)));
                    }
                }
            });
        }
        let cuboid = |(&dimensions, (cells, members)): (&Mask, &(f64, Vec<f64>))| Cuboid {
            dimensions,
            cells: cells.round() as u64,
            bytes: self.size(dimensions, *cells, |input| members[input]) as u64,
        };
        cuboids.iter().zip(&counted).map(cuboid).collect()
    }

    /// Follows the layout of each kind of column. `members` counts the pairs of a cell and a value.
    fn size(&self, cuboid: Mask, cells: f64, members: impl Fn(usize) -> f64) -> f64 {
        const COLUMN: f64 = 50.0;
        let width = |largest: f64| width_of(largest as u64) as f64;
        let rows_in_cell = self.rows / cells.max(1.0);
        let values = |input: usize, share: f64| {
            let Input { in_segment, bytes, .. } = self.inputs[input];
            let different = in_segment.min(share * cells / self.segments);
            cells * width(different - 1.0) + self.segments * (COLUMN + different * (bytes + 2.0))
        };
        let sets = |bytes: f64| {
            bytes
                + cells * (width(rows_in_cell) + width(2.0 * bytes / self.segments))
                + self.segments * COLUMN
        };
        let fact = |&(number, input): &(usize, Option<usize>)| match (
            self.definition.facts[number].fold,
            input,
        ) {
            (Fold::Sum, _) => cells * width(rows_in_cell * 100_000.0) + self.segments * COLUMN,
            (Fold::Extreme(_), Some(input)) => values(input, 0.5),
            (Fold::Distinct, Some(input)) => sets(self.id_bytes(input, cells, members(input))),
            (Fold::Estimate, Some(input)) => sets(
                (8.0 * (members(input) + cells))
                    .min(cells * 0.75 * self.precision.registers() as f64),
            ),
            _ => cells * width(rows_in_cell * 4.0) + self.segments * COLUMN * 0.6,
        };
        let dimensions =
            tally_core::tagging::members(self.definition.stored(cuboid)).map(|it| values(it, 1.0));
        if self.rows == 0.0 {
            0.0
        } else {
            dimensions.chain(self.recipe.facts.iter().map(fact)).sum()
        }
    }

    /// The least that lists, array containers and bitsets would take.
    fn id_bytes(&self, input: usize, cells: f64, members: f64) -> f64 {
        let Input { in_segment, in_table, .. } = self.inputs[input];
        // Keys that come up in one segment only have ids close together.
        let returning = (1.0 - in_table / (in_segment * self.segments).max(1.0)).max(0.0);
        let containers = ((in_table * returning + in_segment).min(in_table) / 65_536.0).ceil();
        let listed = members * width_of(in_table as u64).max(1) as f64;
        listed.min(2.0 * members + 8.0 * cells * containers).min(8200.0 * cells * containers)
    }

    fn members_guess(&self, input: usize, cells: f64) -> f64 {
        self.rows.min(cells * self.inputs[input].in_segment)
    }
}

impl Model for Planner<'_> {
    fn cells(&self, cuboids: &[Mask]) -> Vec<f64> {
        sample::count_cells(&self.samples, cuboids, self.definition.declared)
    }

    fn bytes(&self, cuboid: Mask, cells: f64) -> f64 {
        self.size(cuboid, cells, |input| self.members_guess(input, cells))
    }

    fn time(&self, cells: f64) -> f64 {
        // A cell takes about as long as a row, and so do this many bytes of ids.
        const BYTES_PER_ROW: f64 = 250.0;
        let is_key = |&input: &usize| matches!(self.recipe.inputs[input].form, Form::Key(_));
        let ids = (0..self.inputs.len())
            .find(is_key)
            .map_or(0.0, |input| self.id_bytes(input, cells, self.members_guess(input, cells)));
        (cells + ids / BYTES_PER_ROW) / self.rows
    }

    fn rows(&self) -> f64 {
        self.rows
    }
}

fn total_bytes(cuboids: &[Cuboid]) -> f64 {
    cuboids.iter().map(|cuboid| cuboid.bytes as f64).sum()
}
