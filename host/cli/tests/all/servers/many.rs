//! Commands on many entries, which must not pay a round trip for each in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::proxy::{Tap, forward};
use super::stores::{Store, on_each};

/// Holds each request up for a moment, and keeps the most that were held at once.
fn crowd_at(port: u16) -> (u16, Arc<AtomicUsize>) {
    let (held, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let record = most.clone();
    let taps = move || -> (Tap, Tap) {
        let (held, most) = (held.clone(), most.clone());
        let hold = move |_: &mut [u8]| {
            most.fetch_max(held.fetch_add(1, SeqCst) + 1, SeqCst);
            std::thread::sleep(Duration::from_millis(50));
            held.fetch_sub(1, SeqCst) > 0
        };
        (Box::new(hold), Box::new(|_| true))
    };
    (forward(move || port, taps).port(), record)
}

#[test]
fn entries_are_asked_for_together() {
    let store = Store::new("s3");
    let (port, most) = crowd_at(store.port());
    let store = store.through(port);
    let (desk, [a, b, all_a, all_b]) =
        (&store.desk, ["a/", "b/", "a/*", "b/*"].map(|n| store.url(n)));
    let named: Vec<_> = (0..24).map(|number| store.url(&format!("a/{number}"))).collect();
    (0..24).for_each(|number| _ = desk.put(&format!("in/{number}"), "x"));
    let stat = ["stat"].into_iter().chain(named.iter().map(String::as_str)).collect::<Vec<_>>();
    for command in [
        &["mv", "in/*", &a][..],
        &stat,
        &["checksum", &all_a],
        &["count", &all_a],
        &["mv", &all_a, &b],
        &["cp", &all_b, &a],
        &["distcp", "-update", "-delete", "--allow-empty", "in", &a],
        &["rm", &b, "--before", "2999-01-01"],
    ] {
        most.store(0, SeqCst);
        desk.howdah(command).ok();
        assert!(most.load(SeqCst) > 4, "{command:?}: {most:?}");
    }
    desk.howdah(&["stat", &all_a, &all_b]).fails(1, &["nothing matches"]);
}

#[test]
fn many_entries_at_once_give_what_one_at_a_time_would() {
    on_each(&["hdfs", "webhdfs", "sftp", "ftp", "smb", "s3", "wasb"], |store| {
        let (desk, url) = (&store.desk, |name| store.url(name));
        let names: Vec<_> = (100..170).map(|number| number.to_string()).collect();
        names.iter().for_each(|name| _ = desk.put(&format!("in/{name}"), name));
        desk.howdah(&["mkdir", &url("a"), &url("b"), "out"]).ok();
        desk.howdah(&["mv", "in/*", &url("a")]).ok();
        assert_eq!(desk.howdah(&["cat", &url("a/*")]).ok().text(), names.concat());
        desk.howdah(&["mv", &url("a/*"), &url("b")]).ok();
        desk.howdah(&["rm", &url("b/1[0-3]?"), &url("b/1[0-4]?")]).ok();
        desk.howdah(&["mv", &url("b/*"), "out"]).ok();
        assert_eq!((desk.files("in").len(), desk.files("out")), (0, names[50..].to_vec()));
        desk.howdah(&["rm", &url("a"), &url("b")]).ok();
    });
}

#[test]
fn a_file_that_is_rewritten_after_the_listing_is_not_deleted_for_its_old_date() {
    let store = Store::new("s3");
    let (direct, port) = (Arc::new(store.twin()), store.port());
    store.desk.feed(&["write", &store.url("f")], "old").ok();
    // The store's times are whole seconds.
    std::thread::sleep(Duration::from_millis(2100));
    let cutoff = (jiff::Timestamp::now() - Duration::from_millis(1050)).to_string();
    let (url, writer) = (store.url("f"), direct.clone());
    let taps = move || -> (Tap, Tap) {
        let (url, writer) = (url.clone(), writer.clone());
        let rewrite = move |reply: &mut [u8]| {
            if String::from_utf8_lossy(reply).contains("<MaxKeys>1000<") {
                writer.desk.feed(&["write", &url, "--action", "overwrite"], "new").ok();
            }
            true
        };
        (Box::new(|_| true), Box::new(rewrite))
    };
    let store = store.through(forward(move || port, taps).port());
    store.desk.howdah(&["rm", &store.url(""), "--before", &cutoff]).ok();
    assert_eq!(store.cat("f"), b"new");
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    while let Some(start) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[start..start + old.len()].copy_from_slice(new);
    }
}

#[test]
fn files_that_are_moved_by_copying_keep_their_turn() {
    let store = Store::new("s3");
    let (desk, out) = (&store.desk, store.url("out/"));
    desk.put("d/f", "f").put("d/g", "g").put("z", "z");
    let moved = desk.howdah(&["mv", "d/f", "d", "z", &out, "--json"]).ok().column("path");
    assert_eq!(moved, ["out/f", "out/d", "out/z"].map(|name| store.url(name)));

    (10..50).for_each(|number| _ = desk.put(&format!("in/{number}"), "new"));
    desk.feed(&["write", &store.url("out/30")], "old").ok();
    let pipeline = format!(
        "[[steps]]\nuse = 'file-ops.move'\nwith = {{ source = '@/in/*', destination = '{out}' }}"
    );
    let told = desk.run(&pipeline, &[], "").fails(1, &["out/30", "exists"]).column("path");
    assert_eq!(told.len() + desk.files("in").len(), 40);
    assert_eq!((store.cat("out/30"), desk.text("in/30")), (b"old".into(), "new".into()));
}

#[test]
fn names_that_an_ftp_server_takes_for_one_do_not_replace_each_other() {
    let store = Store::new("ftp");
    let port = store.port();
    let taps = || -> (Tap, Tap) {
        let fold_case = |request: &mut [u8]| {
            replace(request, b"TWIN", b"twin");
            if request.starts_with(b"RNFR") {
                std::thread::sleep(Duration::from_millis(500));
            }
            true
        };
        (Box::new(fold_case), Box::new(|_| true))
    };
    store.desk.feed(&["write", &store.url("a/twin")], "a").ok();
    store.desk.feed(&["write", &store.url("b/twin")], "b").ok();
    let direct = store.twin();
    let store = store.through(forward(move || port, taps).port());
    let [a, b, top] = ["a/TWIN", "b/twin", ""].map(|name| store.url(name));
    store.desk.howdah(&["mv", &a, &b, &top]).fails(1, &["exists"]);
    let mut kept = direct.desk.howdah(&["cat", &direct.url("**twin")]).ok().stdout;
    kept.sort_unstable();
    assert_eq!(kept, b"ab");
}

#[test]
fn an_ftp_server_that_refuses_a_second_login_is_served_by_the_first() {
    let store = Store::new("ftp");
    let (port, connections) = (store.port(), AtomicUsize::new(0));
    (0..12).for_each(|number| _ = store.desk.put(&format!("in/{number}"), "x"));
    store.desk.howdah(&["distcp", "in", &store.url("d")]).ok();
    let taps = move || -> (Tap, Tap) {
        let is_first = connections.fetch_add(1, SeqCst) == 0;
        let limit = move |reply: &mut [u8]| {
            match is_first {
                true => std::thread::sleep(Duration::from_millis(20)),
                false => replace(reply, b"230 ", b"530 "),
            }
            true
        };
        (Box::new(|_| true), Box::new(limit))
    };
    let store = store.through(forward(move || port, taps).port());
    assert_eq!(
        store.desk.howdah(&["rm", &store.url("d/*"), "--json"]).ok().column("path").len(),
        12
    );
}

#[test]
fn a_match_has_the_status_that_its_name_would_give() {
    on_each(&["file", "hdfs", "webhdfs", "sftp", "ftp", "smb", "s3", "wasb"], |store| {
        store.desk.feed(&["write", &store.url("top/d/f")], "x").ok();
        store.desk.feed(&["write", &store.url("top/f")], "x").ok();
        let [all, folder, file] = ["top/*", "top/d", "top/f"].map(|name| store.url(name));
        let named = store.desk.howdah(&["stat", "--json", &folder, &file]).ok().text();
        assert_eq!(store.desk.howdah(&["stat", "--json", &all]).ok().text(), named);
    });
}
