//! Between PostgreSQL's `numeric` and scaled integers, which add up many times faster.
//!
//! The bytes are those after the length word, in the layout of the server's numeric.c. pg_upgrade
//! keeps that from changing.

/// Decimal digits in one of a `numeric`'s.
const GROUP: u32 = 4;
const BASE: u64 = 10_000;
/// The largest scale that is worth trying in 64 bits.
const SCALE_MAX: u32 = 18;
/// The header, and the groups of a 64-bit number whose last one is filled up with zeros.
pub const MAX_BYTES: usize = 2 + 2 * 6;

/// `units / 10^scale`, shown with `scale` digits after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub units: i64,
    pub scale: u32,
}

impl Decimal {
    /// `None` for a value that is too large, too fine or not a number.
    pub fn from_numeric(stored: &[u8]) -> Option<Self> {
        let (header, groups) = stored.as_chunks::<2>().0.split_first()?;
        let header = u16::from_ne_bytes(*header);
        // Every value in range has the short form.
        let scale = u32::from(header >> 7 & 0x3F);
        if header >> 14 != 0b10 || scale > SCALE_MAX {
            return None;
        }
        let digits = groups.iter().try_fold(0i128, |number, &group| {
            number.checked_mul(BASE.into())?.checked_add(u16::from_ne_bytes(group).into())
        })?;
        let weight = i32::from((header << 9) as i16 >> 9);
        let shift = (weight + 1 - groups.len() as i32) * GROUP as i32 + scale as i32;
        let power = 10i128.checked_pow(shift.unsigned_abs())?;
        let units = if shift < 0 { digits / power } else { digits.checked_mul(power)? };
        let units = i64::try_from(if header & 0x2000 == 0 { units } else { -units }).ok()?;
        Some(Self { units, scale })
    }

    /// The units at a scale that is no lower.
    pub fn units_at(self, scale: u32) -> Option<i64> {
        self.units.checked_mul(10i64.pow(scale - self.scale))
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
