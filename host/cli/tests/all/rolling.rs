//! `writer.roll` in pipelines.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use crate::support::{Desk, Run, wait_until};

fn pipeline(settings: &str) -> String {
    format!(
        "[[steps]]\nuse = 'writer.roll'\nwith = {{ directory = '@/out', file = 'e.log', {settings} }}"
    )
}

fn roll(desk: &Desk, settings: &str, input: &str) -> Run {
    desk.run(&pipeline(settings), &["--lines"], input)
}

fn start(desk: &Desk, settings: &str, input: &str) -> Child {
    let mut child =
        desk.put_text("feed.toml", &pipeline(settings)).start(&["run", "feed.toml", "--lines"]);
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    child
}

fn contents(desk: &Desk) -> Vec<String> {
    desk.tree("out").into_values().map(|content| String::from_utf8(content).unwrap()).collect()
}

#[test]
fn file_actions() {
    let desk = Desk::new();
    assert_eq!(roll(&desk, "", "").ok().text(), "");
    assert_eq!(desk.files("out"), [""; 0]);
    assert_eq!(roll(&desk, "permissions = 640", "1\n2\n").ok().column("result"), ["created"]);
    assert_eq!(roll(&desk, "", "3\n").ok().column("result"), ["appended"]);
    assert_eq!(roll(&desk, "file-action = 'ignore'", "4\n").ok().column("result"), ["ignored"]);
    roll(&desk, "file-action = 'error'", "5\n").fails(1, &["already exists"]);
    assert_eq!(contents(&desk), ["1\n2\n3\n"]);
    assert_eq!(
        roll(&desk, "file-action = 'overwrite'", "6\n").ok().column("result"),
        ["overwritten"]
    );
    assert_eq!((contents(&desk), desk.mode("out/e.log")), (vec!["6\n".into()], 0o640));
}

#[test]
fn text_is_a_line_and_jsonl_is_checked() {
    let desk = Desk::new();
    roll(&desk, "write-as = 'text', encoding = 'UTF-16'", "a\nb").ok();
    assert_eq!(desk.bytes("out/e.log"), b"\xFE\xFF\0a\0\n\0b\0\n");

    let desk = Desk::new();
    desk.run(
        &pipeline("write-as = 'jsonl'"),
        &[],
        "{\r\n  \"a b\\\" \": [1.50,\n 12345678901234567890123]\n}\n",
    )
    .ok();
    roll(&desk, "write-as = 'jsonl'", "2\n{bad}\n3\n").fails(1, &["not one JSON value"]);
    assert_eq!(
        desk.tree("out"),
        [("e.log".into(), b"{\"a b\\\" \":[1.50,12345678901234567890123]}\n2\n".into())].into()
    );
}

#[test]
fn size_rollover_never_splits_a_message() {
    let desk = Desk::new();
    let run =
        roll(&desk, "rollover-size = 10", "aaa\nbbb\nccc\na very long line\ndddd\neeee\nf\n").ok();
    assert_eq!(
        contents(&desk),
        ["aaa\nbbb\n", "ccc\n", "a very long line\n", "dddd\neeee\n", "f\n"]
    );
    assert_eq!(run.column("bytes"), ["8", "4", "17", "10", "2"]);
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    for name in desk.files("out") {
        let time = name
            .strip_prefix(&format!("e_{host}_"))
            .unwrap()
            .replace(|c: char| c.is_ascii_digit(), "0");
        assert_eq!(time, "00000000T000000000Z.log");
    }
}

#[test]
fn time_rollover_fires_while_idle() {
    let desk = Desk::new();
    let mut feed = start(&desk, "rollover-time = '200ms'", "first\n");
    let closed = BufReader::new(feed.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(closed.contains("\"bytes\":6"), "{closed}");
    Run::of(feed, b"second\n").ok();
    assert_eq!(contents(&desk), ["first\n", "second\n"]);
}

#[test]
fn no_second_writer_can_take_the_open_file() {
    let desk = Desk::new();
    let feed = start(&desk, "", "1\n");
    wait_until("it is written", || contents(&desk) == ["1\n"]);
    assert_eq!(desk.files("out"), [".e.log.tmp"]);
    roll(&desk, "", "2\n").fails(1, &["another writer"]);
    desk.put("howdah.toml", "state-dir = 'another-machine'");
    roll(&desk, "", "2\n").fails(1, &["another writer"]);
    Run::of(feed, b"3\n").ok();
    assert_eq!(desk.tree("out"), [("e.log".into(), b"1\n3\n".into())].into());
}

#[test]
fn what_a_crash_left_is_finished_by_the_next_open() {
    for (settings, after) in [
        ("", &["1\n2\n"][..]),
        ("file-action = 'overwrite'", &["1\n2\n"]),
        ("rollover-size = '1MiB'", &["1\n", "2\n"]),
    ] {
        let desk = Desk::new();
        let mut feed = start(&desk, settings, "1\n");
        wait_until("it is written", || contents(&desk) == ["1\n"]);
        feed.kill().and_then(|()| feed.wait()).unwrap();
        roll(&desk, settings, "2\n").ok().says(&["files recovered: 1"]);
        assert_eq!(contents(&desk), after);
        assert!(desk.files("out").iter().all(|name| !name.ends_with(".tmp")));
    }
}

#[test]
fn a_message_that_a_crash_tore_is_completed() {
    let desk = Desk::new();
    let (line, script) =
        ("x".repeat(3000) + "\n", "ulimit -f 16; exec \"$0\" run feed.toml --lines");
    roll(&desk, "", &line.repeat(2)).ok();
    desk.put_text("feed.toml", &pipeline(""));
    // The system kills the process at 8 KiB: past the journal, and inside the third line.
    Run::of(
        desk.program("sh", &["-c", script, env!("CARGO_BIN_EXE_howdah")]).spawn().unwrap(),
        line.as_bytes(),
    );
    assert_eq!(desk.bytes("out/.e.log.tmp").len(), 8192);
    roll(&desk, "", "next\n").ok();
    assert_eq!(contents(&desk), [line.repeat(3) + "next\n"]);
}

#[test]
fn a_torn_line_from_another_machine_does_not_spoil_the_next() {
    let desk = Desk::new();
    roll(desk.put("out/.e.log.tmp", "1\n{\"to"), "write-as = 'jsonl'", "2\n").ok();
    assert_eq!(contents(&desk), ["1\n{\"to\n2\n"]);
}

#[test]
fn messages_land_even_if_the_name_is_taken_meanwhile() {
    let desk = Desk::new();
    roll(desk.put("out/.e.log.tmp", "1\n").put("out/e.log", "other"), "", "2\n")
        .ok()
        .says(&["another name"]);
    assert_eq!(contents(&desk), ["other", "1\n2\n"]);
}
