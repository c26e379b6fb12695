//! Between PostgreSQL's `numeric` and scaled integers, which add up many times faster.
//!
//! The bytes are those after the length word, in the layout of the server's numeric.c. pg_upgrade
//! keeps that from changing.

use serde::{Deserialize, Serialize};

/// Decimal digits in one of a `numeric`'s.
const GROUP: u32 = 4;
const BASE: u64 = 10_000;
/// The largest scale that is worth trying in 64 bits.
const SCALE_MAX: u32 = 18;
/// The header, and the groups of a 64-bit number whose last one is filled up with zeros.
pub const MAX_BYTES: usize = 2 + 2 * 6;

/// `units / 10^scale`, shown with `scale` digits after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decimal {
    pub units: i64,
    pub scale: u32,
}

/// Those of ten that fit in 63 bits.
const POWERS: [i64; SCALE_MAX as usize + 1] = {
    let (mut powers, mut exponent) = ([1; _], 1);
    while exponent < powers.len() {
        powers[exponent] = 10 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

impl Decimal {
    #[inline]
    pub fn whole(units: i64) -> Self {
        Self { units, scale: 0 }
    }

    /// `None` for a value that is too large, too fine or not a number.
    #[inline(always)]
    pub fn from_numeric(stored: &[u8]) -> Option<Self> {
        let (header, groups) = stored.as_chunks::<2>().0.split_first()?;
        let header = u16::from_ne_bytes(*header);
        // Every value in range has the short form.
        let scale = u32::from(header >> 7 & 0x3F);
        if header >> 14 != 0b10 || scale > SCALE_MAX {
            return None;
        }
        let Some((&last, groups)) = groups.split_last() else {
            return Some(Self { units: 0, scale });
        };
        let head = groups.iter().try_fold(0u64, |number, &group| {
            number.checked_mul(BASE)?.checked_add(u16::from_ne_bytes(group).into())
        })?;
        let (last, weight) =
            (u64::from(u16::from_ne_bytes(last)), i32::from((header << 9) as i16 >> 9));
        // The last group may end in zeros that are past the scale, and zeros after it are left out.
        let shift = (weight - groups.len() as i32) * GROUP as i32 + scale as i32;
        let join = |power: u64| head.checked_mul(BASE / power)?.checked_add(last / power);
        let magnitude = match shift {
            -3 => join(1000),
            -2 => join(100),
            -1 => join(10),
            _ => join(1)?.checked_mul(*POWERS.get(shift as usize)? as u64),
        }?;
        let units = match header & 0x2000 {
            0 => i64::try_from(magnitude).ok(),
            _ => 0i64.checked_sub_unsigned(magnitude),
        }?;
        Some(Self { units, scale })
    }

    /// The units at a scale that is no lower.
    #[inline]
    pub fn units_at(self, scale: u32) -> Option<i64> {
        self.units.checked_mul(POWERS[(scale - self.scale) as usize])
    }

    /// Here and below, the result has the scale that the server gives it, or is `None`.
    #[inline]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let scale = self.scale.max(other.scale);
        Some(Self { units: self.units_at(scale)?.checked_add(other.units_at(scale)?)?, scale })
    }

    #[inline]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(Self { units: other.units.checked_neg()?, ..other })
    }

    #[inline]
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        let scale = Some(self.scale + other.scale).filter(|&scale| scale <= SCALE_MAX)?;
        Some(Self { units: self.units.checked_mul(other.units)?, scale })
    }

    /// The same number with fewer of the zeros at its end.
    #[inline]
    pub fn shortened_to(self, scale: u32) -> Self {
        if scale == self.scale {
            return self;
        }
        Self { units: self.units / 10i64.pow(self.scale - scale), scale }
    }

    /// Writes the value as a `numeric`, and returns how many bytes that took.
    #[inline]
    pub fn write_numeric(self, out: &mut [u8; MAX_BYTES]) -> usize {
        let fraction_groups = self.scale.div_ceil(GROUP);
        // The last group holds `filled` of the number's digits, and then zeros.
        let filled = self.scale + GROUP - fraction_groups * GROUP;
        let (split, padding) = (10u64.pow(filled), 10u64.pow(GROUP - filled));
        let magnitude = self.units.unsigned_abs();
        let (mut groups, mut count, mut rest) = ([0u16; 6], 1, magnitude / split);
        groups[0] = (magnitude % split * padding) as u16;
        while rest > 0 {
            (groups[count], rest) = ((rest % BASE) as u16, rest / BASE);
            count += 1;
        }
        let zeros = groups[..count].iter().take_while(|&&group| group == 0).count();
        let weight = if magnitude == 0 { 0 } else { count as i32 - 1 - fraction_groups as i32 };
        let sign = u16::from(self.units < 0) << 13;
        let header = 0x8000 | sign | (self.scale as u16) << 7 | weight as u16 & 0x7F;
        let words = std::iter::once(header).chain(groups[zeros..count].iter().rev().copied());
        for (room, word) in out.as_chunks_mut().0.iter_mut().zip(words) {
            *room = word.to_ne_bytes();
        }
        2 * (1 + count - zeros)
    }
}
