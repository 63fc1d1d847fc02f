//! `writer.write`.

use std::io::Write;

use crate::support::{Desk, MIB, Run, noise, wait_until, zip};

/// Sends each line of `input` to a writer with these settings.
fn write_lines(desk: &Desk, settings: &str, input: &str) -> Run {
    desk.run(&format!("[[steps]]\nuse = 'writer'\nwith = {{ {settings} }}"), &["--lines"], input)
}

#[test]
fn the_four_file_actions() {
    for (action, first, second, content) in [
        ("overwrite", "overwritten", "overwritten", "2"),
        ("Append", "created", "appended", "12"),
        ("ignore", "created", "ignored", "1"),
    ] {
        let desk = Desk::new();
        let write =
            |input| desk.feed(&["write", "out/new/f", "--action", action, "--json"], input).ok();
        assert_eq!(
            [write("1").column("result"), write("2").column("fileAction")],
            [[first], [second]]
        );
        desk.feed(&["write", "out/new/f", "--action", "error"], "3")
            .fails(1, &["already exists", "overwrite"]);
        assert_eq!(
            (desk.files("out"), desk.text("out/new/f")),
            (vec!["new/f".into()], content.into())
        );
    }
}

#[test]
fn the_output_document() {
    let desk = Desk::new();
    let document = serde_json::json!({
        "filename": desk.expand("@/f"), "fileAction": "overwritten", "result": "overwritten", "bytes": 5, "original": {},
    });
    assert_eq!(desk.feed(&["--json", "write", "f"], "hello").ok().documents(), [document]);
}

#[test]
fn of_racing_error_writers_exactly_one_wins() {
    let desk = Desk::new();
    let mut writers: Vec<_> =
        (0..4).map(|_| desk.start(&["write", "out/f", "--action", "error"])).collect();
    for (number, writer) in (0..).zip(&mut writers) {
        writer.stdin.as_mut().unwrap().write_all(&vec![number; MIB]).unwrap();
    }
    writers.iter_mut().for_each(|writer| drop(writer.stdin.take()));
    let codes: Vec<_> = writers.into_iter().map(|writer| Run::of(writer, b"").code).collect();
    let winners: Vec<_> =
        (0..).zip(&codes).filter(|(_, code)| **code == Some(0)).map(|(number, _)| number).collect();
    assert_eq!(winners.len(), 1, "{codes:?}");
    assert!(desk.tree("out") == [("f".into(), vec![winners[0]; MIB])].into());
}

#[test]
fn permissions_are_exact_and_survive_a_replace() {
    let desk = Desk::new();
    for typed in [
        "666",
        "'rw-rw-rw-'",
        "0o666",
        "'a=rw'",
        "{ Owner = 'read+write', group = 'READ+WRITE', others = 'read+write' }",
    ] {
        write_lines(&desk, "file = '@/f', permissions = 600", "x").ok();
        write_lines(&desk, &format!("file = '@/f', permissions = {typed}"), "x").ok();
        assert_eq!(desk.mode("f"), 0o666, "{typed}");
    }
    desk.feed(&["write", "f"], "y").ok();
    assert_eq!(desk.mode("f"), 0o666);
    desk.feed(&["write", "f", "--action", "append", "--permissions", "u=rw,g=r"], "z").ok();
    assert_eq!((desk.mode("f"), desk.text("f")), (0o640, "yz".into()));
    desk.feed(&["write", "f", "--permissions", "999"], "!").fails(2, &["999", "640"]);
}

#[test]
fn empty_bodies() {
    let desk = Desk::new();
    let write = |more| {
        desk.run(
            &format!("steps = [{{ use = 'writer', with = {{ file = '@/f'{more} }} }}]"),
            &[],
            "",
        )
        .ok()
        .column("result")
    };
    desk.put("f", "old");
    assert_eq!((write(""), desk.text("f")), (vec!["skipped".into()], "old".into()));
    assert_eq!(
        (write(", write-empty-file = true"), desk.text("f")),
        (vec!["overwritten".into()], "".into())
    );
    desk.howdah(&["write", "g"]).ok();
    assert_eq!(desk.text("g"), "");
}

#[test]
fn two_inputs_do_not_silently_become_one() {
    let desk = Desk::new();
    write_lines(&desk, "file = '@/f'", "1\n2\n").fails(1, &["has written", "replace-own-files"]);
    assert_eq!(desk.text("f"), "1\n");
    assert_eq!(
        write_lines(&desk, "file = '@/f', replace-own-files = true", "1\n22\n")
            .ok()
            .column("bytes"),
        ["3"]
    );
    assert_eq!(desk.text("f"), "22\n");
}

#[test]
fn messages_for_one_file_apply_in_order_among_many_files() {
    let desk = Desk::new();
    let entries: Vec<_> =
        (0..600).map(|n| zip::Entry::stored(format!("{}", n % 7), format!("{n},"))).collect();
    desk.put("a.zip", zip::archive(&entries));
    let run = desk.howdah(&["unzip", "a.zip", "--to", "out", "--action", "append", "--json"]).ok();
    assert_eq!(
        run.column("filename"),
        (0..600).map(|n| desk.expand(&format!("@/out/{}", n % 7))).collect::<Vec<_>>()
    );
    for file in 0..7 {
        assert_eq!(
            desk.text(&format!("out/{file}")),
            (file..600).step_by(7).map(|n| format!("{n},")).collect::<String>()
        );
    }
}

#[test]
fn encodings() {
    let desk = Desk::new();
    let write = |name, encoding, text| {
        desk.feed(&["write", name, "--encoding", encoding, "--action", "append"], text)
    };
    write("latin", "ISO-8859-1", "café").ok();
    write("latin", "ISO-8859-1", "5 €").fails(1, &["€", "ISO-8859-1"]);
    write("latin", "klingon", "x").fails(2, &["klingon"]);
    assert_eq!(desk.bytes("latin"), b"caf\xE9");
    write("wide", "UTF-16", "a").ok();
    write("wide", "UTF-16", "b").ok();
    assert_eq!(desk.bytes("wide"), b"\xFE\xFF\0a\0b");
    desk.feed(&["write", "out/f", "--encoding", "UTF-8"], [vec![b'x'; MIB], vec![0xFF]].concat())
        .fails(1, &["not UTF-8", "1048576"]);
    assert_eq!(desk.files("out"), [""; 0]);
}

#[test]
fn names_are_literal_unless_already_encoded() {
    let desk = Desk::new();
    let name = "a+b ?#%20;\\<世界>.csv";
    desk.feed(&["write", &format!("@/out/{name}")], "x").ok();
    assert_eq!(desk.howdah(&["cat", &format!("out/{name}")]).ok().text(), "x");
    write_lines(
        &desk,
        "directory = '@/out/d%20e', file = 'f%2Bg+h', prevent-url-encoding = true",
        "y",
    )
    .ok();
    assert_eq!(desk.files("out"), [name, "d e/f+g+h"]);
}

#[test]
fn file_stays_inside_directory() {
    let desk = Desk::new();
    for (file, cause) in [
        ("/abs", "absolute"),
        ("../up", "climbs out"),
        ("a/../../up", "climbs out"),
        ("%2e%2e/up", "climbs out"),
        ("d/", "no file"),
    ] {
        write_lines(
            &desk,
            &format!("directory = '@/out/in', file = '{file}', prevent-url-encoding = true"),
            "x",
        )
        .fails(1, &[cause]);
    }
    write_lines(&desk, "directory = '@/out'", "x").fails(1, &["content-location", "`file`"]);
    assert_eq!(desk.files("out"), [""; 0]);
}

#[test]
fn a_flush_interval_pushes_bytes_to_the_staged_file() {
    for (interval, sent, staged) in [("0", 10, 10), ("2", 5000, 4096)] {
        let desk = Desk::new();
        let mut writer = desk.start(&["write", "out/f", "--flush-kb", interval]);
        writer.stdin.as_mut().unwrap().write_all(&noise(sent)).unwrap();
        wait_until("it is flushed", || {
            desk.tree("out").values().any(|content| content.len() == staged)
        });
        let [name] = &desk.files("out")[..] else { panic!("not one file") };
        assert!(name.starts_with('.') && name.ends_with(".tmp"), "{name}");
        Run::of(writer, b"").ok();
        assert_eq!(desk.tree("out"), [("f".into(), noise(sent))].into());
    }
}

#[test]
fn a_spooled_body_arrives_whole() {
    let desk = Desk::new();
    desk.feed(&["write", "f", "--retries", "2"], noise(3 * MIB + 1)).ok();
    desk.feed(&["write", "f", "--action", "append", "--flush-kb", "700"], noise(2 * MIB + 7)).ok();
    assert!(desk.bytes("f") == [noise(3 * MIB + 1), noise(2 * MIB + 7)].concat());
}

#[test]
fn a_second_appender_is_busy() {
    let desk = Desk::new();
    let held = std::fs::File::open(desk.put("f", "old").path("f")).unwrap();
    held.lock().unwrap();
    desk.feed(&["write", "f", "--action", "append", "--json"], "x").fails(1, &["\"busy\""]);
    assert_eq!(desk.text("f"), "old");
}

#[test]
fn the_project_store() {
    let desk = Desk::new();
    write_lines(&desk, "file = 'a.csv'", "default").ok();
    assert_eq!(desk.files(".home/.local/share/howdah/store"), ["local/projects/default/a.csv"]);
    assert_eq!(desk.howdah(&["cat", "sldb:///a.csv"]).ok().text(), "default");

    desk.put(
        "howdah.toml",
        "[project]\nroot = 'store'\norg = 'acme'\nname = 'sales'\nmax-file-size = '1kB'",
    );
    assert_eq!(
        write_lines(&desk, "file = 'a.csv'", "1").ok().column("filename"),
        ["sldb:///a.csv"]
    );
    write_lines(&desk, "directory = 'shared', file = 'b.csv'", &"x".repeat(1000)).ok();
    write_lines(&desk, "file = '../hr/c.csv'", "1").fails(1, &["climbs above"]);
    write_lines(&desk, "file = 'large'", &"x".repeat(1001))
        .fails(1, &["larger than 1000 bytes", "max-file-size"]);
    write_lines(&desk, "file = 'a.csv', file-action = 'append'", &"x".repeat(1000))
        .fails(1, &["larger than"]);
    assert_eq!(desk.files("store"), ["acme/projects/sales/a.csv", "acme/shared/b.csv"]);
    assert_eq!(desk.text("store/acme/projects/sales/a.csv"), "1");
}
