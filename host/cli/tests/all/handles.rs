//! Handles, through the Rust API.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Arc, Mutex};

use howdah_runtime::{ErrorKind, Write, WriteReply, WriteStatus};
use serde_json::{Value, json};

use crate::support::{Desk, MIB, Run, noise};

fn settings(desk: &Desk) -> Value {
    json!({"directory": desk.expand("@/out"), "file": "e.log"})
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_of_five_sources_is_used() {
    let desk = Desk::new();
    let handle = desk.put("local", "4").host("").handle(settings(&desk)).open().await.unwrap();
    for skipped in 0..6 {
        let write = Write {
            bytes: (skipped < 1).then(|| "1".into()),
            stream: (skipped < 2).then(|| howdah_runtime::Source::from_reader(&b"2"[..])),
            string: (skipped < 3).then(|| "3".into()),
            local_file_path: (skipped < 4).then(|| desk.path("local")),
            reader: (skipped < 5).then(|| Box::new(&b"5"[..]) as _),
            ..Write::default()
        };
        let status = handle.write(write).await.status;
        assert_eq!(status, if skipped < 5 { WriteStatus::Success } else { WriteStatus::Failure });
        assert_eq!(desk.text("out/.e.log.tmp"), "12345"[..5.min(skipped + 1)]);
    }
    handle.close().await.unwrap();
    assert_eq!(desk.files("out"), ["e.log"]);
    assert_eq!(handle.write(Write::bytes("late")).await.message, "the handle is closed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_has_settings_of_its_own_and_fails_alone() {
    struct Broken;
    impl std::io::Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::Error::other("cable cut"))
        }
    }
    let desk = Desk::new();
    let handle = desk.host("").handle(settings(&desk)).open().await.unwrap();
    let half = std::io::Read::chain(std::io::Cursor::new(noise(MIB)), Broken);
    for (write, message) in [
        (
            Write {
                write_as: Some("TEXT".into()),
                encoding: Some("latin1".into()),
                ..Write::bytes("é")
            },
            "written",
        ),
        (Write { write_as: Some("jsonl".into()), ..Write::bytes("{") }, "JSON"),
        (Write { write_as: Some("csv".into()), ..Write::bytes("1") }, "`csv`"),
        (Write { encoding: Some("klingon".into()), ..Write::bytes("1") }, "klingon"),
        (Write { reader: Some(Box::new(half)), ..Write::default() }, "cable cut"),
        (Write { permissions: Some(json!({"group": "read"})), ..Write::bytes("end") }, "written"),
    ] {
        let reply = handle.write(write).await;
        assert!(reply.message.contains(message), "{reply:?}");
    }
    handle.close().await.unwrap();
    assert_eq!((desk.bytes("out/e.log"), desk.mode("out/e.log")), (b"\xE9\nend".into(), 0o640));
}

#[tokio::test(flavor = "multi_thread")]
async fn async_writes_are_called_back_in_order() {
    let (desk, replies) = (Desk::new(), Arc::new(Mutex::new(Vec::<WriteReply>::new())));
    let keep = replies.clone();
    let builder = desk
        .host("")
        .handle(settings(&desk))
        .callback("done", move |reply| keep.lock().unwrap().push(reply));
    let handle = builder.open().await.unwrap();
    let submit = |text: &str, callback: &str| {
        handle.write(Write {
            is_async: true,
            callback: Some(callback.into()),
            write_as: Some("jsonl".into()),
            ..Write::bytes(text.to_owned())
        })
    };
    let submitted =
        [submit("1", "done").await, submit("{", "done").await, submit("3", "done").await];
    assert!(submitted.iter().all(|reply| reply.status == WriteStatus::Submitted));
    assert!(submit("4", "other").await.message.contains("unknown callback"));
    handle.close().await.unwrap();

    let outcomes: Vec<_> =
        replies.lock().unwrap().iter().map(|reply| (reply.id.clone(), reply.status)).collect();
    let statuses = [WriteStatus::Success, WriteStatus::Failure, WriteStatus::Success];
    assert_eq!(
        outcomes,
        submitted.map(|reply| reply.id).into_iter().zip(statuses).collect::<Vec<_>>()
    );
    assert_eq!(desk.text("out/e.log"), "1\n3\n");
    assert_eq!(desk.files(".home/.local/state/howdah/queues"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_writes_roll_over_whole() {
    let (desk, closed) = (Desk::new(), Arc::new(Mutex::new(0)));
    let (mut settings, count) = (settings(&desk), closed.clone());
    settings["rollover-size"] = "1kB".into();
    let host = desk.host("");
    let handle = host
        .handle(settings.clone())
        .on_file(move |_| *count.lock().unwrap() += 1)
        .open()
        .await
        .unwrap();
    assert_eq!(host.handle(settings).open().await.err().unwrap().kind, ErrorKind::Busy);
    let replies = futures::future::join_all(
        (0..500).map(|n| handle.write(Write::bytes(format!("{n:09}\n")))),
    )
    .await;
    assert!(replies.iter().all(|reply| reply.status == WriteStatus::Success));
    handle.close().await.unwrap();

    let all = String::from_utf8(desk.tree("out").into_values().flatten().collect()).unwrap();
    assert_eq!((all.lines().collect::<HashSet<_>>().len(), all.len()), (500, 5000));
    assert_eq!((desk.files("out").len(), *closed.lock().unwrap()), (5, 5));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenants_handle_is_held_to_its_grants() {
    let desk = Desk::new();
    let tenant = |name, verbs| {
        format!(
            "[tenants.{name}]\nstores = ['disk']\ngrants = [{{ plugin = 'writer', allow = {verbs}, on = '@/out/*.log' }}]\n"
        )
    };
    let host = desk.put("local", "secret").host(&format!(
        "stores.disk.url = '@/'\n{}{}",
        tenant("a", "['create']"),
        tenant("b", "['create', 'append']")
    ));
    assert_eq!(
        host.handle(settings(&desk)).tenant(Some("a")).open().await.err().unwrap().kind,
        ErrorKind::Denied
    );
    let handle = host.handle(settings(&desk)).tenant(Some("b")).open().await.unwrap();
    let reply =
        handle.write(Write { local_file_path: Some(desk.path("local")), ..Write::default() }).await;
    assert_eq!(reply.error.unwrap().kind, ErrorKind::Denied);
    handle.write(Write::bytes("x")).await;
    handle.close().await.unwrap();
    assert_eq!(desk.text("out/e.log"), "x");
}

/// Kills a writing process in each round, then closes the file. Answers the acknowledged numbers.
pub fn write_through_crashes(desk: &Desk, directory: &str, mode: &str, rounds: u64) -> Vec<u64> {
    let program = Path::new(env!("CARGO_BIN_EXE_howdah")).with_file_name("examples/handle_writes");
    let mut acknowledged = Vec::new();
    for round in 0..rounds {
        let mut child = desk
            .program(&program, &[directory, "1000000", mode, &(round * 1_000_000).to_string()])
            .spawn()
            .unwrap();
        let mut numbers = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(|line| line.unwrap().parse::<u64>().unwrap());
        let (before, wanted) = (acknowledged.len(), 20 + 7 * round as usize);
        acknowledged.extend(numbers.by_ref().take(wanted));
        std::thread::sleep(std::time::Duration::from_micros(round * 137));
        child.kill().unwrap();
        acknowledged.extend(numbers);
        let killed = Run::of(child, b"");
        assert!(acknowledged.len() >= before + wanted, "{}", killed.stderr);
    }
    Run::of(desk.program(&program, &[directory, "0", mode]).spawn().unwrap(), b"").ok();
    acknowledged
}

/// Every line is whole, none is there twice, and every acknowledged one is there.
pub fn assert_each_once(content: &str, acknowledged: &[u64]) {
    assert!(content.lines().all(|line| line.len() == 99));
    let numbers: Vec<u64> = content.lines().map(|line| line.parse().unwrap()).collect();
    assert!(numbers.is_sorted_by(|a, b| a < b), "a line is doubled or out of order");
    assert!(
        acknowledged.iter().all(|number| numbers.binary_search(number).is_ok()),
        "a line is lost"
    );
}

#[test]
fn acknowledged_writes_survive_kill_9_once_each() {
    for mode in ["sync", "async"] {
        let desk = Desk::new();
        let acknowledged = write_through_crashes(&desk, "@/out", mode, 12);
        assert_eq!(desk.files("out"), ["events.log"]);
        assert_each_once(&desk.text("out/events.log"), &acknowledged);
    }
}
