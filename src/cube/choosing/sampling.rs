//! What is learnt of a source's rows before any cuboid is built.

use tally_core::cube::sample::{self, Sample};
use tally_core::sketch::{Precision, Sketch, hash_bytes, hash_word};
use tally_core::tagging::Key;

use crate::cube::build::{Form, Recipe, RowSpool, Spooled};
use crate::pg::memory::Context;

/// Estimates, as the rows go by, how many different values each input has and how long they are.
pub struct Census(pub(super) Vec<(Option<Sketch<Context>>, u64, u64)>);

impl Census {
    pub fn new(recipe: &Recipe) -> Self {
        let precision = Precision::new(12).expect("it is in range");
        let sketch =
            |form| matches!(form, Form::Key(_)).then(|| Sketch::new(precision, Context::current()));
        Self(recipe.inputs.iter().map(|input| (sketch(input.form), 0, 0)).collect())
    }

    /// What all the values of each input take.
    pub fn bytes(&self) -> Vec<u64> {
        self.0.iter().map(|input| input.2).collect()
    }

    #[inline(always)]
    pub fn note(&mut self, input: usize, key: Key) {
        let (sketch, values, bytes) = &mut self.0[input];
        if !key.is_null() {
            key.with_bytes(|key| {
                (*values, *bytes) = (*values + 1, *bytes + key.len() as u64);
                if let Some(sketch) = sketch {
                    sketch.insert(hash_bytes(key));
                }
            });
        }
    }
}

/// Samples of about `limit` rows in all. A segment is as likely to be drawn as it is large.
pub fn draw(
    spool: &mut RowSpool,
    segments: &[Spooled],
    inputs: usize,
    limit: usize,
) -> Vec<Sample<Context>> {
    let rows: u64 = segments.iter().map(|segment| segment.pile.rows).sum();
    let draws = (limit as u64 * segments.len() as u64 / rows.max(1)).clamp(2, 32);
    let mut samples = Vec::new();
    let mut before = 0;
    for segment in segments {
        // How many of the evenly spaced points fall on its rows.
        let points_below = |row: u64| (2 * row * draws + rows) / (2 * rows);
        let points = points_below(before + segment.pile.rows) - points_below(before);
        before += segment.pile.rows;
        let (weight, share) = match segments.len() as u64 <= draws {
            true => (1.0, (limit as u64 * segment.pile.rows / rows).max(1000)),
            false => (
                (points * rows) as f64 / (draws * segment.pile.rows) as f64,
                limit as u64 * points / draws,
            ),
        };
        if weight > 0.0 {
            samples.push(sample_of(spool, segment, inputs, share, weight));
        }
    }
    samples
}

fn sample_of(
    spool: &mut RowSpool,
    segment: &Spooled,
    inputs: usize,
    limit: u64,
    weight: f64,
) -> Sample<Context> {
    let host = Context::current();
    let mut columns: Vec<_> = (0..inputs).map(|_| tally_core::Vec::new_in(host)).collect();
    let (mut rows, mut taken) = (spool.rows_of(&segment.pile), 0);
    for row in 0..segment.pile.rows {
        let is_taken = hash_word(row) % segment.pile.rows < limit;
        taken += usize::from(is_taken);
        rows.next(|input, key| {
            if is_taken {
                // Only which values are the same matters, so none need be kept.
                columns[input].push(key.hash() as u32);
            }
        });
    }
    let columns = columns.into_iter().map(sample::into_codes).collect();
    Sample { columns, rows: taken, segment_rows: segment.pile.rows, weight, host }
}
