//! File operations that need a cluster: trash, quotas, open files, viewfs and other stores.

use std::io::Write;

use super::hdfs::Cluster;
use super::proxy::FlakyHdfs;
use super::{fact, hadoop_xml, unique_name};
use crate::distcp::counts;
use crate::support::{MIB, Run, noise, wait_until};

#[test]
fn update_sees_one_changed_byte_between_stores_with_other_blocks() {
    let cluster = Cluster::new();
    let desk = &cluster.desk;
    desk.put("in/large", noise(3 * MIB)).put("in/d/small", "abc");
    let web = format!("{}{}/web", fact("/hadoop/webhdfs"), cluster.path);
    let hops = [
        ("in", &*cluster.url("native"), "-Ddfs.blocksize=1m"),
        (&cluster.url("native"), &web, "-Ddfs.blocksize=2m"),
        (&web, "back", "-v"),
    ];
    let sync = || {
        hops.map(|(from, to, flag)| {
            counts(desk.howdah(&["distcp", flag, "-update", "-pt", from, to, "--json"]))[0]
        })
    };
    assert_eq!([sync(), sync()], [[2; 3], [0; 3]]);
    crate::distcp::change_unnoticeably(desk, "in/large");
    assert_eq!(sync(), [1; 3]);
    assert!(desk.tree("back") == desk.tree("in"));
}

#[test]
fn what_is_deleted_goes_to_the_trash() {
    let cluster = Cluster::new();
    let desk = &cluster.desk;
    let trash = format!("/user/hdfs/.Trash/Current{}", cluster.path);
    for (server, content) in [(fact("/hadoop/url"), "first"), (fact("/hadoop/webhdfs"), "second")] {
        let url = format!("{server}{}/file", cluster.path);
        desk.feed(&["write", &url], content).ok();
        assert!(desk.howdah(&["rm", &url]).ok().text().contains(&trash));
    }
    desk.put("in/kept", "").feed(&["write", &cluster.url("stale")], "third").ok();
    assert_eq!(
        counts(desk.howdah(&["distcp", "-update", "-delete", "in", &cluster.url(""), "--json"])),
        [1, 0, 1, 0]
    );
    assert_eq!(cluster.names(), ["kept"]);
    assert_eq!(cluster.fs(&["-cat", &format!("{trash}/*")]).ok().text(), "firstsecondthird");
    desk.howdah(&["rm", "-r", fact("/hadoop/url")]).fails(1, &["root"]);
}

#[test]
fn what_is_deleted_after_the_trash_was_emptied_is_in_the_trash() {
    let mut cluster = Cluster::new();
    let user = unique_name(&cluster.desk);
    let [home, folder] = [format!("/user/{user}"), cluster.path.clone()];
    cluster.fs(&["-mkdir", "-p", &home, &folder]).ok();
    cluster.fs(&["-chown", &user, &home, &folder]).ok();
    cluster.desk.environment.push(("HADOOP_USER_NAME".into(), user));
    let (desk, trash) = (&cluster.desk, format!("{}{home}/.Trash", fact("/hadoop/url")));
    (0..20).for_each(|number| _ = desk.put(&format!("in/{number}"), "x"));
    desk.howdah(&["cp", "in", &cluster.url("in")]).ok();
    desk.howdah(&["rm", &cluster.url("in/0")]).ok();
    let files: Vec<_> = (1..20).map(|number| cluster.url(&format!("in/{number}"))).collect();
    let command: Vec<_> =
        ["rm", "-r", &trash].into_iter().chain(files.iter().map(|f| &**f)).collect();
    desk.howdah(&command).ok();
    let kept = desk.howdah(&["cat", &format!("{trash}/Current{folder}/in/*")]).ok().text();
    assert_eq!(kept, "x".repeat(19));
}

#[test]
fn a_full_quota_loses_nothing() {
    let cluster = Cluster::new();
    let desk = &cluster.desk;
    desk.put("file", noise(MIB)).feed(&["write", &cluster.url("file")], "old").ok();
    desk.tool(fact("/hadoop/command"), &["dfsadmin", "-setSpaceQuota", "1000", &cluster.path]).ok();
    for server in [fact("/hadoop/url"), fact("/hadoop/webhdfs")] {
        desk.howdah(&["mv", "-f", "file", &format!("{server}{}", cluster.path)])
            .fails(1, &["quota"]);
    }
    assert!(desk.bytes("file") == noise(MIB));
    assert_eq!((cluster.names(), cluster.cat("file")), (vec!["file".to_owned()], b"old".to_vec()));
}

#[test]
fn a_file_that_is_being_written_is_busy_to_copies_and_to_other_appenders() {
    let cluster = Cluster::new();
    let (desk, url) = (&cluster.desk, cluster.url("log"));
    desk.feed(&["write", &url], "start\n").ok();
    let mut writer =
        desk.program(fact("/hadoop/command"), &["fs", "-appendToFile", "-", &url]).spawn().unwrap();
    writer.stdin.as_mut().unwrap().write_all(&noise(MIB)).unwrap();
    wait_until("the file is open", || desk.howdah(&["cp", "-f", &url, "probe"]).code != Some(0));
    desk.howdah(&["cp", &url, "copy", "--json"]).fails(1, &["busy"]);
    desk.feed(&["write", &url, "--action", "append", "--json"], "second").fails(1, &["busy"]);
    Run::of(writer, b"").ok();
    assert!(!desk.path("copy").exists());
    assert!(cluster.cat("log") == [b"start\n", &noise(MIB)[..]].concat());
}

#[test]
fn a_copy_is_retried_from_its_source() {
    let cluster = Cluster::new();
    let flaky = FlakyHdfs::new(fact("/hadoop/url"));
    cluster.desk.put("in/file", noise(8 * MIB));
    flaky.data.arm(2, 3 * MIB);
    cluster.desk.howdah(&["distcp", "in", &format!("{}{}", flaky.url, cluster.path)]).ok();
    assert_eq!(flaky.data.made.load(std::sync::atomic::Ordering::SeqCst), 2);
    assert!(cluster.names() == ["file"] && cluster.cat("file") == noise(8 * MIB));

    // The NameNode alone would say that all is well.
    flaky.data.arm(i64::MAX, 0);
    cluster
        .desk
        .howdah(&["login", &format!("{}{}", flaky.url, cluster.path)])
        .fails(1, &["DataNode", "127.0.0.1"]);
}

#[test]
fn hadoops_xml_gives_viewfs_mounts_the_umask_and_replication() {
    let mut cluster = Cluster::new();
    let links = ["data", "logs"].map(|name| {
        (format!("fs.viewfs.mounttable.all.link./{name}"), cluster.url(&format!("real-{name}")))
    });
    let mut site = vec![
        ("fs.defaultFS", "viewfs://all"),
        ("fs.permissions.umask-mode", "027"),
        ("dfs.replication", "3"),
    ];
    site.extend(links.iter().map(|(name, target)| (&**name, &**target)));
    cluster.desk.put("conf/core-site.xml", hadoop_xml(&site));
    cluster.desk.environment.push(("HADOOP_CONF_DIR".into(), "conf".into()));
    let desk = &cluster.desk;
    desk.feed(&["write", "viewfs://all/data/a"], "one").ok();
    desk.feed(&["write", "viewfs://all/data/a", "--action", "append"], "two").ok();
    desk.feed(&["write", "viewfs:///logs/open", "--permissions", "666"], "x").ok();
    desk.howdah(&["mv", "viewfs://all/data/a", "viewfs://all/logs"]).ok();
    assert_eq!(
        desk.howdah(&["ls", "-C", "viewfs://all/"]).ok().text(),
        "viewfs://all/data\nviewfs://all/logs\n"
    );
    assert_eq!(
        cluster.fs(&["-stat", "%n %a %r", &cluster.url("*/*")]).ok().text(),
        "a 640 3\nopen 666 3\n"
    );
    assert_eq!(cluster.cat("real-logs/a"), b"onetwo");
    desk.howdah(&["chmod", "700", "viewfs://all/data"]).ok();
    desk.howdah(&["chmod", "g+w", "viewfs://all/d*"]).ok();
    assert_eq!(cluster.fs(&["-stat", "%a", &cluster.url("real-data")]).ok().text(), "720\n");
}

#[test]
fn all_that_can_be_preserved_is() {
    let cluster = Cluster::new();
    let desk = &cluster.desk;
    desk.put("in/d/file", noise(2 * MIB));
    desk.howdah(&[
        "distcp",
        "-D",
        "dfs.blocksize=1m",
        "-D",
        "dfs.replication=2",
        "in",
        &cluster.url("from"),
    ])
    .ok();
    desk.howdah(&["chown", "-R", "bob:ops", &cluster.url("from")]).ok();
    cluster.fs(&["-setfacl", "-R", "-m", "user:alice:rw-", &cluster.url("from")]).ok();
    cluster
        .fs(&["-setfattr", "-n", "user.origin", "-v", "sales", &cluster.url("from/d/file")])
        .ok();
    desk.howdah(&["distcp", "-prbugpcaxt", &cluster.url("from"), &cluster.url("to")]).ok();
    for command in [&["-stat", "%a %u %g %o %r %Y"][..], &["-getfacl"], &["-getfattr", "-d"]] {
        let show = |side: &str| {
            let paths = ["d", "d/file"].map(|name| cluster.url(&format!("{side}/{name}")));
            let runs = paths.map(|path| cluster.fs(&[command, &[&path]].concat()).ok().text());
            runs.concat().replace(&format!("/{side}/"), "/")
        };
        assert_eq!(show("to"), show("from"));
    }
}
