//! Parsed and analyzed SQL: reading, building and evaluating it.

pub mod build;
pub mod evaluate;
pub mod nodes;
pub mod parser;
pub mod reads;
pub mod time_chain;
pub mod time_memo;
pub mod tokens;
pub mod tree;
