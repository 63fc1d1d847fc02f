//! Ordinary commands and pipelines that must lose nothing and expose nothing.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Desk, Run, json_lines};

fn chmod(desk: &Desk, name: &str, mode: u32) {
    std::fs::set_permissions(desk.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn a_name_with_an_exclamation_mark_never_means_all_the_others() {
    let desk = Desk::new();
    desk.put("d/!notes", "1").put("d/thesis", "2").howdah(&["rm", "d/!notes"]).ok();
    desk.howdah(&["rm", "d/!notes"]).fails(1, &["does not exist"]);
    assert_eq!(desk.files("d"), ["thesis"]);
}

/// Reads the `first` files and then deletes `last`, while `late` arrives.
fn with_an_arrival(first: &str, last: &str, late: &str) -> (Run, Vec<String>) {
    let desk = Desk::new();
    // More than the channels hold, so that the step is still at these when the file arrives.
    for number in 0..40 {
        desk.put(&format!("in/day/{number}.csv"), vec![0; 1 << 20]);
    }
    desk.put("in/day/z.json", "2").put_text(
        "job.toml",
        &format!(
            "[[steps]]\nuse = 'file-ops.read'\nwith = {{ path = {first}, allow-empty = true }}\n\
             [[on-success]]\nuse = 'file-ops.delete'\nwith = {{ path = {last}, allow-empty = true, force = true }}"
        ),
    );
    let mut job = desk.start(&["run", "job.toml"]);
    // The job cannot end until its output is read, and by this byte it is done with two files.
    std::io::Read::read_exact(job.stdout.as_mut().unwrap(), &mut vec![0; (2 << 20) + 1]).unwrap();
    desk.put(&format!("in/{late}"), "3");
    (Run::of(job, b""), desk.files("in"))
}

#[test]
fn on_success_leaves_what_arrived_after_the_steps_had_looked() {
    for (pattern, late) in [
        ("'@/in/day/*'", "day/late"),
        ("['@/in/day/*.csv', '@/in/day/*.json']", "day/late.csv"),
        ("['@/in/missing/*', '@/in/day/*']", "missing/late"),
        ("'@/in/*/*'", "next/late"),
    ] {
        let (run, left) = with_an_arrival(pattern, pattern, late);
        assert_eq!(left, [late], "{pattern}");
        run.ok().says(&["new arrivals left: 1"]);
    }
    for whole in ["'@/in/*'", "'@/in'"] {
        let (run, left) = with_an_arrival("'@/in/*/*'", whole, "day/late");
        run.fails(1, &["holds a file that arrived"]);
        assert_eq!(left.len(), 42);
    }
    let (run, left) = with_an_arrival("'@/in/*/*'", "'@/in'", "../elsewhere");
    run.ok();
    assert!(left.is_empty());
}

#[test]
fn on_success_leaves_a_named_file_that_changed_after_it_was_read() {
    let (run, left) = with_an_arrival("'@/in/day/*'", "'@/in/day/0.csv'", "day/0.csv");
    run.fails(1, &["0.csv arrived or changed"]);
    assert_eq!(left.len(), 41);
    let (run, left) = with_an_arrival("'@/in/day/*'", "'@/in/day/0.csv'", "day/1.csv");
    run.ok();
    assert_eq!(left.len(), 40);
}

#[test]
fn a_copy_tells_of_an_old_file_that_it_leaves_out() {
    let desk = Desk::new();
    desk.put("in/a", "1").put("in/sub/.howdah-replaced-1", "the only copy");
    for copy in [&["cp", "-r", "in", "copied"][..], &["distcp", "in", "synced"]] {
        assert!(desk.howdah(copy).ok().stderr.contains("in/sub/.howdah-replaced-1 is left out"));
    }
}

#[test]
fn on_success_leaves_an_old_file_that_no_listing_showed() {
    let desk = Desk::new();
    desk.put("in/a", "1").put("in/.howdah-replaced-1", "the only copy");
    let job = "[[steps]]\nuse = 'file-ops.read'\nwith.path = '@/in/*'\n\
               [[on-success]]\nuse = 'file-ops.delete'\nwith = { path = '@/in', force = true }";
    desk.run(job, &[], "").fails(1, &["holds a file that arrived"]);
    assert_eq!(desk.text("in/.howdah-replaced-1"), "the only copy");
}

#[test]
fn on_success_removes_no_source_that_was_left_unwritten() {
    let read = "use = 'file-ops.read'\nwith.path = '@/in/a'\n[[steps]]";
    let ignore = "with = { file = '@/out/a', file-action = 'ignore' }";
    let distcp = "use = 'file-ops.distcp'\nwith = { sources = '@/in/a', destination = '@/out'";
    for steps in [
        format!("{read}\nuse = 'writer'\n{ignore}"),
        format!("{read}\nuse = 'writer.roll'\n{ignore}"),
        format!("{read}\nuse = 'zip-writer'\n{ignore}"),
        format!("{distcp}, update-type = 'skip' }}"),
        format!("{distcp}, update-type = 'update', dry-run = true }}"),
    ] {
        let desk = Desk::new();
        let job = |last: &str| format!("[[steps]]\n{steps}\n[[on-success]]\n{last}");
        let delete = job("use = 'file-ops.delete'\nwith.path = '@/in/a'");
        desk.put("in/a", "new").put("out/a", "other");
        desk.run(&delete, &[], "").fails(1, &["left a file unwritten"]);
        assert_eq!((desk.text("in/a"), desk.text("out/a")), ("new".into(), "other".into()));
        desk.run(&job("use = 'file-ops.mkdir'\nwith.path = '@/done'"), &[], "").ok();
        if !steps.contains("dry-run") {
            std::fs::remove_file(desk.path("out/a")).unwrap();
            desk.run(&delete, &[], "").ok();
            assert!(desk.files("in").is_empty());
        }
    }
}

#[test]
fn stray_spaces_and_capitals_work_or_are_named() {
    let desk = Desk::new();
    desk.put("in/a.csv", "1").put("in/b.log", "2").put("in/c", "3");
    let step = |name: &str, with: &str| format!("[[steps]]\nuse = '{name}'\nwith = {{ {with} }}");
    for (name, with) in [
        ("file-ops.list", "path = '@/in', file-filter = '*.csv '"),
        ("file-ops.mkdir", "path = ' @/new'"),
        ("writer", "file = ' @/new'"),
    ] {
        let run = desk.run(&step(name, with), &[], "x").says(&["with a space"]);
        assert_ne!(run.code, Some(0));
    }
    let with = "sources = '@/in', destination = '@/out', update-type = 'Update', \
                preserve = ['Times'], filters = ['.*log ']";
    desk.run(&step("file-ops.distcp", with), &[], "").ok();
    assert_eq!(desk.files("out"), ["a.csv", "c"]);
    desk.put("list", "\u{FEFF}in/a.csv\r\n\u{FEFF}in/c\r\n");
    desk.howdah(&["distcp", "-f", "list", "joined"]).ok();
    assert_eq!(desk.files("joined"), ["a.csv", "c"]);
}

#[test]
fn distcp_deletes_nothing_for_a_source_that_only_looks_filled() {
    let desk = Desk::new();
    desk.put("out/data", "1").put("marked/_SUCCESS", "").put("filters", ".*/_SUCCESS");
    desk.put("full/other", "2").howdah(&["mkdir", "unmounted"]).ok();
    for sources in [&["-filters", "filters", "marked"][..], &["full", "unmounted"]] {
        let command = [&["distcp", "-update", "-delete"], sources, &["out"]].concat();
        desk.howdah(&command).fails(1, &["has no files"]);
        assert_eq!(desk.text("out/data"), "1");
    }
    // The source's file is open as a rolling file.
    desk.put("full/.data.tmp", "12").howdah(&["distcp", "-update", "-delete", "full", "out"]).ok();
    assert_eq!(desk.text("out/data"), "1");
}

#[test]
fn a_list_means_a_name_with_spaces_around_it_only_if_there_is_one() {
    let desk = Desk::new();
    desk.put("in/a", "1").put("in/a ", "2").put("in/b", "3").put("list", "in/a \r\n  in/b\t\r\n");
    desk.howdah(&["distcp", "-f", "list", "out"]).ok();
    assert_eq!(desk.files("out"), ["a ", "b"]);
}

#[test]
fn what_is_private_stays_private() {
    let desk = Desk::new();
    desk.put("in/a", "1").put("in/key", "2").put("in/vault/b", "3").put("filters", ".*/vault");
    for (name, mode) in [("in", 0o755), ("in/a", 0o644), ("in/key", 0o600), ("in/vault", 0o700)] {
        chmod(&desk, name, mode);
    }
    desk.howdah(&["zip", "all.zip", "in"]).ok();
    desk.howdah(&["zip", "open.zip", "in/a"]).ok();
    desk.howdah(&["unzip", "all.zip", "--to", "out"]).ok();
    desk.howdah(&["unzip", "open.zip", "--to", "out"]).ok();
    desk.howdah(&["distcp", "-filters", "filters", "in", "copy"]).ok();
    let rolling = "[[steps]]\nuse = 'file-ops.read'\nwith.path = '@/in/key'\n\
                   [[steps]]\nuse = 'writer.roll'\nwith.file = '@/log'";
    desk.run(rolling, &["--errors", "errors"], "").ok();
    for name in ["all.zip", "out/in/key", "out/in/vault/b", "copy/vault", "log", "errors"] {
        assert_eq!(desk.mode(name) & 0o077, 0, "{name}");
    }
    chmod(&desk, "log", 0o664);
    desk.run(rolling, &[], "").ok();
    assert_eq!(desk.mode("log"), 0o664, "a file that is appended to keeps its readers");
    desk.put("usual", "");
    for name in ["open.zip", "out/a"] {
        assert_eq!(desk.mode(name) & 0o044, desk.mode("usual") & 0o044, "{name}");
    }
}

#[test]
fn a_slip_in_a_command_or_a_grant_is_refused() {
    let desk = Desk::new().with_env("HOWDAH_CONFIG", "howdah.toml");
    desk.put("f", "1").put_text("howdah.toml", "[stores.drop]\nurl = '@/drop'");
    desk.howdah(&["rm", "--store", "drop", "f"]).fails(2, &["no scheme is local"]);
    desk.howdah(&["rm", "-r", "--dry-run", "/"]).fails(1, &["root of a store"]);
    desk.howdah(&["ls", "--type", "flie"]).fails(2, &["`file`"]);
    assert!(desk.howdah(&["ls", "-C", "--type", "FILE"]).ok().text().contains("/f\n"));
    desk.put_text("howdah.toml", "[[grants]]\nplugin = '*'\ndeny = ['read']\non = '@/f '");
    desk.howdah(&["cat", "f"]).fails(2, &["ends with a space"]);
    desk.put_text("howdah.toml", "[[grants]]\nplugin = '*'\ndeny = ['read']\non = '@/'");
    desk.howdah(&["cat", "f"]).fails(2, &["/**"]);
    desk.put("howdah.toml", "audit-log = 'audit.jsonl '");
    desk.howdah(&["cat", "f"]).fails(2, &["ends with a space"]);
}

#[test]
fn a_feed_passes_over_blank_lines_and_names_a_bad_one() {
    let desk = Desk::new();
    let step =
        "use = 'writer.roll'\non-error = 'route'\nwith = { file = '@/f', write-as = 'jsonl' }";
    desk.put_text("job.toml", &format!("[[steps]]\n{step}"));
    desk.feed(&["run", "job.toml", "--lines", "--errors", "errors"], "1\n \r\nbad\n2\n").ok();
    assert_eq!(desk.text("f"), "1\n2\n");
    let errors = json_lines(&desk.text("errors"));
    assert_eq!((errors.len(), &errors[0]["original"]["line"]), (1, &3.into()));
    assert!(desk.text("errors").contains(": bad"));
}
