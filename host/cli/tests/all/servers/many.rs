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
    let (desk, [a, b, all_a, all_b]) = (&store.desk, ["a/", "b/", "a/*", "b/*"].map(|n| store.url(n)));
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
