//! What every command has in common: exit codes, errors, signals and cleaning up.

use std::io::Write;
use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Desk, MIB, Run, json_lines, noise, wait_until};

#[test]
fn cat_prints_files_and_patterns_in_order() {
    let desk = Desk::new();
    desk.put("d/b.csv", "b").put("d/a.csv", "a").put("d/e/c.csv", "c").put("large", noise(5 * MIB));
    assert_eq!(desk.howdah(&["cat", "d/b.csv", "d/*.csv", "@/**/c.csv"]).ok().text(), "babc");
    assert!(desk.howdah(&["cat", "large"]).ok().stdout == noise(5 * MIB));
    desk.howdah(&["cat", "d"]).fails(1, &["is a folder"]);
    desk.howdah(&["cat", "d/*.xml"]).fails(1, &["nothing matches"]);
    desk.howdah(&["cat", "d/*.xml", "--allow-empty"]).ok();
    desk.howdah(&["cat", "d/[a.csv"]).fails(1, &["not closed"]);
}

#[test]
fn errors_are_json_with_the_option_in_either_place() {
    let desk = Desk::new();
    for (arguments, code, kind) in [
        (&["--json", "cat", "gone"][..], 1, "not-found"),
        (&["cat", "gone", "--json"], 1, "not-found"),
        (&["cat", "--json"], 2, "invalid"),
        (&["cat", "gopher://host/x", "--json"], 2, "unsupported"),
        (&["cat", "x", "--json", "--config", "gone.toml"], 2, "not-found"),
        (&["cat", "x", "--json", "--tenant", "nobody"], 2, "invalid"),
    ] {
        let [error] = &json_lines(&desk.howdah(arguments).fails(code, &[]).stderr)[..] else {
            panic!("not one error")
        };
        assert_eq!(error["error"], kind);
        assert!(error["message"].is_string() && error["resolution"].is_string(), "{error}");
    }
}

#[test]
fn a_closed_port_fails_within_five_seconds() {
    let desk = Desk::new();
    desk.feed(&["write", "warm"], "x").ok();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let run = desk
        .feed(&["write", &format!("hdfs://{address}/f")], "x")
        .fails(1, &[&address.to_string(), "refused", "server is up"]);
    assert!(run.elapsed < Duration::from_secs(5), "{:?}", run.elapsed);
    desk.howdah(&["cat", "hdfs:///f"]).fails(2, &["no host", "HADOOP_CONF_DIR"]);
}

fn writer_in_mid_upload(desk: &Desk, file: &str) -> Child {
    let (before, mut writer) = (desk.files("out").len(), desk.start(&["write", file]));
    writer.stdin.as_mut().unwrap().write_all(&noise(MIB)).unwrap();
    wait_until("a file is staged", || desk.files("out").len() > before);
    writer
}

#[test]
fn a_signal_cancels_and_cleans_up() {
    for signal in [Signal::INT, Signal::TERM] {
        let desk = Desk::new();
        let mut writer = writer_in_mid_upload(desk.put("out/f", "old"), "out/f");
        kill_process(Pid::from_child(&writer), signal).unwrap();
        let _still_open = writer.stdin.take();
        Run::of(writer, b"").fails(1, &["stopped"]);
        assert_eq!(desk.tree("out"), [("f".into(), b"old".into())].into());
    }
}

#[test]
fn a_later_run_sweeps_what_a_killed_one_staged_and_spares_a_live_one() {
    let desk = Desk::new();
    let (live, mut killed) =
        (writer_in_mid_upload(&desk, "out/live"), writer_in_mid_upload(&desk, "out/killed"));
    killed.kill().and_then(|()| killed.wait()).unwrap();
    desk.feed(&["write", "elsewhere"], "x").ok();
    assert_eq!(desk.files("out").len(), 1);
    Run::of(live, b"").ok();
    assert_eq!(desk.files("out"), ["live"]);
    assert_eq!(desk.files(".home/.local/state"), [""; 0]);
}

#[test]
fn a_reader_that_goes_away_ends_the_job_quietly() {
    let desk = Desk::new();
    let mut cat = desk.put("large", noise(20 * MIB)).start(&["cat", "large"]);
    drop(cat.stdout.take());
    assert_eq!(Run::of(cat, b"").fails(1, &[]).stderr, "");
}

#[test]
fn suggest_lists_folders_files_and_choices() {
    let desk = Desk::new();
    desk.put("d/a.csv", "").put("d/b.txt", "").put("d/2027/x", "").put("d/old/x", "");
    let suggest = |arguments: &[&str]| {
        desk.howdah(&[&["suggest", "--json"], arguments].concat()).ok().column("value")
    };
    assert_eq!(suggest(&["writer", "file", "directory=d"]), ["a.csv", "b.txt"]);
    assert_eq!(suggest(&["zip-reader", "file", "directory=@/d", "file-filter=*.csv"]), ["a.csv"]);
    assert_eq!(
        suggest(&["writer", "directory", "directory=d", "file-filter=2*"]),
        [desk.expand("@/d/2027")]
    );
    assert_eq!(suggest(&["writer", "file-action"]), ["overwrite", "append", "ignore", "error"]);
    assert_eq!(suggest(&["writer.roll", "write-as"]), ["binary", "text", "jsonl"]);
    desk.howdah(&["suggest", "writer", "fille"]).fails(2, &["Did you mean `file`"]);
}
