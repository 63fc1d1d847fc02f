//! Writing archives.

use crate::support::zip::{self, Entry};
use crate::support::{Desk, MIB, noise};

pub fn repack(workers: u32, last: &str) -> String {
    format!(
        r#"steps = [
            {{ use = "zip-reader", workers = {workers}, with = {{ file = "@/a.zip" }} }},
            {{ use = "zip-writer", workers = {workers}, with = {{ file = "@/b.zip" }} }},
            {{ use = "{last}", workers = {workers} }},
        ]"#
    )
}

#[test]
fn reader_to_writer_to_reader_with_one_worker_and_with_many() {
    let desk = Desk::new();
    desk.put("a.zip", zip::archive(&zip::numbered(100_000)));
    let all: String = (0..100_000).map(|number| format!("{number}\n")).collect();
    for workers in [1, 16] {
        assert!(desk.run(&repack(workers, "zip-reader"), &[], "").ok().text() == all);
    }
}

#[test]
fn bodies_larger_than_every_buffer_do_not_deadlock() {
    let desk = Desk::new();
    let entries: Vec<_> =
        (0..4).map(|n| Entry::stored(n.to_string(), noise(n * 13 * MIB))).collect();
    desk.put("a.zip", zip::archive(&entries));
    for workers in [1, 16] {
        assert!(
            desk.run(&repack(workers, "zip-reader"), &[], "").ok().stdout
                == entries.iter().flat_map(|entry| entry.data.clone()).collect::<Vec<_>>()
        );
    }
}

#[test]
fn zip_packs_files_folders_and_patterns() {
    let desk = Desk::new();
    desk.put("in/d/é.csv", "1").put("in/d/e/b", noise(MIB)).put("in/x.log", "").put("y.txt", "4");
    desk.howdah(&[
        "zip",
        "a.zip",
        "in/d",
        "in/*.log",
        "y.txt",
        "--base-directory",
        "top",
        "--permissions",
        "600",
    ])
    .ok();
    desk.howdah(&["unzip", "a.zip", "--to", "out"]).ok();
    assert_eq!(desk.files("out"), ["top/d/e/b", "top/d/é.csv", "top/x.log", "top/y.txt"]);
    assert_eq!((desk.tree("out/top/d"), desk.mode("a.zip")), (desk.tree("in/d"), 0o600));
}

#[test]
fn file_actions() {
    let desk = Desk::new();
    let zip = |file, action| {
        desk.put(file, file).howdah(&["zip", "a.zip", file, "--action", action, "--json"])
    };
    let content = || desk.howdah(&["unzip", "a.zip"]).ok().text();
    assert_eq!(zip("1", "append").ok().column("result"), ["created"]);
    assert_eq!(zip("2", "append").ok().column("result"), ["appended"]);
    assert_eq!(zip("3", "ignore").ok().column("result"), ["ignored"]);
    zip("4", "error").fails(1, &["already-exists"]);
    assert_eq!(content(), "12");
    assert_eq!(zip("5", "overwrite").ok().column("result"), ["overwritten"]);
    assert_eq!(content(), "5");
    desk.put("a.zip", "no archive");
    zip("6", "append").fails(1, &["not a ZIP"]);
    assert_eq!(desk.text("a.zip"), "no archive");
}

#[test]
fn a_failed_input_fails_the_archive() {
    let desk = Desk::new();
    desk.put(
        "a.zip",
        zip::archive(&[Entry::stored("good", "1"), Entry::stored("bad", "2").damaged()]),
    )
    .put("out/b.zip", "old");
    for policy in ["stop", "route"] {
        let pipeline = format!(
            r#"steps = [
                {{ use = "zip-reader", on-error = "{policy}", with = {{ file = "@/a.zip" }} }},
                {{ use = "zip-writer", with = {{ file = "@/out/b.zip" }} }},
            ]"#
        );
        desk.run(&pipeline, &[], "").fails(1, &["wrong CRC"]);
    }
    desk.howdah(&["zip", "out/b.zip", "a.zip", "missing", "--action", "overwrite"])
        .fails(1, &["missing does not exist"]);
    let nothing = desk.howdah(&[
        "zip",
        "out/b.zip",
        "*.none",
        "--allow-empty",
        "--action",
        "overwrite",
        "--json",
    ]);
    assert_eq!(nothing.ok().column("result"), ["skipped"]);
    assert_eq!((desk.files("out"), desk.text("out/b.zip")), (vec!["b.zip".into()], "old".into()));
}
