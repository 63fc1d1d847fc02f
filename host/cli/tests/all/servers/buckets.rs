//! S3 and Google Cloud Storage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use super::destinations::assert_quick;
use super::fact;
use super::proxy::{Tap, forward};
use super::stores::{Store, on_each};
use crate::support::served::Listener;
use crate::support::{Desk, MIB, noise, wait_until};

#[test]
fn names_are_stored_as_given_and_every_url_form_is_the_same_bucket() {
    let (store, name) = (Store::new("s3"), "a+b %2F*[x]{y}~#?=é");
    store.desk.feed(&["write", &store.url(name)], "x").ok();
    assert_eq!(store.names(), [name]);
    for start in ["s3a://data", "S3:///data", "s3:///data@s3.us-east-1.amazonaws.com"] {
        assert_eq!(
            store.desk.howdah(&["cat", &format!("{start}{}/{name}", store.path)]).ok().text(),
            "x"
        );
    }
    let run = store.desk.howdah(&["cat", "s3://AKIA:hunter2@data/f"]).fails(2, &["bucket's name"]);
    assert!(!run.stderr.contains("hunter2"));
}

#[test]
fn a_copy_needs_no_folder_to_exist() {
    let store = Store::new("s3");
    let desk = store.desk.put("f", "x");
    desk.howdah(&["cp", "f", &store.url("a/g")]).ok();
    desk.howdah(&["cp", "f", &format!("{}/", store.url("b"))]).ok();
    for path in ["a/g", "b/f"] {
        assert_eq!(desk.howdah(&["cat", &store.url(path)]).ok().text(), "x");
    }
}

#[test]
fn a_missing_bucket_is_named() {
    on_each(&["s3", "gs"], |store| {
        for command in ["write", "cat", "ls"] {
            assert_quick(
                store.desk.feed(&[command, &format!("{}://missing/d/f", store.name)], "x"),
                &["the bucket missing does not exist"],
            );
        }
    });
}

#[test]
fn the_operators_variables_need_no_configuration() {
    let store = Store::new("s3");
    Desk::new().howdah(&["cat", &store.url("f")]).fails(1, &["there are no credentials"]);
    let desk = Desk::new()
        .with_env("AWS_ACCESS_KEY_ID", fact("/minio/access_key"))
        .with_env("AWS_SECRET_ACCESS_KEY", fact("/minio/secret_key"))
        .with_env("AWS_ENDPOINT_URL", fact("/minio/endpoint"));
    desk.feed(&["write", &store.url("f")], "x").ok();
    let store = Store::new("gs").with("service-account", "");
    let desk = Desk::new().with_env("GOOGLE_APPLICATION_CREDENTIALS", fact("/gcs/service_account"));
    desk.put("howdah.toml", store.table("s"))
        .feed(&["--config", "howdah.toml", "write", &store.url("f")], "x")
        .ok();
}

#[test]
fn a_store_that_says_so_asks_its_metadata_service() {
    let keys = serde_json::json!({"AccessKeyId": "ASIAROLE", "SecretAccessKey": "s", "Token": "session", "Expiration": "2099-01-01T00:00:00Z"});
    let service = Listener::start(move |head, _| match head.split(' ').nth(1).unwrap() {
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => (200, "role".into()),
        "/latest/meta-data/iam/security-credentials/role" => (200, keys.to_string()),
        path if path.starts_with("/computeMetadata/") => {
            (200, r#"{"access_token": "ya29", "expires_in": 3599}"#.into())
        }
        _ => (403, String::new()),
    });
    for (scheme, proof) in [("s3", "x-amz-security-token: session"), ("gs", "Bearer ya29")] {
        let (desk, url) = (Desk::new(), &service.url);
        desk.put("howdah.toml", format!("stores.s = {{ url = '{scheme}://b', endpoint = '{url}', credentials = 'instance', authority = '{url}' }}"));
        desk.howdah(&["--config", "howdah.toml", "cat", &format!("{scheme}://b/f")])
            .fails(1, &["403"]);
        assert!(service.requests.lock().unwrap().last().unwrap().0.contains(proof));
    }
}

/// The repeated request fails on its own success, and must be neither an error nor a second append.
#[test]
fn a_lost_reply_to_a_commit_is_made_up_for() {
    on_each(&["s3", "gs"], |store| {
        let (to_lose, port) = (Arc::new(AtomicI64::new(0)), store.port());
        let left = to_lose.clone();
        let taps = move || {
            let (is_doomed, left) = (Arc::new(AtomicBool::new(false)), left.clone());
            let doom = is_doomed.clone();
            let up: Tap = Box::new(move |request| {
                let head = String::from_utf8_lossy(&request[..request.len().min(2000)]);
                let is_commit = (head.starts_with("PUT") && !head.contains("uploadId")
                    || head.starts_with("POST"))
                    && ["\nif-none-match", "\nif-match", "\nx-goog-if-generation-match"]
                        .iter()
                        .any(|header| head.contains(header));
                doom.fetch_or(is_commit && left.swap(0, SeqCst) > 0, SeqCst);
                true
            });
            (up, Box::new(move |_: &mut [u8]| !is_doomed.load(SeqCst)) as Tap)
        };
        let store = store.through(forward(move || port, taps).port());
        for length in [5, 9 * MIB] {
            let (name, content) = (length.to_string(), noise(length));
            for action in ["error", "append"] {
                to_lose.store(1, SeqCst);
                store.desk.feed(&["write", &store.url(&name), "--action", action], &content).ok();
                assert_eq!(to_lose.load(SeqCst), 0, "no reply was lost");
            }
            assert!(store.cat(&name) == content.repeat(2));
        }
        assert_eq!(store.names().len(), 2);
    });
}

#[test]
fn racing_appends_lose_nothing_in_silence() {
    on_each(&["s3", "gs"], |store| {
        for start in [5, 9 * MIB] {
            store.desk.feed(&["write", &store.url("f")], vec![b'-'; start]).ok();
            let append = |letter: u8| {
                (store.desk.feed(&["write", &store.url("f"), "--action", "append"], [letter]).code
                    == Some(0))
                .then_some(letter)
            };
            let acknowledged: Vec<_> = std::thread::scope(|scope| {
                let racing: Vec<_> =
                    (b'a'..b'g').map(|letter| scope.spawn(move || append(letter))).collect();
                racing.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
            });
            let mut added = store.cat("f").split_off(start);
            added.sort_unstable();
            assert!(!added.is_empty() && added == acknowledged, "{added:?} for {acknowledged:?}");
        }
        assert!(!store.has_unfinished_upload());
    });
}

#[test]
fn a_copy_counts_only_with_its_result() {
    let (store, spoilt) = (Store::new("s3"), b"<CopyObjectResult");
    store.desk.feed(&["write", &store.url("a")], "only copy").ok();
    let port = store.port();
    // The copy is spoilt on its way, and the refusal comes back as a success.
    let taps = move || -> (Tap, Tap) {
        let up = |request: &mut [u8]| {
            request
                .windows(17)
                .position(|window| window == b"x-amz-copy-source")
                .into_iter()
                .for_each(|at| request[at + 20] = b'x');
            true
        };
        let down = move |reply: &mut [u8]| {
            assert!(!reply.windows(spoilt.len()).any(|window| window == spoilt));
            if reply.starts_with(b"HTTP/1.1 403") {
                reply[9..12].copy_from_slice(b"200");
            }
            true
        };
        (Box::new(up), Box::new(down))
    };
    let store = store.through(forward(move || port, taps).port());
    store
        .desk
        .howdah(&["mv", "-f", &store.url("a"), &store.url("b")])
        .fails(1, &["SignatureDoesNotMatch"]);
    assert_eq!((store.names(), store.cat("a")), (vec!["a".into()], b"only copy".into()));
}

#[test]
fn control_characters_and_markup_in_a_name_stay_text() {
    let (store, name) = (Store::new("s3"), "a\x03\t<Key><b c='&amp;'>");
    store.desk.feed(&["write", &store.url(name)], noise(9 * MIB)).ok();
    assert_eq!(
        store.desk.howdah(&["ls", "--json", &store.url("")]).ok().column("path"),
        [store.url(name)]
    );
    assert!(store.cat(name) == noise(9 * MIB));
}

#[test]
fn tags_outlive_a_rename_and_an_append() {
    let store = Store::new("s3");
    let tagged = ["--header-upload", "x-amz-tagging: keep=7%20years"];
    store.desk.put("f", "x");
    store.rclone(&[&["copyto", "f", &format!("{}/f", store.remote())][..], &tagged].concat());
    store.desk.howdah(&["mv", &store.url("f"), &store.url("g")]).ok();
    store.desk.feed(&["write", &store.url("g"), "--action", "append"], "y").ok();
    let head = store.rclone(&["cat", &format!("{}/g", store.remote()), "--dump", "headers"]);
    assert_eq!(head.text(), "xy");
    head.says(&["X-Amz-Tagging-Count: 1"]);
}

#[test]
fn the_parts_of_a_killed_append_or_move_are_swept() {
    let store = Store::new("s3");
    store.desk.feed(&["write", &store.url("f")], noise(9 * MIB)).ok();
    let (is_held, port) = (Arc::new(AtomicBool::new(false)), store.port());
    let holds = is_held.clone();
    let taps = move || -> (Tap, Tap) {
        let holds = holds.clone();
        let up = move |request: &mut [u8]| {
            let is_part = request.windows(11).any(|window| window == b"partNumber=");
            if is_part {
                holds.store(true, SeqCst);
                wait_until("the client is killed", || !holds.load(SeqCst));
            }
            !is_part
        };
        (Box::new(up), Box::new(|_: &mut [u8]| true))
    };
    let store = store.through(forward(move || port, taps).port());
    let (from, to) = (store.url("f"), store.url("moved"));
    for command in [&["write", &from, "--action", "append"][..], &["mv", &from, &to]] {
        let mut job = store.desk.start(command);
        // A move does not read it, and may have closed it.
        drop(std::io::Write::write_all(&mut job.stdin.take().unwrap(), b"x"));
        wait_until("a part is sent", || is_held.load(SeqCst));
        job.kill().and_then(|()| job.wait()).unwrap();
        is_held.store(false, SeqCst);
        assert!(store.has_unfinished_upload());
        store.desk.feed(&["write", &store.url("g")], "x").ok();
        assert!(!store.has_unfinished_upload());
        assert_eq!(store.names(), ["f", "g"]);
    }
}

#[test]
fn a_slow_upload_that_keeps_moving_outlasts_the_idle_timeout() {
    let store = Store::new("s3");
    let (port, content) = (store.port(), noise(40 * MIB));
    let taps = || -> (Tap, Tap) {
        let up = |chunk: &mut [u8]| {
            std::thread::sleep(std::time::Duration::from_nanos(300 * chunk.len() as u64));
            true
        };
        (Box::new(up), Box::new(|_: &mut [u8]| true))
    };
    let slow = store.twin().with("idle-timeout", "2s").through(forward(move || port, taps).port());
    slow.desk.feed(&["write", &slow.url("f"), "--retries", "0"], &content).ok();
    assert!(store.cat("f") == content);
}
