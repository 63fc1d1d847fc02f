//! Tests of the whole product, through the real components. One binary, so that it links once.
#![allow(clippy::unwrap_used, reason = "a failure must panic")]

mod commands;
mod distcp;
mod docs;
mod embedding;
mod expressions;
mod file_ops;
mod grant_model;
mod grants;
mod handles;
mod isolation;
mod limits;
mod names;
mod pipelines;
mod properties;
mod rolling;
mod safe_defaults;
mod sandbox;
mod server;
mod server_handles;
#[cfg(feature = "server-tests")]
mod servers;
mod support;
mod writer;
mod zip_reader;
mod zip_writer;
