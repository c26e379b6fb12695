//! Reads the values and time zones that users type, so that a day never passes for another.

use tally_core::periods::{self, KeyKind};

use super::layout::Layout;
use crate::pg::error::{Report, SqlState};
use crate::pg::partitions;
use crate::pg::value::Value;

const MIDNIGHT: &str = " 00:00:00";

impl Layout {
    /// A key in the partition that a user means by `typed`.
    pub fn typed_key(&self, typed: &str) -> Value<'static> {
        let key = self.typed_start(typed);
        if !self.is_date_among_instants(typed) {
            return key;
        }
        // Days that were cut in another time zone have this midnight in the day before.
        let nearest = self.partitions.find(Some(key)).or_else(|| self.partitions.bounded().pop());
        match nearest.and_then(partitions::bound_of) {
            Some(bound) if self.range(&bound).is_part_of_a_day(self.kind) => key,
            _ => self.read(&self.show(key).replace(MIDNIGHT, " 12:00:00")),
        }
    }

    /// The key at which `typed` begins. A date is understood in any format if the table keeps dates
    /// as text or integers, unless it has a partition for the very value.
    pub fn typed_start(&self, typed: &str) -> Value<'static> {
        if self.is_date_among_instants(typed) {
            return self.read(typed);
        }
        if !matches!(self.kind, KeyKind::Text | KeyKind::Integer(_))
            || self.names_a_partition(typed)
        {
            return self.cast(typed);
        }
        if let Some(key) = self.respelled(typed) {
            return key;
        }
        if self.partitions.is_list()
            && periods::is_timestamp(typed)
            && let Some(sample) = self.newest_key()
        {
            let table = self.partitions.table().name();
            let message = format!("value \"{typed}\" is more precise than the keys of \"{table}\"");
            Report::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
                .hint(format!("Cast it to date, or spell it like '{sample}'."))
                .raise();
        }
        self.cast(typed)
    }

    /// `text` in the format of the table's keys, if it is a time that they can spell.
    pub fn respelled(&self, text: &str) -> Option<Value<'static>> {
        Some(self.cast(&periods::respell(self.kind, text, &self.newest_key()?)?))
    }

    /// Whether `typed` is a date without a time of day, for ranges of `timestamptz`.
    fn is_date_among_instants(&self, typed: &str) -> bool {
        self.kind == KeyKind::TimestampWithZone
            && !self.partitions.is_list()
            && !typed.contains(':')
            && self.show(self.read(typed)).contains(MIDNIGHT)
    }

    fn names_a_partition(&self, typed: &str) -> bool {
        let is_plain_text = self.kind == KeyKind::Text && self.partitions.key_type().modifier == -1;
        is_plain_text
            && self.partitions.is_list()
            && self.partitions.find(Some(self.cast(typed))).is_some()
    }
}
