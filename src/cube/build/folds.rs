//! Folds the values of a chunk's rows into counts, sums and extremes for each cell.

use pgrx::pg_sys::{self, Datum, Oid};
use tally_core::cube::cells::Cells;
use tally_core::cube::{NO_ID, packed};
use tally_core::decimal::Decimal;
use tally_core::{Append, Vec};

use super::chunk::{Coded, Rows};
use crate::cube::storage::{Decimals, Encoding, Values};
use crate::pg::evaluate::{Function, Order};
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::scratch::Scratch;
use crate::pg::{build, catalog};

type Array<T> = Vec<T, Context>;
/// For each different value, its units at a common scale and its own scale.
type Units = Array<Option<(i64, u32)>>;

/// What one fact needs of each row, worked out once for all cuboids.
pub enum Folding<'chunk> {
    /// Each row counts once.
    Rows,
    Presence(Array<bool>),
    Totals(Array<u64>),
    /// The units of each row at one scale, and its own scale plus one. NULL is zero and zero.
    Decimals {
        scale: u32,
        units: Array<i64>,
        scales: Array<u8>,
    },
    /// Any other sum, by the type's own addition.
    Sums {
        of: Oid,
        rows: &'chunk Coded,
        values: Array<Option<Datum>>,
    },
    /// The place of each row's value in the wanted order, and the code for each place.
    Ranks {
        rows: &'chunk Coded,
        ranks: Array<u32>,
        codes: Array<u32>,
    },
}

impl<'chunk> Folding<'chunk> {
    pub fn count(rows: &Rows, context: Context) -> Self {
        let mut present = Vec::new_in(context);
        match rows {
            Rows::Coded(coded) => {
                let values = coded.map(|_| ());
                present = coded.expand(|code| values[code].is_some());
            }
            Rows::Keys(keys) => {
                present.extend((0..keys.count()).map(|row| keys.get(row).is_some()))
            }
            Rows::Ids(ids) => present.extend(ids.iter().map(|&id| id != NO_ID)),
        }
        if present.contains(&false) { Self::Presence(present) } else { Self::Rows }
    }

    pub fn totals(rows: &Rows, context: Context) -> Self {
        let mut totals = Vec::new_in(context);
        totals.extend(rows.keys().words().flatten());
        Self::Totals(totals)
    }

    pub fn sum(rows: &'chunk Coded, of: Oid) -> Self {
        let is_small = |units: &Units| {
            let size =
                |&code: &u32| units[code as usize].map_or(0, |it| u128::from(it.0.unsigned_abs()));
            rows.of_row.iter().map(size).sum::<u128>() <= i64::MAX as u128
        };
        if let Some((scale, units)) = decimals(rows, of).filter(|it| is_small(&it.1)) {
            return Self::Decimals {
                scale,
                units: rows.expand(|code| units[code].map_or(0, |it| it.0)),
                scales: rows.expand(|code| units[code].map_or(0, |it| it.1 as u8 + 1)),
            };
        }
        let mut values = datums(rows, of);
        if [pg_sys::INT2OID, pg_sys::INT4OID, pg_sys::INT8OID].contains(&of) {
            // SAFETY: the function only allocates.
            let widen =
                |value: Datum| unsafe { pg_sys::int64_to_numeric(value.value() as i64) }.into();
            values.iter_mut().for_each(|value| *value = value.map(widen));
            return Self::Sums { of: pg_sys::NUMERICOID, rows, values };
        }
        Self::Sums { of, rows, values }
    }

    pub fn extreme(rows: &'chunk Coded, of: Oid, (operator, collation): (Oid, Oid)) -> Self {
        let mut codes = Vec::new_in(*rows.of_row.allocator());
        codes.extend(0..rows.values.len() as u32);
        match decimals(rows, of).filter(|_| catalog::is_built_in(operator)) {
            Some((_, units)) => {
                let flip = if catalog::operator_name(operator) == ">" { !0 } else { 0 };
                codes.sort_unstable_by_key(|&code| {
                    units[code as usize].map_or((true, 0), |it| (false, it.0 ^ flip))
                });
            }
            None => {
                let (values, mut order) = (datums(rows, of), Order::new(operator, collation));
                // SAFETY: the values are of the operator's type.
                codes.sort_unstable_by(|&a, &b| unsafe {
                    order.compare(values[a as usize], values[b as usize])
                });
            }
        }
        let mut rank_of_code = codes.clone();
        (0..).zip(&codes).for_each(|(rank, &code)| rank_of_code[code as usize] = rank);
        Self::Ranks { rows, ranks: rows.expand(|code| rank_of_code[code]), codes }
    }

    /// Appends the column. `sizes` are the rows in each cell.
    pub fn write(&self, cells: &Cells<Context>, sizes: &[u32], out: &mut Array<u8>) -> Encoding {
        match self {
            Self::Rows => packed::write(sizes, out),
            Self::Presence(present) => {
                packed::write(&cells.fold(present, 0, |count, &it| count + u32::from(it)), out);
            }
            Self::Totals(totals) => packed::write(&cells.fold(totals, 0, |sum, &it| sum + it), out),
            &Self::Decimals { scale, ref units, ref scales } => {
                let sums =
                    cells.fold(units, Decimals::ZERO, |sum, &it| sum.wrapping_add_signed(it));
                Decimals::write(&sums, &cells.fold(scales, 0, |most, &it| it.max(most)), out);
                return Encoding::Decimals { scale };
            }
            Self::Sums { of, rows, values } => {
                write_sums(*of, cells, |row| values[rows.of_row[row as usize] as usize], out);
                return Encoding::Values;
            }
            Self::Ranks { rows, ranks, codes } => {
                let mut firsts = cells.fold(ranks, u32::MAX, |first, &it| it.min(first));
                Values::write(
                    &mut firsts,
                    codes.len(),
                    |rank, out| append_value(rows, codes[rank as usize], out),
                    out,
                );
                return Encoding::Values;
            }
        }
        Encoding::Numbers
    }
}

/// Adds the bytes of a value to `out`, and tells whether it has any.
pub fn append_value(rows: &Coded, code: u32, out: &mut Array<u8>) -> bool {
    let value = rows.values.get(code);
    if !value.is_null() {
        value.with_bytes(|bytes| out.append_slice(bytes));
    }
    !value.is_null()
}

fn datums(rows: &Coded, of: Oid) -> Array<Option<Datum>> {
    let layout = Layout::of(of);
    rows.map(|bytes| layout.copy_of_bytes(bytes, Context::current()))
}

/// If all values are numbers that fit: the scale that suits them all, and their units.
fn decimals(rows: &Coded, of: Oid) -> Option<(u32, Units)> {
    let (layout, context) = (Layout::of(of), *rows.of_row.allocator());
    let read = match of {
        pg_sys::NUMERICOID => rows.map(Decimal::from_numeric),
        pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => rows.map(|bytes| {
            Some(Decimal { units: layout.copy_of_bytes(bytes, context).value() as i64, scale: 0 })
        }),
        _ => return None,
    };
    let scale =
        read.iter().flatten().try_fold(0, |most, value| Some(value.as_ref()?.scale.max(most)))?;
    let mut units = Vec::with_capacity_in(read.len(), context);
    for value in &read {
        units.push(match value.flatten() {
            Some(value) => Some((value.units_at(scale)?, value.scale)),
            None => None,
        });
    }
    Some((scale, units))
}

fn write_sums(
    of: Oid,
    cells: &Cells<Context>,
    value_of: impl Fn(u32) -> Option<Datum>,
    out: &mut Array<u8>,
) {
    let zero = build::null(of, Oid::INVALID);
    let mut add = Function::new(build::operator(zero, c"+", zero).functions()[0]);
    let (layout, groups) = (Layout::of(of), cells.groups());
    let mut codes = Vec::new_in(cells.host());
    codes.extend(0..cells.count as u32);
    Scratch::with(|scratch| {
        let append_sum = |cell: u32, out: &mut Array<u8>| {
            let start = out.len();
            let mut has_sum = false;
            // Each addition allocates, so the sum so far moves to `out` now and then.
            for rows in groups.rows_of(cell as usize).chunks(256) {
                crate::pg::boundary::check_cancel();
                // SAFETY: the values and their sums are of the type that the function adds.
                scratch.run(|| unsafe {
                    let so_far =
                        has_sum.then(|| layout.copy_of_bytes(&out[start..], Context::current()));
                    let values =
                        so_far.into_iter().chain(rows.iter().filter_map(|&row| value_of(row)));
                    if let Some(sum) =
                        values.reduce(|sum, value| add.call(Oid::INVALID, &[sum, value]))
                    {
                        out.truncate(start);
                        layout.image(sum).with_bytes(|bytes| out.append_slice(bytes));
                        has_sum = true;
                    }
                });
            }
            has_sum
        };
        Values::write(&mut codes, cells.count, append_sum, out);
    });
}
