//! Works out from the catalogs how a type's values are built, down to parts that we can compare.

use pgrx::pg_sys::{self, Oid};
use tally_core::{Box, Vec};

use super::Reach;
use super::labels::Labels;
use super::range::Bounds;
use super::scalar::Word;
use crate::pg::layout::Layout;
use crate::pg::memory::Context;
use crate::pg::{text, version};

/// `anyenum = anyenum`, which the server's headers do not name.
const ENUM_EQ_OP: u32 = 3516;
/// The same for `anyrange` and `anymultirange`.
const RANGE_EQ_OP: u32 = 3882;
const MULTIRANGE_EQ_OP: u32 = 2860;

pub enum Shape {
    Word(Word),
    /// An enum, by the OID of its value.
    Enum,
    /// An enum, by its label.
    Label(Box<Labels, Context>),
    /// Text of any kind, converted from the database's encoding.
    Utf8(Box<Shape, Context>),
    /// `text` and `varchar` under a deterministic collation.
    Text,
    /// `char(n)`, likewise.
    Padded,
    /// `name`, likewise.
    Name,
    /// Variable-length values that are compared byte by byte.
    Varlena,
    /// The same, of a fixed length.
    Fixed(usize),
    /// Compared byte by byte too, but in the byte order of the machine.
    Native(Layout),
    Numeric,
    Interval,
    /// `jsonb`, which we hash but do not compare.
    Json,
    /// A range or a multirange, likewise.
    Range(Box<Bounds, Context>),
    Array(Box<Elements, Context>),
    Row(Box<Fields, Context>),
    /// `record`, where each value names its own row type. Holds those seen so far.
    Record(Vec<Fields, Context>, Reach),
    /// Known only through its own hash function.
    Foreign(Box<HashFunction, Context>),
    /// A field of a `record` that has no key, which shows only once the query runs.
    Refused {
        type_oid: Oid,
        collation: Oid,
        reach: Reach,
    },
}

pub struct Elements {
    pub shape: Shape,
    pub layout: Layout,
    pub alignment: std::ffi::c_char,
}

pub struct Fields {
    pub row_type: (Oid, i32),
    pub descriptor: pg_sys::TupleDesc,
    /// `None` for a dropped column.
    pub shapes: Vec<Option<Shape>, Context>,
    /// Room to take one row apart.
    pub values: Vec<pg_sys::Datum, Context>,
    pub nulls: Vec<bool, Context>,
}

pub struct HashFunction {
    pub function: pg_sys::FmgrInfo,
    pub collation: Oid,
    /// Whether it takes a seed and gives 64 bits.
    pub is_extended: bool,
    /// Whether a value must lose its trailing spaces first.
    pub trims: bool,
}

impl Shape {
    pub fn resolve(type_oid: Oid, collation: Oid, reach: Reach, context: Context) -> Option<Self> {
        let shape = Self::of_type(type_oid, collation, reach, context)?;
        match shape {
            _ if reach != Reach::Stored => Some(shape),
            Self::Native(_) | Self::Json | Self::Range(_) | Self::Foreign(_) => None,
            Self::Text | Self::Padded | Self::Name | Self::Label(_) if needs_conversion() => {
                Some(Self::Utf8(Box::new_in(shape, context)))
            }
            _ => Some(shape),
        }
    }

    fn of_type(type_oid: Oid, collation: Oid, reach: Reach, context: Context) -> Option<Self> {
        use pg_sys::*;
        let integer = |bytes| Self::Word(Word::integer(bytes));
        Some(match type_oid {
            BOOLOID | CHAROID => integer(1),
            INT2OID => integer(2),
            INT4OID | DATEOID | OIDOID => integer(4),
            INT8OID | TIMEOID | TIMESTAMPOID | TIMESTAMPTZOID | MONEYOID | PG_LSNOID => integer(8),
            FLOAT4OID => Self::Word(Word::Float4),
            FLOAT8OID => Self::Word(Word::Float8),
            NUMERICOID => Self::Numeric,
            INTERVALOID => Self::Interval,
            JSONBOID => Self::Json,
            BYTEAOID | INETOID | CIDROID => Self::Varlena,
            UUIDOID => Self::Fixed(16),
            MACADDROID => Self::Fixed(6),
            MACADDR8OID => Self::Fixed(8),
            TIMETZOID | TIDOID | XID8OID | BITOID | VARBITOID => Self::Native(Layout::of(type_oid)),
            TEXTOID | VARCHAROID if is_deterministic(collation)? => Self::Text,
            BPCHAROID if is_deterministic(collation)? => Self::Padded,
            // The hash function of `name` ignores the collation, though its `=` does not.
            NAMEOID => is_deterministic(collation)?.then_some(Self::Name)?,
            RECORDOID => Self::Record(Vec::new_in(context), reach),
            _ => return Self::look_up(type_oid, collation, reach, context),
        })
    }

    fn look_up(type_oid: Oid, collation: Oid, reach: Reach, context: Context) -> Option<Self> {
        // SAFETY: the look-ups raise an error for a type that does not exist, and a type cache
        // entry is never freed.
        unsafe {
            pg_sys::check_stack_depth();
            let base = pg_sys::getBaseType(type_oid);
            if base != type_oid {
                return Self::of_type(base, collation, reach, context);
            }
            let wanted = pg_sys::TYPECACHE_EQ_OPR
                | pg_sys::TYPECACHE_HASH_PROC
                | pg_sys::TYPECACHE_HASH_EXTENDED_PROC;
            let entry = *pg_sys::lookup_type_cache(type_oid, wanted as i32);
            // The operator decides, since an enum, array or row type can be given its own.
            match entry.eq_opr.to_u32() {
                0 => None,
                ENUM_EQ_OP if reach == Reach::Query => Some(Self::Enum),
                ENUM_EQ_OP => Some(Self::Label(Box::new_in(Labels::new(context), context))),
                pg_sys::ARRAY_EQ_OP => {
                    let element = *pg_sys::lookup_type_cache(entry.typelem, 0);
                    let elements = Elements {
                        shape: Self::resolve(entry.typelem, collation, reach, context)?,
                        layout: Layout { length: element.typlen, by_value: element.typbyval },
                        alignment: element.typalign,
                    };
                    Some(Self::Array(Box::new_in(elements, context)))
                }
                pg_sys::RECORD_EQ_OP => {
                    let fields = Fields::resolve((type_oid, -1), reach, context);
                    let has_key = |shape: &Self| !matches!(shape, Self::Refused { .. });
                    let has_keys = fields.shapes.iter().flatten().all(has_key);
                    has_keys.then(|| Self::Row(Box::new_in(fields, context)))
                }
                RANGE_EQ_OP | MULTIRANGE_EQ_OP if entry.hash_proc != Oid::INVALID => {
                    let bounds = Bounds::resolve(type_oid, reach, context)?;
                    Some(Self::Range(Box::new_in(bounds, context)))
                }
                _ if entry.typcollation != Oid::INVALID && collation == Oid::INVALID => None,
                _ => {
                    let is_extended = entry.hash_extended_proc != Oid::INVALID;
                    let oid = if is_extended { entry.hash_extended_proc } else { entry.hash_proc };
                    (oid != Oid::INVALID).then(|| {
                        let mut function = pg_sys::FmgrInfo::default();
                        pg_sys::fmgr_info_cxt(oid, &mut function, context.as_raw());
                        // Under a nondeterministic collation, the extended hash of `char(n)` counts
                        // the padding that its `=` ignores.
                        let trims = type_oid == pg_sys::BPCHAROID;
                        let hash = HashFunction { function, collation, is_extended, trims };
                        Self::Foreign(Box::new_in(hash, context))
                    })
                }
            }
        }
    }

    /// Whether values are equal exactly when their encodings are.
    pub fn is_canonical(&self) -> bool {
        match self {
            Self::Array(elements) => elements.shape.is_canonical(),
            Self::Row(fields) => fields.shapes.iter().flatten().all(Self::is_canonical),
            Self::Json
            | Self::Range(_)
            | Self::Record(..)
            | Self::Foreign(_)
            | Self::Refused { .. } => false,
            _ => true,
        }
    }
}

impl Fields {
    pub fn resolve(row_type: (Oid, i32), reach: Reach, context: Context) -> Self {
        // SAFETY: the function raises an error unless this is a row type, and the copy is ours.
        let (descriptor, count) = unsafe {
            let copy = context.run(|| pg_sys::lookup_rowtype_tupdesc_copy(row_type.0, row_type.1));
            (copy, (*copy).natts as usize)
        };
        let mut shapes = Vec::with_capacity_in(count, context);
        shapes.extend((0..count).map(|index| {
            // SAFETY: the copy lasts as long as the context.
            let field = unsafe { version::attribute(descriptor, index) };
            (!field.attisdropped).then(|| {
                let (type_oid, collation) = (field.atttypid, field.attcollation);
                Shape::resolve(type_oid, collation, reach, context).unwrap_or(Shape::Refused {
                    type_oid,
                    collation,
                    reach,
                })
            })
        }));
        let (mut values, mut nulls) = (Vec::new_in(context), Vec::new_in(context));
        values.resize(count, pg_sys::Datum::null());
        nulls.resize(count, true);
        Self { row_type, descriptor, shapes, values, nulls }
    }
}

/// Whether the database's text is not UTF-8, but can be made so.
fn needs_conversion() -> bool {
    // SAFETY: the function only reads a variable.
    let encoding = unsafe { pg_sys::GetDatabaseEncoding() } as u32;
    encoding != pg_sys::pg_enc::PG_UTF8 && text::converts_to_unicode()
}

/// `None` if the query left the collation undetermined.
pub fn is_deterministic(collation: Oid) -> Option<bool> {
    // SAFETY: the function looks a collation up, and raises an error if there is none.
    (collation != Oid::INVALID).then(|| unsafe {
        collation == pg_sys::DEFAULT_COLLATION_OID
            || pg_sys::get_collation_isdeterministic(collation)
    })
}
