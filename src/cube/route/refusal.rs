//! Why a query is not answered from a cube, and what would change that.

use pgrx::pg_sys::Oid;

use crate::pg::error::{Report, SqlState};
use crate::pg::names;

pub struct Refusal {
    reason: String,
    remedy: Option<String>,
}

pub type Routed<T> = Result<T, Refusal>;

impl Refusal {
    /// Both parts are whole sentences.
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    /// Fails with `reason` if `is_so`.
    pub fn when(is_so: bool, reason: &str) -> Routed<()> {
        if is_so { Err(Self::new(reason)) } else { Ok(()) }
    }

    pub fn describe(&self, table: Oid) -> String {
        let remedy = self.remedy.as_ref().map_or(String::new(), |remedy| format!(" {remedy}"));
        format!("{} is read from the table. {}{remedy}", names::show_relation(table), self.reason)
    }

    pub fn report(&self, table: Oid) -> Report {
        let message = format!("no cube can answer this query on {}", names::show_relation(table));
        let hint =
            self.remedy.as_deref().unwrap_or("SET tally.use_cubes = on lets it read the table.");
        Report::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
            .detail(&self.reason)
            .hint(hint)
    }
}
