//! A plugin that misbehaves is refused or stopped, leaves nothing, and harms no later job.

use howdah_runtime::{ErrorKind, Header, Host, Pipeline, Step};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Desk, MIB, noise};

const HOSTILE: &[u8] = include_bytes!("../fixtures/hostile.wasm");

fn plugin_config(desk: &Desk) -> String {
    desk.put("hostile.wasm", HOSTILE);
    format!(
        "[plugins.hostile]\npath = 'hostile.wasm'\nsha256 = '{}'\n",
        hex::encode(Sha256::digest(HOSTILE))
    )
}

fn host(desk: &Desk, limits: &str) -> Host {
    let tenant = format!(
        "[stores.disk]\nurl = '@/data'\n[tenants.t]\nstores = ['disk']\nplugins = ['hostile']\nlimits = {{ {limits} }}
        grants = [{{ plugin = '*', allow = ['read', 'list', 'create', 'overwrite', 'append'], on = '@/data/**' }}]"
    );
    desk.host(&(plugin_config(desk) + &tenant))
}

async fn run(host: &Host, steps: Vec<Step>) -> Result<Vec<Header>, (ErrorKind, String)> {
    let job = host.job(Pipeline::of(steps)).tenant(Some("t")).prepare().await.unwrap();
    job.collect()
        .await
        .map(|(outputs, _)| outputs)
        .map_err(|failure| (failure.error.kind, failure.error.message))
}

async fn act(host: &Host, act: &str, amount: usize) -> Result<Vec<Header>, (ErrorKind, String)> {
    run(
        host,
        vec![Step::new(
            "hostile",
            json!({"act": act, "amount": amount, "store": "disk", "path": "f"}),
        )],
    )
    .await
}

#[track_caller]
fn assert_stopped<T>(outcome: Result<T, (ErrorKind, String)>, kind: ErrorKind, words: &str) {
    let (found, message) = outcome.err().expect("it was not stopped");
    assert!(found == kind && message.contains(words), "{found:?}: {message}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_limit_holds_just_over_and_not_under() {
    for (limits, name, under, over) in [
        ("memory = '32MiB'", "allocate", 28 * MIB, 32 * MIB),
        ("memory = '64MiB', workers = 8", "allocate-in-tasks", 5 * MIB, 8 * MIB),
        ("wall = '2s'", "sleep", 100, 60_000),
        ("handles = 100", "hoard-handles", 99, 100),
        ("spool = '1MiB'", "fill-spool", MIB, MIB + 1),
    ] {
        let desk = Desk::new();
        let host = host(&desk, limits);
        assert_stopped(
            act(&host, name, over).await,
            ErrorKind::Limit,
            limits.split(' ').next().unwrap(),
        );
        act(&host, name, under).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_that_is_cut_short_leaves_the_old_file() {
    for (limits, name, kind, words) in [
        ("", "trap-in-upload", ErrorKind::PluginFailed, "crashed"),
        ("cpu = '200ms'", "spin-in-upload", ErrorKind::Limit, "`cpu`"),
        ("bytes-written = 1048575", "overwrite", ErrorKind::Limit, "`bytes-written`"),
        ("files-created = 0", "overwrite", ErrorKind::Limit, "`files-created`"),
        ("", "append", ErrorKind::Denied, "`append`"),
    ] {
        let desk = Desk::new();
        let host = host(desk.put("data/f", "old"), limits);
        assert_stopped(act(&host, name, 0).await, kind, words);
        assert_eq!(desk.tree("data"), [("f".into(), b"old".into())].into());
        assert_eq!(act(&host, "read", 0).await.unwrap()[0]["bytes"], 3);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_contract_is_enforced() {
    let desk = Desk::new();
    let host = host(desk.put("data/f", noise(8 * MIB)), "");
    assert!(act(&host, "read", 0).await.unwrap()[0]["bytes"].as_u64().unwrap() <= MIB as u64);
    assert_stopped(act(&host, "huge-header", MIB).await, ErrorKind::Limit, "header");
    assert_stopped(act(&host, "spawn-in-task", 0).await, ErrorKind::PluginFailed, "only `run`");
    let steps = vec![
        Step::new("hostile", json!({"act": "abandon-body"})),
        Step::new("writer", json!({"store": "disk"})),
    ];
    assert_stopped(run(&host, steps).await, ErrorKind::PluginFailed, "before it was finished");
    assert_eq!(desk.files("data"), ["f"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_over_the_tenants_count_is_refused() {
    let desk = Desk::new();
    let host = host(&desk, "jobs = 1");
    let prepare =
        || host.job(Pipeline::of([Step::new("writer", Value::Null)])).tenant(Some("t")).prepare();
    let first = prepare().await.unwrap();
    assert_eq!(prepare().await.err().unwrap().kind, ErrorKind::Limit);
    drop(first);
    assert!(prepare().await.is_ok());
}

#[test]
fn another_plugin_has_only_what_it_is_allowed() {
    let desk = Desk::new();
    desk.put("howdah.toml", plugin_config(&desk)).put("data/f", "x");
    let pipeline = "[[steps]]\nuse = 'hostile'\nwith = { act = 'read', path = '@/data/f' }";
    desk.run(pipeline, &[], "").fails(3, &["--allow 'read:file://"]);
    desk.run(pipeline, &["--allow", "list,create:@/data"], "").fails(3, &[]);
    desk.run(pipeline, &["--allow", "read:@/data"], "").ok();
}

#[test]
fn a_flood_of_logs_is_cut() {
    let desk = Desk::new();
    desk.put("howdah.toml", format!("limits.log-bytes = '10kB'\n{}", plugin_config(&desk)));
    let run = desk
        .run("[[steps]]\nuse = 'hostile'\nwith = { act = 'flood-log', amount = 1000 }", &[], "")
        .ok();
    assert!((5_000..=10_000).contains(&run.stderr.len()), "{}", run.stderr.len());
}

#[test]
fn a_plugin_is_refused_at_load() {
    let desk = Desk::new();
    let config = plugin_config(&desk);
    let load = |wasm: &[u8], is_pinned: bool| {
        let digest = hex::encode(Sha256::digest(if is_pinned { wasm } else { HOSTILE }));
        desk.put("hostile.wasm", wasm)
            .put("howdah.toml", config.replace(&hex::encode(Sha256::digest(HOSTILE)), &digest));
        desk.run("[[steps]]\nuse = 'hostile'\nwith.act = 'spin'", &[], "")
    };
    let mut other_version = HOSTILE.to_vec();
    for position in
        (0..HOSTILE.len()).filter(|position| HOSTILE[*position..].starts_with(b"@0.1.0"))
    {
        other_version[position + 3] = b'9';
    }
    load(&other_version, false).fails(2, &["digest"]);
    load(&other_version, true).fails(2, &["Build it against howdah:plugin@0.1.0"]);
    load(b"#!/bin/sh", true).fails(2, &["not a WebAssembly component"]);
}
