//! The file commands on the local disk.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use crate::support::{Desk, Run};

/// 2026-01-31T00:00:00Z.
const JANUARY_31: u64 = 1_769_817_600;

fn date(desk: &Desk, name: &str, seconds: u64) {
    File::open(desk.path(name))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
        .unwrap();
}

fn names(desk: &Desk, run: Run) -> Vec<String> {
    run.ok().column("path").iter().map(|url| url.replace(&desk.expand("@/"), "")).collect()
}

#[test]
fn dates_select_files_from_local_midnight_and_never_folders() {
    let desk = Desk::new().with_env("TZ", "XXX-2");
    desk.put("d/before", "").put("d/midnight", "").put("d/old/new", "").put("d/old/old", "");
    let midnight = JANUARY_31 - 7200;
    [("d/before", midnight - 1), ("d/midnight", midnight), ("d/old/old", 5), ("d/old", 5)]
        .iter()
        .for_each(|(name, time)| date(&desk, name, *time));
    assert_eq!(
        names(&desk, desk.howdah(&["ls", "-R", "d", "--since", "20260131", "--json"])),
        ["d/midnight", "d/old/new"]
    );
    desk.howdah(&["rm", "-r", "d", "--before", "01/02/2026"]).fails(2, &["ambiguous"]);
    let old = ["rm", "-r", "d", "--before", "31 Jan 2026", "--json"];
    assert_eq!(
        names(&desk, desk.howdah(&[&old[..], &["--dry-run"]].concat())),
        ["d/before", "d/old/old"]
    );
    desk.howdah(&["cp", "d", "recent", "--since", "1d"]).ok();
    assert_eq!((desk.files("d").len(), desk.files("recent")), (4, vec!["old/new".to_owned()]));
    desk.howdah(&old).ok();
    assert_eq!(desk.files("d"), ["midnight", "old/new"]);
}

#[test]
fn list_then_delete_is_a_for_each_whatever_the_names() {
    let desk = Desk::new();
    desk.put("d/[a].tmp", "").put("d/a.tmp.keep", "").put("d/e/*.tmp", "").put("d/e/b", "");
    let pipeline = "[[steps]]\nuse = 'file-ops.list'\nwith = { path = '@/d', recursive = true, file-filter = '*.tmp' }\n\
                    [[steps]]\nuse = 'file-ops.delete'\nwith = { path = { expr = '$path' } }";
    desk.run(pipeline, &["--validate"], "").ok();
    assert_eq!(desk.files("d").len(), 4);
    assert_eq!(desk.run(pipeline, &[], "").ok().column("result"), ["deleted"; 2]);
    assert_eq!(desk.files("d"), ["a.tmp.keep", "e/b"]);
}

#[test]
fn a_working_folder_with_wildcards_in_its_name_is_no_pattern() {
    let desk = Desk::new();
    desk.put("[ab]/x.csv", "mine").put("a/x.csv", "other").put("a/y.csv", "other");
    let within = |arguments: &[&str]| {
        Run::of(
            desk.program(env!("CARGO_BIN_EXE_howdah"), arguments)
                .current_dir(desk.path("[ab]"))
                .spawn()
                .unwrap(),
            b"",
        )
    };
    assert_eq!(within(&["cat", "x.csv", "*.csv"]).ok().text(), "minemine");
    within(&["rm", "y.csv"]).fails(1, &["y.csv"]);
    within(&["rm", "*.csv"]).ok();
    assert_eq!((desk.files("[ab]").len(), desk.files("a").len()), (0, 2));
}

#[test]
fn links_never_turn_a_command_against_other_files() {
    let desk = Desk::new();
    desk.put("real/file", "only copy").put("tree/own", "");
    symlink(desk.path("real"), desk.path("alias")).unwrap();
    symlink(desk.path("real"), desk.path("tree/link")).unwrap();
    for command in [
        &["mv", "-f", "real/file", "alias/file"][..],
        &["cp", "-f", "alias/file", "real"],
        &["cp", "real", "alias"],
        &["mv", "real", "alias/inner"],
    ] {
        desk.howdah(command).fails(1, &["itself"]);
    }
    desk.howdah(&["chmod", "-R", "700", "tree"]).ok();
    desk.howdah(&["rm", "-r", "tree", "alias"]).ok();
    assert!(!desk.path("alias").is_symlink() && !desk.path("tree").exists());
    assert_eq!(
        (desk.files("real"), desk.text("real/file")),
        (vec!["file".to_owned()], "only copy".into())
    );
    assert_ne!(desk.mode("real/file"), 0o700);
}

#[test]
fn two_sources_never_become_one_file() {
    let desk = Desk::new();
    desk.put("a/x", "1").put("b/x", "2").put("to/other", "");
    for command in ["cp", "mv"] {
        desk.howdah(&[command, "-f", "a/x", "b/x", "to"]).fails(1, &["both"]);
    }
    assert_eq!(
        (desk.text("a/x"), desk.text("b/x"), desk.files("to").len()),
        ("1".into(), "2".into(), 1)
    );
}

#[test]
fn a_stores_root_is_not_deleted() {
    let desk = Desk::new();
    desk.put("drop/file", "").put_text("howdah.toml", "[stores.disk]\nurl = '@/drop'");
    desk.howdah(&["--config", "howdah.toml", "rm", "-r", "drop"]).fails(1, &["root"]);
    assert_eq!(desk.files("drop"), ["file"]);
}

#[test]
fn a_copy_is_no_more_open_than_its_source() {
    let desk = Desk::new();
    desk.put("d/private", "x").howdah(&["chmod", "-R", "go-rwx", "d"]).ok();
    desk.put("open", "").howdah(&["cp", "d", "copy"]).ok();
    desk.howdah(&["cp", "-f", "d/private", "open"]).ok();
    desk.howdah(&["cp", "d/private", "shared", "--permissions", "664"]).ok();
    assert_eq!(
        ["copy", "copy/private", "open", "shared"].map(|name| desk.mode(name)),
        [0o700, 0o600, 0o600, 0o664]
    );
}

#[test]
fn people_get_aligned_tables_and_completions() {
    let desk = Desk::new();
    desk.put("d/a\nb", "1").put("d/long", [0; 2048]);
    let table = desk.howdah(&["ls", "d"]).ok().text();
    let starts: Vec<_> = table.lines().map(|line| line.find("file://").unwrap()).collect();
    assert!(starts.len() == 2 && starts[0] == starts[1] && table.contains("a\\nb"), "{table}");
    assert!(desk.howdah(&["ls", "-h", "d"]).ok().text().contains("2.00 KiB"));
    assert_eq!(desk.howdah(&["count", "d"]).ok().text(), desk.expand("1  2  2049  @/d\n"));
    desk.howdah(&["ls", "absent", "d/long"]).fails(1, &["absent"]).text().find("long").unwrap();
    assert!(desk.howdah(&["completions", "bash"]).ok().text().contains("--skip-crc-check"));
    let sha = desk
        .howdah(&["checksum", "d/a\nb", "--algorithm", "SHA-256", "--json"])
        .ok()
        .column("bytes");
    assert_eq!(sha, [hex::encode(<sha2::Sha256 as sha2::Digest>::digest("1"))]);
}

#[test]
fn a_listing_as_csv_has_the_fields_of_its_messages() {
    let desk = Desk::new();
    desk.put("in/a,\"b\"\n.csv", "12").put("in/d/é", "").put("empty/.keep", "");
    let list = |more: &str| {
        format!("[[steps]]\nuse = 'file-ops.list'\nwith = {{ recursive = true, {more} }}\n")
    };
    let documents = desk.run(&list("path = '@/in'"), &[], "").ok().documents();
    let to_file = "[[steps]]\nuse = 'writer'\nwith.directory = '@/out'";
    desk.run(&(list("path = '@/in', format = 'csv'") + to_file), &[], "").ok();
    let mut table = csv::Reader::from_path(desk.path("out/listing.csv")).unwrap();
    let columns = table.headers().unwrap().clone();
    assert!(columns.iter().eq(documents[0].as_object().unwrap().keys()));
    let rows: Vec<_> = table.records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), documents.len()), (3, 3));
    for (row, document) in rows.iter().zip(&documents) {
        // Listing a folder may change its time of access.
        for (column, cell) in columns.iter().zip(row).filter(|(column, _)| *column != "accessTime")
        {
            let value = &document[column];
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            assert_eq!(cell, if value.is_null() { "" } else { &text });
        }
    }

    // A listing that fails is not written in part, and one that nobody reads is no failure.
    let before = desk.bytes("out/listing.csv");
    let with_missing = list("path = ['@/empty', '@/missing'], format = 'csv'");
    desk.run(&(with_missing + to_file), &[], "").fails(1, &["missing"]);
    assert_eq!(desk.bytes("out/listing.csv"), before);
    desk.run(&(list("path = '@/in', format = 'csv'") + to_file + "\nwhen = false"), &[], "").ok();
}

#[test]
fn ls_shows_what_it_found_beside_what_it_did_not() {
    let desk = Desk::new();
    desk.put("in/a", "").put("other/b", "");
    let run = desk.howdah(&["ls", "-C", "in", "missing", "other"]).fails(1, &["missing"]);
    assert_eq!(run.text(), desk.expand("@/in/a\n@/other/b\n"));
}

#[test]
fn paths_within_one_another_apply_in_their_order() {
    let desk = Desk::new();
    let paths: Vec<_> = (0..40).flat_map(|n| [format!("{n}"), format!("{n}/inner")]).collect();
    let with = |command: &[&str], paths: &mut dyn Iterator<Item = &String>| {
        let paths: Vec<_> = paths.map(String::as_str).collect();
        assert_eq!(names(&desk, desk.howdah(&[command, &["--json"], &paths].concat())), paths);
    };
    with(&["mkdir", "--permissions", "711"], &mut paths.iter());
    assert!(paths.iter().all(|path| desk.mode(path) == 0o711));
    with(&["rm"], &mut paths.iter().rev());
    assert!(!paths.iter().any(|path| desk.path(path).exists()));
}

#[test]
fn one_failure_among_many_is_told_and_so_is_all_that_was_done() {
    let desk = Desk::new();
    (10..60).for_each(|number| _ = desk.put(&format!("d/{number}"), ""));
    desk.put("d/30-full/kept", "");
    let run = desk.howdah(&["rm", "d/*", "--json"]).fails(1, &["30-full", "not empty"]);
    assert_eq!((run.column("path").len(), desk.files("d")), (50, vec!["30-full/kept".to_owned()]));
}

#[test]
fn a_step_with_one_worker_does_nothing_after_its_first_failure() {
    let desk = Desk::new();
    desk.put("d/a", "").put("d/b/kept", "").put("d/c", "").put("d/d", "");
    let pipeline = "[[steps]]\nuse = 'file-ops.delete'\nworkers = 1\nwith.path = '@/d/*'";
    desk.run(pipeline, &[], "").fails(1, &["not empty"]);
    assert_eq!(desk.files("d"), ["b/kept", "c", "d"]);
}

#[test]
fn a_pattern_with_many_matches_needs_no_room_on_disk() {
    let desk = Desk::new().with_env("HOWDAH_CONFIG", "howdah.toml");
    desk.put("blocked", "").put_text("howdah.toml", "state-dir = '@/blocked/state'");
    (0..2000).for_each(|number| _ = desk.put(&format!("d/{number:0200}"), ""));
    desk.howdah(&["rm", "d/*"]).ok();
    assert!(desk.files("d").is_empty());
}
