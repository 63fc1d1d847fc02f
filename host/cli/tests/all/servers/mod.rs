//! Tests against real servers and tools, which `./dev test` provides. If one is missing they fail.

mod archivers;
mod azure;
mod bucket_replies;
mod buckets;
mod chaos;
mod conformance;
mod destinations;
mod differential;
mod faults;
mod file_servers;
mod hdfs;
mod manual;
mod many;
mod mishaps;
mod proxy;
mod secure;
mod serving;
mod stores;
mod swaps;
mod transfers;
mod web;
mod webhdfs;

use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Desk, Run};

static SERVERS: LazyLock<Value> = LazyLock::new(|| {
    let path = std::env::var("HOWDAH_TEST_SERVERS")
        .expect("run these tests through ./dev test or ./dev cargo");
    serde_json::from_slice(&std::fs::read(path).expect("start the servers with ./dev servers"))
        .unwrap()
});

/// A fact about a server, by JSON pointer.
fn fact(pointer: &str) -> &'static str {
    SERVERS
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_else(|| panic!("no server has {pointer}"))
}

/// A name that no other test, and no earlier run, has used.
fn unique_name(desk: &Desk) -> String {
    format!(
        "t{}",
        desk.path("").file_name().unwrap().to_str().unwrap().trim_start_matches('.').to_lowercase()
    )
}

fn hadoop_xml(properties: &[(&str, &str)]) -> String {
    let property = |(name, value): &(&str, &str)| {
        format!("<property><name>{name}</name><value>{value}</value></property>")
    };
    format!(
        "<configuration>{}</configuration>",
        properties.iter().map(property).collect::<String>()
    )
}

#[track_caller]
fn assert_keeps_secret(run: &Run, secrets: &[&str]) {
    let output = format!("{}{}", String::from_utf8_lossy(&run.stdout), run.stderr);
    for secret in secrets {
        assert!(!output.contains(secret), "{secret} is in: {output}");
    }
}

impl Desk {
    /// Runs somebody else's program.
    fn tool(&self, program: &str, arguments: &[&str]) -> Run {
        Run::of(
            self.program(program, arguments)
                .spawn()
                .unwrap_or_else(|error| panic!("{program}: {error}")),
            b"",
        )
    }
}
