//! The benchmark's rows that no peer has: the cost of the sandbox, and the server under load.
//! Each prints rows of a Markdown table.
//!
//! usage: figures sandbox|server FOLDER SCALE
//!
//! `figures timed` instead runs the benchmark's pipelines through the Rust API.
#![allow(clippy::unwrap_used, reason = "a benchmark that fails must panic")]

mod sandbox;
mod server;
mod timed;

use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};

const HOSTILE: &[u8] = include_bytes!("../../tests/fixtures/hostile.wasm");

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    if arguments[1] == "timed" {
        return timed::answer_requests();
    }
    let (folder, scale) = (Path::new(&arguments[2]), arguments[3].parse::<f64>().unwrap());
    std::fs::write(folder.join("hostile.wasm"), HOSTILE).unwrap();
    let scaled = |count: usize| ((count as f64 * scale) as usize).max(1);
    match arguments[1].as_str() {
        "sandbox" => sandbox::measure(folder, scaled),
        "server" => server::measure(folder, scaled),
        other => panic!("no mode is called {other}"),
    }
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort_unstable();
    times[(times.len() - 1) * percent / 100]
}
