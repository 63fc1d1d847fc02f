//! What is particular to SFTP, FTP and SMB.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::destinations::assert_quick;
use super::fact;
use super::hdfs::Cluster;
use super::proxy::forward;
use super::stores::{Store, on_each};
use crate::support::{MIB, Run, noise};

fn log_in(store: &Store) -> Run {
    store.desk.howdah(&["login", &store.url("")])
}

#[test]
fn sftp_takes_each_kind_of_key() {
    let with_key = |key: &str| {
        Store::new("sftp").with("password", "").with("private-key", fact(&format!("/sftp/{key}")))
    };
    log_in(&with_key("private_key")).ok();
    log_in(&with_key("rsa_private_key")).ok();
    log_in(&with_key("encrypted_private_key").with("passphrase", fact("/sftp/passphrase"))).ok();
    assert_quick(log_in(&with_key("encrypted_private_key")), &["passphrase"]);
}

#[test]
fn sftp_talks_only_to_a_known_host() {
    let unpinned = || Store::new("sftp").with("fingerprint", "");
    assert_quick(log_in(&unpinned()), &["is not known", fact("/sftp/fingerprint")]);
    assert_quick(log_in(&unpinned().with("fingerprint", "SHA256:AAAA")), &["has changed"]);
    // The file has only the server's second choice of key.
    let (store, line) = (
        unpinned().with("known-hosts", "hosts"),
        std::fs::read_to_string(fact("/sftp/known_hosts")).unwrap(),
    );
    let (host, key) = line.trim().split_once(' ').unwrap();
    let other = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";
    store.desk.put("hosts", format!("# partners\r\n{host} {key}\r\n"));
    log_in(&store).ok();
    store.desk.put("hosts", format!("{host} {other}\n"));
    assert_quick(log_in(&store), &["has changed"]);
    store.desk.put("hosts", format!("{host} {key}\n@revoked * {key}\n"));
    assert_quick(log_in(&store), &["host key"]);

    let store = unpinned().with("password", "");
    store
        .desk
        .put(".home/.ssh/known_hosts", &line)
        .put(".home/.ssh/id_ed25519", std::fs::read(fact("/sftp/private_key")).unwrap());
    log_in(&store).ok();
    store.desk.put("howdah.toml", store.table("s") + &format!("[tenants.t]\nstores = ['s']\ngrants = [{{ plugin = '*', allow = ['list'], on = '{}/**' }}]", store.server));
    assert_quick(store.desk.howdah(&["stat", &store.url(""), "--tenant", "t"]), &["is not known"]);
}

#[test]
fn a_link_on_sftp_leads_out_of_no_grant_and_no_delete() {
    let store = Store::new("sftp");
    for name in ["mine/f", "theirs/f"] {
        store.desk.feed(&["write", &store.url(name)], name).ok();
    }
    symlink("../theirs", store.on_disk.as_ref().unwrap().join("mine/link")).unwrap();
    let grant =
        format!("{{ plugin = '*', allow = ['read', 'create'], on = '{}' }}", store.url("mine/**"));
    store.desk.put(
        "howdah.toml",
        store.table("s") + &format!("[tenants.t]\nstores = ['s']\ngrants = [{grant}]"),
    );
    for (command, name) in [("cat", "mine/link/f"), ("write", "mine/link/new")] {
        store
            .desk
            .feed(&[command, &store.url(name), "--tenant", "t"], "x")
            .fails(3, &["symbolic link"]);
    }
    store.desk.howdah(&["rm", "-r", &store.url("mine")]).ok();
    assert_eq!((store.names(), store.cat("theirs/f")), (vec!["theirs".into()], b"theirs/f".into()));
}

/// On FTPS this is also five transfers on one login, each of which must resume its TLS session.
#[test]
fn a_copy_is_never_more_open_than_its_source() {
    on_each(&["sftp", "ftp", "ftps", "ftp-mlsd"], |store| {
        let modes = [0o600, 0o400, 0o640, 0o444, 0o644];
        for mode in modes {
            let name = format!("in/{mode:o}");
            store.desk.put(&name, "line\r\nline\n");
            std::fs::set_permissions(store.desk.path(&name), PermissionsExt::from_mode(mode))
                .unwrap();
        }
        store.desk.howdah(&["distcp", "-update", "-m", "1", "in", &store.url("")]).ok();
        store.desk.howdah(&["get", &store.url(""), "back"]).ok();
        for mode in modes {
            let stored = store.on_disk.as_ref().unwrap().join(format!("{mode:o}"));
            assert_eq!(std::fs::read(&stored).unwrap(), b"line\r\nline\n");
            assert_eq!(
                [
                    stored.metadata().unwrap().permissions().mode() & 0o777,
                    store.desk.mode(&format!("back/{mode:o}"))
                ],
                [mode; 2]
            );
        }
    });
}

#[test]
fn ftp_shares_the_connections_that_a_server_allows() {
    use std::io::Write;
    let (store, listener) =
        (Store::new("ftp"), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, front) = (store.port(), listener.local_addr().unwrap().port());
    let passing = forward(move || port, || (Box::new(|_| true), Box::new(|_| true)));
    std::thread::spawn(move || {
        for (number, mut client) in listener.incoming().flatten().enumerate() {
            if number >= 2 {
                drop(client.write_all(
                    b"421 There are too many connections from your internet address.\r\n",
                ));
                continue;
            }
            let server = std::net::TcpStream::connect(passing).unwrap();
            for (mut from, mut to) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let store = store.through(front);
    for number in 0..200 {
        store.desk.put(&format!("in/{number}"), "x");
    }
    store.desk.howdah(&["distcp", "-update", "in", &store.url("")]).ok();
    assert_eq!(store.names().len(), 200);
}

#[test]
fn smb_shares_are_found_by_name() {
    let store = Store::new("smb");
    assert_quick(
        store.desk.feed(&["write", &format!("{}/missing/f", store.server)], "x"),
        &["the share missing does not exist"],
    );
    store
        .desk
        .howdah(&["rm", "-r", &format!("{}/data", store.server)])
        .fails(1, &["root of a store"]);
    let encrypted =
        store.url("f").replace("/data/", &format!("/{}/", fact("/samba/encrypted_share")));
    assert_quick(store.desk.feed(&["write", &encrypted], "x"), &["requires encryption"]);
    store.desk.feed(&["write", &store.url("f")], noise(3 * MIB)).ok();
    store
        .desk
        .tool(fact("/samba/client"), &[&format!("get {}/f fetched", &store.path["/data/".len()..])])
        .ok();
    assert!(store.desk.bytes("fetched") == noise(3 * MIB));
}

#[test]
fn webhdfs_is_reached_through_a_jump_host() {
    let (cluster, jump) = (Cluster::new(), Store::new("sftp"));
    let (sent, port) = (std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0)), jump.port());
    let counted = sent.clone();
    let count = move || -> (super::proxy::Tap, super::proxy::Tap) {
        let counted = counted.clone();
        let up = move |bytes: &mut [u8]| {
            counted.fetch_add(bytes.len(), std::sync::atomic::Ordering::SeqCst) < usize::MAX
        };
        (Box::new(up), Box::new(|_| true))
    };
    let jump = jump.through(forward(move || port, count).port());
    let lake = format!(
        "[stores.lake]\nurl = '{}'\nuser = 'hdfs'\nvia = 'jump'\n",
        fact("/hadoop/webhdfs")
    );
    let url = format!("{}{}/f", fact("/hadoop/webhdfs"), cluster.path);
    jump.desk
        .put("howdah.toml", jump.table("jump") + &lake)
        .feed(&["write", &url], noise(5 * MIB))
        .ok();
    assert!(
        cluster.cat("f") == noise(5 * MIB)
            && jump.desk.howdah(&["cat", &url]).ok().stdout == noise(5 * MIB)
    );
    assert!(
        sent.load(std::sync::atomic::Ordering::SeqCst) > 5 * MIB,
        "the DataNode was reached directly"
    );
    let jump = jump.with("password", "wrong");
    assert_quick(
        jump.desk.put("howdah.toml", jump.table("jump") + &lake).howdah(&["cat", &url]),
        &["refused the login"],
    );
    jump.desk
        .put("howdah.toml", lake.replace("jump", "lake"))
        .howdah(&["cat", &url])
        .fails(2, &["not an sftp store"]);
}

#[test]
fn a_share_that_ignores_case_loses_no_file() {
    let store = Store::new("smb");
    store.desk.put("in/KEEP.txt", "new").feed(&["write", &store.url("keep.txt")], "older").ok();
    store.desk.howdah(&["distcp", "-update", "-delete", "in", &store.url("")]).ok();
    assert_eq!(store.cat("KEEP.txt"), b"new");
    store
        .desk
        .put("two/a", "1")
        .put("two/A", "2")
        .howdah(&["distcp", "-update", "two", &store.url("")])
        .fails(1, &["two inputs"]);
}

#[test]
fn ftp_deletes_a_link_and_not_what_it_leads_to() {
    on_each(&["ftp", "ftp-mlsd"], |store| {
        for name in ["real/f", "tree/g"] {
            store.desk.feed(&["write", &store.url(name)], "kept").ok();
        }
        let folder = store.on_disk.as_ref().unwrap();
        symlink("real", folder.join("link"))
            .and(symlink("../real", folder.join("tree/link")))
            .unwrap();
        store.desk.howdah(&["rm", "-r", &store.url("link"), &store.url("tree")]).ok();
        assert_eq!((store.names(), store.cat("real/f")), (vec!["real".into()], b"kept".into()));
    });
}

#[test]
fn an_ftp_listing_that_is_short_is_an_error() {
    on_each(&["ftp", "ftps"], |store| {
        store.desk.feed(&["write", &store.url("shut/f")], "x").ok();
        store.desk.feed(&["write", &store.url("a ")], "x").fails(1, &["ends with a space"]);
        store.desk.howdah(&["chmod", "311", &store.url("shut")]).ok();
        store.desk.howdah(&["get", &store.url(""), "out"]).fails(1, &["the listing is not whole"]);
        store.desk.howdah(&["chmod", "755", &store.url("shut")]).ok();
    });
}

#[test]
fn sftp_keeps_hundreds_of_files_open() {
    let store = Store::new("sftp");
    for number in 0..300 {
        store.desk.put(&format!("in/{number:03}"), noise(1000 + number));
    }
    store.desk.howdah(&["distcp", "-update", "in", &store.url("")]).ok();
    let whole: Vec<_> = (0..300).flat_map(|number| noise(1000 + number)).collect();
    store.desk.put("large", noise(8 * MIB)).howdah(&["put", "large", &store.url("")]).ok();
    // The others are opened while the first is still being read.
    let run = store.desk.howdah(&["cat", &store.url("large"), &store.url("[0-9]*")]).ok();
    assert!(run.stdout[8 * MIB..] == whole);
}

#[test]
fn a_name_that_is_not_utf8_is_refused_and_not_altered() {
    use std::os::unix::ffi::OsStrExt;
    on_each(&["sftp", "ftp"], |store| {
        store.desk.feed(&["write", &store.url("f")], "x").ok();
        let odd = store.on_disk.as_ref().unwrap().join(std::ffi::OsStr::from_bytes(b"caf\xE9"));
        std::fs::write(odd, "y").unwrap();
        store.desk.howdah(&["rm", "-f", &store.url("*")]).fails(1, &["not UTF-8"]);
    });
}
