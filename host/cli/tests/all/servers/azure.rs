//! Blob Storage on Azurite and ADLS on a fake, judged by Microsoft's SDK and Hadoop's drivers.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::proxy::{Tap, forward, port_of};
use super::{assert_keeps_secret, fact, unique_name};
use crate::support::{Desk, MIB, Run, measure, noise};

const SERVERS: [&str; 2] = ["azurite", "adls"];
const ODD_NAME: &str = "a b%+#,é;=?.txt";

/// A folder of its own in one of the two accounts.
struct Account {
    desk: Desk,
    server: &'static str,
    folder: String,
}

impl Account {
    fn new(server: &'static str) -> Self {
        let desk = Desk::new().with_env("HOWDAH_CONFIG", "howdah.toml");
        let account = Self { folder: unique_name(&desk), desk, server };
        account.log_in(&format!("key = {:?}", account.fact("key")));
        account
    }

    fn fact(&self, name: &str) -> &'static str {
        fact(&format!("/{}/{name}", self.server))
    }

    fn root(&self) -> &'static str {
        if self.server == "adls" {
            "abfs://data@howdah.dfs.core.windows.net"
        } else {
            "wasb://data@howdah.blob.core.windows.net"
        }
    }

    fn log_in(&self, keys: &str) {
        self.log_in_at(self.fact("endpoint"), keys);
    }

    fn log_in_at(&self, endpoint: &str, keys: &str) {
        self.desk.put(
            "howdah.toml",
            format!("[stores.cloud]\nurl = {:?}\nendpoint = {endpoint:?}\n{keys}", self.root()),
        );
    }

    /// Logs in through a proxy that shows `tap` each request.
    fn log_in_through(&self, keys: &str, tap: impl Fn() -> Tap + Send + 'static) {
        let port = port_of(self.fact("endpoint"));
        let proxy = forward(move || port, move || (tap(), Box::new(|_| true)));
        self.log_in_at(&format!("http://{proxy}/howdah"), keys);
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.root(), self.folder)
    }

    fn sdk(&self, command: &str, name: &str, rest: &[&str]) -> Run {
        self.desk
            .tool(
                self.fact("command"),
                &[&[command, &format!("{}/{name}", self.folder)], rest].concat(),
            )
            .ok()
    }

    /// Hadoop's shell; `~/` stands for the folder.
    fn fs(&self, arguments: &[&str]) -> Run {
        let driver = if self.server == "adls" { "abfs" } else { "wasb" };
        let folder = format!("{}/{}/", self.fact(&format!("{driver}_url")), self.folder);
        let arguments: Vec<_> =
            arguments.iter().map(|argument| argument.replace("~/", &folder)).collect();
        let arguments: Vec<_> =
            ["fs"].into_iter().chain(arguments.iter().map(String::as_str)).collect();
        self.desk.tool(self.fact(&format!("{driver}_command")), &arguments).ok()
    }

    fn cat(&self, name: &str) -> Vec<u8> {
        self.desk.howdah(&["cat", &self.url(name)]).ok().stdout
    }
}

#[test]
fn microsofts_sdk_and_howdah_read_each_other() {
    for account in SERVERS.map(Account::new) {
        let (desk, content) = (&account.desk, noise(20 * MIB + 3));
        desk.put("file", &content);
        desk.howdah(&["put", "-", &account.url("empty")]).ok();
        desk.feed(&["write", &account.url(ODD_NAME)], &content).ok();
        assert!(account.sdk("get", ODD_NAME, &[]).stdout == content);
        let ways: &[&str] = if account.server == "adls" {
            &["put"]
        } else {
            &["put", "put-blocks", "put-append-blob"]
        };
        for way in ways {
            account.sdk(way, way, &["file"]);
            assert!(account.cat(way) == content, "{way}");
            for more in [&b"one"[..], &noise(9 * MIB)] {
                desk.feed(&["write", &account.url(way), "--action", "append"], more).ok();
            }
            assert!(
                account.sdk("get", way, &[]).stdout
                    == [&content[..], b"one", &noise(9 * MIB)].concat(),
                "{way}"
            );
        }
        desk.howdah(&["rm", "-r", &account.url("")]).ok();
    }
}

#[test]
fn hadoops_drivers_and_howdah_agree_on_bytes_folders_and_modes() {
    for account in SERVERS.map(Account::new) {
        let desk = &account.desk;
        desk.put("file", noise(MIB));
        desk.feed(&["write", &account.url("ours/file"), "--permissions", "640"], noise(MIB)).ok();
        desk.howdah(&["mkdir", &account.url("ours/hollow"), "-m", "750"]).ok();
        assert!(account.fs(&["-cat", "~/ours/file"]).stdout == noise(MIB));
        assert_eq!(
            account.fs(&["-stat", "%F %a", "~/ours/file", "~/ours/hollow"]).text(),
            "regular file 640\ndirectory 750\n"
        );

        account.fs(&["-mkdir", "-p", "~/theirs/hollow"]);
        account.fs(&["-put", "file", "~/theirs/file"]);
        account.fs(&["-touchz", "~/theirs/empty"]);
        account.fs(&["-chmod", "600", "~/theirs/file"]);
        let listing = desk.howdah(&["ls", &account.url("theirs"), "--json"]).ok();
        assert_eq!(listing.column("type"), ["file", "file", "directory"]);
        assert_eq!(listing.column("permission")[1], "600");
        assert!(account.cat("theirs/file") == noise(MIB));
    }
}

#[test]
fn every_form_of_url_and_of_credentials_reaches_the_same_file() {
    for account in SERVERS.map(Account::new) {
        let desk = &account.desk;
        desk.feed(&["write", &account.url("a")], "found").ok();
        let scheme = &account.root()[..4];
        assert_eq!(
            desk.howdah(&["cat", &format!("{scheme}:///data/{}/a", account.folder)]).ok().text(),
            "found"
        );
        assert_eq!(
            desk.howdah(&["cat", &account.url("a").replacen("://", "s://", 1)]).ok().text(),
            "found"
        );

        account.log_in(&format!("sas = {:?}", account.fact("sas")));
        let signature = account.fact("sas").split("sig=").nth(1).unwrap();
        for command in [
            ["cp", &account.url("a"), &account.url(ODD_NAME)],
            ["mv", &account.url(ODD_NAME), &account.url("b")],
        ] {
            assert_keeps_secret(
                &desk.howdah(&[&command[..], &["--log-level", "trace"]].concat()).ok(),
                &[&signature[..12]],
            );
        }
        assert_eq!(account.cat("b"), b"found");
    }
    let account = Account::new("adls");
    let principal = ["tenant_id", "client_id", "client_secret", "authority"]
        .map(|key| format!("{} = {:?}\n", key.replace('_', "-"), account.fact(key)))
        .concat();
    let gen1 = format!(
        "[stores.old]\nurl = 'adl://howdah'\nendpoint = {:?}\n{principal}",
        account.fact("gen1_endpoint")
    );
    account.log_in(&format!("{principal}{gen1}"));
    let (desk, old) =
        (&account.desk, format!("adl://howdah.azuredatalakestore.net/{}", account.folder));
    desk.feed(&["write", &old], "by token").ok();
    desk.howdah(&["mkdir", &account.url("")]).ok();
    let moved = desk
        .howdah(&[
            "mv",
            &format!("adl://howdah/{}", account.folder),
            &account.url("moved"),
            "--log-level",
            "trace",
        ])
        .ok();
    assert_keeps_secret(&moved, &[&account.fact("client_secret")[..16], "eyJfake"]);
    assert_eq!(account.sdk("get", "moved", &[]).text(), "by token");
    account.log_in(&principal.replace(account.fact("client_secret"), "a-wrong-secret"));
    assert_keeps_secret(
        &desk.howdah(&["ls", &account.url(""), "--json"]).fails(1, &["unauthenticated", "secret"]),
        &["a-wrong-secret"],
    );
}

#[test]
fn wrong_credentials_fail_at_once_and_are_never_shown() {
    for account in SERVERS.map(Account::new) {
        let wrong_key = format!("AAAA{}", &account.fact("key")[4..]);
        let cases = [
            ("key", &*wrong_key, "key"),
            ("sas", account.fact("expired_sas"), "expired"),
            ("sas", account.fact("read_only_sas"), "permission"),
        ];
        for (key, secret, cause) in cases {
            let requests = Arc::new(AtomicUsize::new(0));
            let counted = requests.clone();
            account.log_in_through(&format!("{key} = {secret:?}"), move || {
                let counted = counted.clone();
                Box::new(move |chunk| {
                    counted.fetch_add(
                        usize::from(chunk.windows(8).any(|word| word == b"HTTP/1.1")),
                        SeqCst,
                    );
                    true
                })
            });
            let run = account
                .desk
                .feed(&["write", &account.url("a"), "--log-level", "trace", "--retries", "3"], "x")
                .fails(1, &[cause]);
            assert_keeps_secret(&run, &[&secret[secret.len() - 24..][..16]]);
            assert!(run.elapsed < Duration::from_secs(5));
            assert!(key != "key" || requests.load(SeqCst) == 1, "a refusal was retried");
        }
    }
}

#[test]
fn uploads_to_one_name_do_not_mix() {
    for account in SERVERS.map(Account::new) {
        if account.server == "azurite" {
            account.sdk("stage", "file", &["a block id of some other length"]);
        }
        let inputs = [noise(30 * MIB), noise(30 * MIB + 1)];
        let mut writers = [(); 2].map(|()| account.desk.start(&["write", &account.url("file")]));
        for start in (0..30).step_by(10).map(|mib| mib * MIB) {
            for (writer, input) in writers.iter_mut().zip(&inputs) {
                // The loser may end early.
                let _ = writer.stdin.as_mut().unwrap().write_all(&input[start..start + 10 * MIB]);
            }
        }
        let runs: Vec<_> = writers
            .into_iter()
            .zip(&inputs)
            .map(|(writer, input)| (Run::of(writer, &input[30 * MIB..]), input))
            .collect();
        let winner = runs
            .iter()
            .rfind(|(run, _)| run.code == Some(0))
            .unwrap_or_else(|| panic!("{}", runs[0].0.stderr));
        assert!(account.cat("file") == *winner.1);
        account.desk.howdah(&["rm", "-r", &account.url("")]).ok();
    }
}

#[test]
fn a_blob_of_over_a_hundred_blocks_is_whole() {
    let account = Account::new("azurite");
    let (desk, url) = (&account.desk, account.url("large"));
    measure(desk.start(&["write", &url]), 808);
    assert_eq!(measure(desk.start(&["cat", &url]), 0).0, 808 << 20);
    desk.howdah(&["rm", &url]).ok();
}

#[test]
fn a_part_that_arrives_late_lands_in_its_place() {
    for account in SERVERS.map(Account::new) {
        let parts = Arc::new(AtomicUsize::new(0));
        let seen = parts.clone();
        account.desk.feed(&["write", &account.url("file")], "old").ok();
        account.log_in_through(&format!("key = {:?}", account.fact("key")), move || {
            let seen = seen.clone();
            Box::new(move |chunk| {
                let head = String::from_utf8_lossy(&chunk[..chunk.len().min(300)]);
                if (head.contains("action=append") || head.contains("blockid="))
                    && seen.fetch_add(1, SeqCst) == 0
                {
                    std::thread::sleep(Duration::from_secs(1));
                }
                true
            })
        });
        account
            .desk
            .feed(&["write", &account.url("file"), "--action", "append"], noise(20 * MIB))
            .ok();
        assert!(parts.load(SeqCst) >= 3);
        assert!(account.cat("file") == [b"old", &noise(20 * MIB)[..]].concat());
    }
}

#[test]
fn a_trailing_dot_is_refused_before_any_request() {
    for account in SERVERS.map(Account::new) {
        let connections = Arc::new(AtomicUsize::new(0));
        let counted = connections.clone();
        account.log_in_through(&format!("key = {:?}", account.fact("key")), move || {
            counted.fetch_add(1, SeqCst);
            Box::new(|_| true)
        });
        let run = account.desk.feed(&["write", &account.url("x.")], "new").says(&["x.", "dot"]);
        assert_ne!(run.code, Some(0));
        assert_eq!(connections.load(SeqCst), 0);
    }
}

#[test]
fn long_listings_and_deletes_are_continued() {
    let account = Account::new("adls");
    let desk = &account.desk;
    for index in 0..1100 {
        desk.put(&format!("many/{index}"), "");
    }
    desk.howdah(&["distcp", "many", &account.url("many")]).ok();
    assert_eq!(desk.howdah(&["ls", "-C", &account.url("many")]).ok().text().lines().count(), 1100);
    desk.howdah(&["rm", "-r", &account.url("many")]).ok();
    assert_eq!(desk.howdah(&["ls", &account.url("")]).ok().text(), "");
}

#[test]
fn an_append_keeps_the_old_blocks_whatever_is_staged_under_their_ids() {
    let account = Account::new("azurite");
    account.desk.put("old", "old");
    account.sdk("put-blocks", "f", &["old"]);
    account.sdk("restage", "f", &[]);
    account.sdk("tag", "f", &["keep=7 years"]);
    account.desk.feed(&["write", &account.url("f"), "--action", "append"], "er").ok();
    account.desk.howdah(&["mv", &account.url("f"), &account.url("g")]).ok();
    account.desk.howdah(&["chown", "zoë", &account.url("g")]).ok();
    assert_eq!(account.sdk("get", "g", &[]).text(), "older");
    assert_eq!(account.sdk("tag", "g", &[]).text(), "{\"keep\": \"7 years\"}\n");
    assert_eq!(
        account.desk.howdah(&["stat", "--json", &account.url("g")]).ok().column("owner"),
        ["zoë"]
    );
}
