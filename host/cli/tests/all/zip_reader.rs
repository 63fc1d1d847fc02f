//! Reading archives: those that real tools get wrong, and those that are wrong.

use std::os::unix::fs::FileExt;

use crate::support::zip::{self, Entry};
use crate::support::{Desk, MIB, Run, json_lines, measure, noise};

fn unpack(archive: &[u8], options: &[&str]) -> (Desk, Run) {
    let desk = Desk::new();
    let run =
        desk.put("a.zip", archive).howdah(&[&["unzip", "a.zip", "--to", "out"], options].concat());
    (desk, run)
}

#[track_caller]
fn assert_unpacks(archive: &[u8], options: &[&str], files: &[(&str, &str)]) {
    let (desk, run) = unpack(archive, options);
    run.ok();
    assert_eq!(
        desk.tree("out"),
        files
            .iter()
            .map(|(name, content)| (name.to_string(), content.as_bytes().to_vec()))
            .collect()
    );
}

#[track_caller]
fn assert_refused(archive: &[u8], options: &[&str], words: &[&str]) {
    let (desk, run) = unpack(archive, options);
    run.fails(1, words).says(&["a.zip"]);
    assert_eq!(desk.files("out"), [""; 0]);
}

#[test]
fn emits_each_file_in_order_with_its_header() {
    let desk = Desk::new();
    let entries = [
        Entry::deflated("b/x.csv", "one"),
        Entry::stored("b/", ""),
        Entry::stored("a.csv", "two"),
        Entry::stored("last", ""),
    ];
    desk.put("a.zip", zip::archive(&entries));
    assert_eq!(desk.howdah(&["unzip", "a.zip"]).ok().text(), "onetwo");
    let run = desk.howdah(&["unzip", "a.zip", "--to", "out", "--json"]).ok();
    let first = serde_json::json!({
        "content-location": "b/x.csv", "archive": desk.expand("@/a.zip"), "content-length": 3, "last-modified": "2027-01-01T12:00:00Z",
    });
    assert_eq!(run.documents()[0]["original"], first);
    assert_eq!(
        run.column("filename"),
        ["@/out/b/x.csv", "@/out/a.csv", "@/out/last"].map(|url| desk.expand(url))
    );
    assert_eq!(desk.text("out/last"), "");
}

#[test]
fn lists_and_tests() {
    let desk = Desk::new();
    desk.put(
        "a.zip",
        zip::archive(&[
            Entry::deflated("good", "text"),
            Entry::stored("bad\x1b[2J", "text").damaged(),
        ]),
    );
    assert_eq!(
        desk.howdah(&["unzip", "a.zip", "--list", "--json"]).ok().column("method"),
        ["deflate", "stored"]
    );
    assert!(desk.howdah(&["unzip", "a.zip", "--list"]).ok().text().ends_with("bad\\u{1b}[2J\n"));
    desk.howdah(&["unzip", "a.zip", "--test"]).fails(1, &["bad", "wrong CRC"]);
    assert_eq!(
        desk.howdah(&["unzip", "a.zip", "--test", "--filter", "good", "--json"])
            .ok()
            .column("bytes"),
        ["4"]
    );
}

#[test]
fn a_flipped_byte_leaves_the_old_file() {
    for length in [10, 3 * MIB] {
        let (desk, mut entry) = (Desk::new(), Entry::stored("f", noise(length)));
        entry.data[5] ^= 1;
        desk.put("a.zip", zip::archive(&[entry])).put("out/f", "old");
        desk.howdah(&["unzip", "a.zip", "--to", "out", "--action", "overwrite"])
            .fails(1, &["wrong CRC", "good copy"]);
        desk.howdah(&["unzip", "a.zip", "--to", "out", "--action", "append"])
            .fails(1, &["wrong CRC"]);
        assert_eq!((desk.files("out"), desk.text("out/f")), (vec!["f".into()], "old".into()));
    }
}

#[test]
fn one_corrupt_entry_under_route_leaves_the_others() {
    let desk = Desk::new();
    desk.put(
        "a.zip",
        zip::archive(&[
            Entry::stored("a", "1"),
            Entry::deflated("b", noise(2 * MIB)).damaged(),
            Entry::stored("c", "3"),
        ]),
    );
    let pipeline = r#"steps = [
        { use = "zip-reader", on-error = "route", with = { file = "@/a.zip" } },
        { use = "writer", with = { directory = "@/out" } },
    ]"#;
    desk.run(pipeline, &["--errors", "errors.jsonl"], "").ok().says(&["errors routed: 1"]);
    assert_eq!(desk.files("out"), ["a", "c"]);
    let [error] = &json_lines(&desk.text("errors.jsonl"))[..] else { panic!("not one error") };
    assert_eq!(
        [&error["error"], &error["step"], &error["original"]["content-location"]],
        ["corrupt", "zip-reader", "b"]
    );
}

#[test]
fn wrong_lengths_are_errors() {
    let entry = Entry::deflated("f", "twelve bytes");
    assert_refused(
        &zip::archive(&[Entry { length: 5, ..entry.clone() }]),
        &[],
        &["more than the 5 bytes"],
    );
    assert_refused(&zip::archive(&[Entry { length: 50, ..entry }]), &[], &["declares 50"]);
}

#[test]
fn stored_entries_with_data_descriptors() {
    let entry = |name, content| Entry { flags: 8, ..Entry::stored(name, content) };
    assert_unpacks(
        &zip::archive(&[entry("a", "PK\x07\x08 inside"), entry("b", "")]),
        &[],
        &[("a", "PK\x07\x08 inside"), ("b", "")],
    );
}

#[test]
fn names_in_legacy_code_pages() {
    let named = |name: &[u8]| zip::archive(&[Entry::stored(name, "x")]);
    assert_unpacks(&named(b"fran\x87ais"), &[], &[("français", "x")]);
    assert_unpacks(&named("世界".as_bytes()), &[], &[("世界", "x")]);
    assert_unpacks(&named(b"\xAC\xA8\xE0"), &["--name-encoding", "cp866"], &[("мир", "x")]);
    assert_unpacks(&named(b"\xB8\xB1\xB1\xBE"), &["--name-encoding", "GBK"], &[("副本", "x")]);
    // The last byte of this name is a backslash in ASCII.
    assert_unpacks(
        &named(b"\x88\xEA\x97\x97\x95\x5C"),
        &["--name-encoding", "cp932"],
        &[("一覧表", "x")],
    );
    assert_refused(&named(b"a\x81"), &["--name-encoding", "Shift_JIS"], &["name-encoding"]);
    unpack(&named(b"a"), &["--name-encoding", "klingon"]).1.fails(2, &["klingon"]);
}

#[test]
fn a_declared_name_wins_over_name_encoding() {
    let flagged = Entry { flags: 1 << 11, ..Entry::stored("é", "1") };
    let field =
        |crc: u32| [b"\x75\x70\x08\x00\x01", &crc.to_le_bytes()[..], "€".as_bytes()].concat();
    let with_field = Entry { extra: field(crc32fast::hash(b"E")), ..Entry::stored("E", "2") };
    let with_stale_field = Entry { extra: field(0), ..Entry::stored("renamed", "3") };
    let archive = zip::archive(&[flagged, with_field, with_stale_field]);
    assert_unpacks(
        &archive,
        &["--name-encoding", "cp866"],
        &[("é", "1"), ("€", "2"), ("renamed", "3")],
    );
}

#[test]
fn backslashes_separate_folders() {
    assert_unpacks(
        &zip::of(&[("arc\\test", "x"), ("other", "y")]),
        &["--filter", "arc/*"],
        &[("arc/test", "x")],
    );
}

#[test]
fn filters_take_base_names_or_whole_paths() {
    let archive =
        zip::of(&[("a.csv", "1"), ("d/b.csv", "2"), ("d/e/c.csv", "3"), ("d/x.txt", "4")]);
    assert_unpacks(
        &archive,
        &["--filter", "*.csv"],
        &[("a.csv", "1"), ("d/b.csv", "2"), ("d/e/c.csv", "3")],
    );
    assert_unpacks(&archive, &["--filter", "d/*.csv"], &[("d/b.csv", "2")]);
    assert_unpacks(&archive, &["--filter", "!*.csv"], &[("d/x.txt", "4")]);
    assert_refused(&archive, &["--filter", "*.xml"], &["no entry", "*.xml"]);
    assert_unpacks(&archive, &["--filter", "*.xml", "--allow-empty"], &[]);
}

#[test]
fn corrupt_and_empty_are_told_apart() {
    let whole = zip::archive(&[Entry::stored("f", noise(1000))]);
    assert_refused(b"id,name\n1,text\n", &[], &["not a ZIP"]);
    assert_refused(b"", &[], &["empty"]);
    assert_refused(&whole[..whole.len() / 2], &[], &["truncated"]);
    assert_unpacks(&zip::archive(&[]), &[], &[]);
    Desk::new()
        .howdah(&["unzip", "gone.zip", "--to", "out"])
        .fails(1, &["gone.zip does not exist"]);
}

#[test]
fn a_truncated_archive_does_not_open_as_one_stored_in_it() {
    let whole = zip::archive(&[
        Entry::stored("inner.zip", zip::of(&[("a", "1")])),
        Entry::stored("b", noise(100)),
    ]);
    assert_refused(&whole[..whole.len() - 150], &[], &["truncated"]);
}

#[test]
fn a_stub_before_and_junk_after() {
    for disks in [None, Some(1)] {
        let archive = [
            b"#!/bin/sh\n".repeat(999),
            zip::build(&[Entry::deflated("f", "x")], disks),
            vec![0; 200_000],
        ]
        .concat();
        assert_unpacks(&archive, &[], &[("f", "x")]);
    }
}

#[test]
fn zip64_markers_and_a_disk_count_of_zero() {
    let entry = Entry { is_zip64: true, ..Entry::deflated("f", "x") };
    assert_unpacks(&zip::build(&[entry], Some(0)), &[], &[("f", "x")]);
}

#[test]
fn zstd_in_several_frames() {
    let frame = |text: &[u8]| {
        [b"\x28\xB5\x2F\xFD\x20", &[text.len() as u8, (text.len() << 3 | 1) as u8, 0, 0][..], text]
            .concat()
    };
    let entry = Entry {
        method: 93,
        data: [frame(b"two "), frame(b"frames")].concat(),
        ..Entry::stored("f", "two frames")
    };
    assert_unpacks(&zip::archive(&[entry]), &[], &[("f", "two frames")]);
    assert_refused(
        &zip::archive(&[Entry { method: 6, ..Entry::stored("f", "x") }]),
        &[],
        &["method 6"],
    );
}

#[test]
fn links_and_side_files_are_passed_over_and_counted() {
    let link = Entry { unix_mode: 0o120_777, ..Entry::stored("link.csv", "/etc/passwd") };
    let from_a_pipe = Entry { unix_mode: 0o010_600, ..Entry::stored("a.csv", "1") };
    let (desk, run) = unpack(
        &zip::archive(&[link, from_a_pipe, Entry::stored("__MACOSX/._a.csv", "x")]),
        &["--filter", "**.csv"],
    );
    run.ok().says(&["links passed over: 1", "mac side files passed over: 1"]);
    assert_eq!(desk.files("out"), ["a.csv"]);
}

#[test]
fn names_that_lead_elsewhere_stop_everything() {
    for name in ["../evil", "a/../../evil", "..\\evil", "/tmp/evil", "C:\\evil", "file:/tmp/evil"] {
        assert_refused(&zip::of(&[("good", "1"), (name, "2")]), &[], &["evil", "relative names"]);
    }
}

#[test]
fn duplicate_names_are_all_emitted() {
    let archive = zip::of(&[("f", "first"), ("g", "-"), ("f", "last")]);
    assert_unpacks(&archive, &["--action", "overwrite"], &[("f", "last"), ("g", "-")]);
    assert_unpacks(&archive, &["--action", "append"], &[("f", "firstlast"), ("g", "-")]);
    unpack(&archive, &[]).1.fails(1, &["already exists"]);
}

#[test]
fn bombs_fail_before_anything_is_unpacked() {
    let kernel = Entry::zeros("0", 100);
    let aliases = (1..1000).map(|n| Entry {
        name: n.to_string().into(),
        alias_of: Some(0),
        ..kernel.clone()
    });
    assert_refused(
        &zip::archive(&[kernel.clone()].into_iter().chain(aliases).collect::<Vec<_>>()),
        &[],
        &["overlap", "bomb"],
    );
    let huge =
        Entry { length: 100 << 30, method: 12, is_zip64: true, ..Entry::stored("f", noise(500)) };
    assert_refused(&zip::archive(&[huge]), &[], &["bomb", "max-ratio"]);
}

#[test]
fn limits_can_be_set() {
    let archive = zip::archive(&[Entry::deflated("a", [0; 5000]), Entry::deflated("b", [0; 5000])]);
    for (option, over, under) in
        [("max-entries", "1", "2"), ("max-total-size", "9999", "10kB"), ("max-ratio", "20", "1000")]
    {
        assert_refused(&archive, &[&format!("--{option}"), over], &[option]);
        unpack(&archive, &[&format!("--{option}"), under]).1.ok();
    }
}

#[test]
fn seventy_thousand_entries_with_and_without_zip64() {
    let (desk, entries) = (Desk::new(), zip::numbered(70_000));
    let all: String = (0..70_000).map(|number| format!("{number}\n")).collect();
    for disks in [Some(1), None] {
        assert!(
            desk.put("a.zip", zip::build(&entries, disks)).howdah(&["unzip", "a.zip"]).ok().text()
                == all
        );
    }
}

#[test]
fn a_directory_that_disagrees_with_its_count_is_an_error() {
    let mut archive = zip::of(&[("a", "1"), ("b", "2")]);
    let count = archive.len() - 12;
    archive[count] = 3;
    assert_refused(&archive, &[], &["2 entries but declares 3"]);
}

#[test]
fn five_gibibytes_in_flat_memory() {
    let desk = Desk::new();
    desk.put("small.zip", zip::of(&[("f", "x")])).howdah(&["unzip", "small.zip"]).ok();
    desk.put("a.zip", zip::archive(&[Entry::zeros("zeros", 5 * 1024)]));
    let (bytes, peak_mib) = measure(desk.start(&["unzip", "a.zip"]), 0);
    assert_eq!(bytes, 5 << 30);
    assert!(peak_mib < 64, "{peak_mib} MiB");
}

#[test]
fn offsets_that_wrapped_at_4_gib_are_an_error() {
    let (desk, archive) = (Desk::new(), zip::of(&[("f", "x")]));
    let file = std::fs::File::create(desk.path("a.zip")).unwrap();
    file.write_all_at(&archive[..40], 0)
        .and_then(|()| file.write_all_at(&archive, 1 << 32))
        .unwrap();
    desk.howdah(&["unzip", "a.zip", "--to", "out"]).fails(1, &["over 4 GiB", "zip64"]);
    assert_eq!(desk.files("out"), [""; 0]);
}

#[test]
fn one_entry_of_100_000_takes_few_reads() {
    let (desk, mut entries) = (Desk::new(), zip::numbered(100_000));
    entries.insert(0, Entry::stored("large", noise(40 * MIB)));
    desk.put("small.zip", zip::of(&[("f", "x")])).howdah(&["unzip", "small.zip"]).ok();
    desk.put("a.zip", zip::archive(&entries));
    let script = r#""$0" unzip a.zip --filter 54321.txt && cat /proc/$$/io"#;
    let run = Run::of(
        desk.program("sh", &["-c", script, env!("CARGO_BIN_EXE_howdah")]).spawn().unwrap(),
        b"",
    )
    .ok()
    .text();
    let figure = |name| {
        run.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok()).unwrap()
    };
    assert!(run.starts_with("54321\n"));
    assert!(figure("syscr:") < 200 && figure("rchar:") < 8 * MIB, "{run}");
}

#[test]
fn an_archive_may_be_a_pattern() {
    let desk = Desk::new();
    desk.put("in/2.zip", zip::of(&[("f", "two")]))
        .put("in/1.zip", zip::of(&[("f", "one")]))
        .put("in/[1].zip", zip::of(&[("f", "!")]));
    assert_eq!(desk.howdah(&["unzip", "in/?.zip"]).ok().text(), "onetwo");
    assert_eq!(desk.howdah(&["unzip", "in/[1].zip"]).ok().text(), "!");
    desk.howdah(&["unzip", "in/*.jar"]).fails(1, &["nothing matches", "*.jar"]);
}
