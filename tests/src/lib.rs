//! Tests that need several connections, servers or client programs: one module a topic, in one
//! binary. `make integration` starts the server that they share and runs them.
#![cfg(test)]

pub mod support;

mod alias;
mod bitmap;
mod citus;
mod clients;
mod cube;
mod dictionary;
mod docs;
mod every_feature;
mod exhaustion;
mod inventory;
mod publish;
mod recovery;
mod remote;
mod scripts;
mod sketch;
mod strangers;
mod tagging;
mod versions;
