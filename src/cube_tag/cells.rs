//! Numbers the cells, and writes each as a row of the result.
//!
//! The order is by `grouping_id`, then by each dimension, with NULL last and text by its bytes.
//! It follows the types' equality, so it does not matter which of two equal values a plan shows.
//! Cells tie only when a grouping set is repeated, and then they are the same.

use tally_core::Append;

use crate::pg::column::ColumnType;
use crate::pg::jsonb::{self, Field};
use crate::pg::plain::{Plain, PlainType};
use crate::pg::row::Row;
use crate::pg::rows::Table;
use crate::pg::sort::KeyedSorter;
use crate::pg::value::Value;
use crate::pg::varlena::Varlena;

// The columns of the request's query.
const GROUPING_ID: usize = 0;
const COUNT: usize = 1;
pub const FIRST_DIMENSION: usize = 2;

pub struct Cells {
    fields: Vec<Field>,
    /// The leading dimensions that go into one string of bytes, which sorts far faster than columns.
    packed: Vec<PlainType>,
    sorter: KeyedSorter,
}

impl Cells {
    pub fn new(keys: &[String], columns: &[ColumnType]) -> Self {
        let dimensions = &columns[FIRST_DIMENSION..];
        assert_eq!(keys.len(), dimensions.len());
        let fields = keys.iter().zip(dimensions).map(|(key, &of)| Field::new(key, of)).collect();
        let packed: Vec<_> = dimensions.iter().map_while(|&of| PlainType::of(of)).collect();

        let mut columns = columns.to_vec();
        for column in &mut columns {
            if PlainType::of(*column).is_some() {
                column.collation = pgrx::pg_sys::C_COLLATION_OID;
            }
        }
        let sorter = KeyedSorter::new(&columns, FIRST_DIMENSION + packed.len()..columns.len());
        Self { fields, packed, sorter }
    }

    pub fn add(&mut self, row: Row) {
        let mut key = Varlena::with_capacity(120);
        let bytes = &mut key.0;
        let id = (not_null(row, GROUPING_ID).integer() as u32).to_be_bytes();
        bytes.append_slice(&id[id.len() - self.fields.len().div_ceil(8)..]);
        for index in grouped_by(row, self.fields.len()) {
            let Some(of) = self.packed.get(index) else { break };
            match row.get(FIRST_DIMENSION + index).map(|value| of.read(value)) {
                None => bytes.push(2),
                Some(Plain::Boolean(truth)) => bytes.push(truth.into()),
                Some(Plain::Integer(number) | Plain::Moment(number)) => {
                    bytes.push(0);
                    bytes.append_slice(&(number ^ i64::MIN).to_be_bytes());
                }
                // Text holds no zero byte, so a prefix sorts first.
                Some(Plain::Text(text)) => {
                    bytes.push(0);
                    bytes.append_slice(text);
                    bytes.push(0);
                }
            }
        }
        self.sorter.push(key, row);
    }

    pub fn number_into(self, result: &mut Table) {
        let mut cube_id = 0;
        self.sorter.drain(|row| {
            cube_id += 1;
            let dims = jsonb::object(
                grouped_by(row, self.fields.len())
                    .map(|index| (&self.fields[index], row.get(FIRST_DIMENSION + index))),
            );
            result.push([cube_id.into(), not_null(row, GROUPING_ID), dims, not_null(row, COUNT)]);
        });
    }
}

fn not_null(row: Row, column: usize) -> Value {
    row.get(column).expect("GROUPING and count are never NULL")
}

/// The dimensions that this cell is grouped by. The first has the highest bit in `GROUPING()`.
fn grouped_by(row: Row, dimensions: usize) -> impl Iterator<Item = usize> {
    let totalled = not_null(row, GROUPING_ID).integer();
    (0..dimensions).filter(move |index| totalled >> (dimensions - 1 - index) & 1 == 0)
}
