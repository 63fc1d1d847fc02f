//! Native HDFS on real Apache Hadoop, judged by Hadoop's own client.

use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;

use super::proxy::FlakyHdfs;
use super::{fact, unique_name};
use crate::handles::{assert_each_once, write_through_crashes};
use crate::support::zip::{self, Entry};
use crate::support::{Desk, MIB, Run, measure, noise, wait_until};

/// A desk, and a folder of its own on the cluster, which is removed at the end.
pub struct Cluster {
    pub desk: Desk,
    pub path: String,
}

impl Cluster {
    pub fn new() -> Self {
        let desk = Desk::new().with_env("HADOOP_USER_NAME", "hdfs");
        Self { path: format!("/tmp/{}", unique_name(&desk)), desk }
    }

    pub fn url(&self, name: &str) -> String {
        format!("{}{}/{name}", fact("/hadoop/url"), self.path)
    }

    /// Hadoop's own shell.
    pub fn fs(&self, arguments: &[&str]) -> Run {
        self.desk.tool(fact("/hadoop/command"), &[&["fs"], arguments].concat())
    }

    /// The names in the folder, hidden ones too.
    pub fn names(&self) -> Vec<String> {
        self.fs(&["-ls", "-C", &self.path])
            .text()
            .lines()
            .map(|path| path[self.path.len() + 1..].into())
            .collect()
    }

    pub fn cat(&self, name: &str) -> Vec<u8> {
        self.fs(&["-cat", &self.url(name)]).ok().stdout
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.fs(&["-rm", "-r", "-f", "-skipTrash", &self.path]);
    }
}

#[test]
fn an_info_zip_archive_is_unpacked_into_hdfs_and_only_where_granted() {
    let cluster = Cluster::new();
    let desk = &cluster.desk;
    desk.put("in/a.csv", "id,name\n".repeat(500_000))
        .put("in/d é/noise", noise(3 * MIB))
        .put("in/_SUCCESS", "");
    desk.tool("zip", &["-qr", "a.zip", "in"]).ok();
    cluster.fs(&["-mkdir", &cluster.path]).ok();
    cluster.fs(&["-put", "a.zip", &cluster.path]).ok();
    let root = cluster.url("");
    let pipeline = format!(
        "steps = [{{ use = 'zip-reader', with.file = '{root}a.zip' }}, {{ use = 'writer', with.directory = '{root}landed' }}]"
    );
    let config = format!(
        "stores.lake = {{ url = '{}', user = 'hdfs' }}\n[tenants.acme]\nstores = ['lake']\ngrants = [
            {{ plugin = 'zip-reader', allow = ['read'], on = '{root}*.zip' }},
            {{ plugin = 'writer', allow = ['create', 'overwrite'], on = '{root}other/**' }},
        ]",
        fact("/hadoop/url")
    );
    desk.put("howdah.toml", config)
        .run(&pipeline, &["--tenant", "acme"], "")
        .fails(3, &["denied `create`", "landed"]);
    assert_eq!(cluster.names(), ["a.zip"]);

    desk.run(&pipeline, &[], "").ok();
    cluster.fs(&["-get", &cluster.url("landed/in"), "back"]).ok();
    assert!(desk.tree("back") == desk.tree("in"));
    desk.run(&pipeline.replace("landed", "other"), &["--tenant", "acme"], "").ok();
}

#[test]
fn bad_input_leaves_the_old_file_and_nothing_staged() {
    let cluster = Cluster::new();
    let (desk, folder) = (&cluster.desk, cluster.url(""));
    desk.feed(&["write", &cluster.url("f")], "old").ok();
    desk.put("a.zip", zip::archive(&[Entry::stored("f", noise(20 * MIB)).damaged()]));
    desk.howdah(&["unzip", "a.zip", "--to", &folder, "--action", "overwrite"])
        .fails(1, &["wrong CRC"]);
    desk.howdah(&["unzip", &cluster.url("f"), "--to", &folder]).fails(1, &["not a ZIP"]);
    desk.howdah(&["cat", &cluster.url("gone")]).fails(1, &["gone does not exist"]);
    desk.howdah(&["write", &cluster.url("10:30")]).fails(1, &["does not allow `:`"]);
    desk.howdah(&["cat", &format!("{}/.reserved/raw{}/f", fact("/hadoop/url"), cluster.path)])
        .fails(3, &["reserved"]);
    Desk::new()
        .with_env("HADOOP_USER_NAME", "eve")
        .howdah(&["write", &cluster.url("f"), "--json"])
        .fails(1, &["forbidden", "user=eve"]);
    desk.tool(fact("/hadoop/command"), &["dfsadmin", "-setSpaceQuota", "1m", &cluster.path]).ok();
    desk.feed(&["write", &cluster.url("f"), "--json"], "new").fails(1, &["\"limit\"", "quota"]);
    assert_eq!((cluster.names(), cluster.cat("f")), (vec!["f".into()], b"old".into()));
}

#[test]
fn hadoops_configuration_applies() {
    let cluster = Cluster::new();
    let property =
        |name, value| format!("<property><name>{name}</name><value>{value}</value></property>");
    let properties = [
        ("fs.defaultFS", fact("/hadoop/url")),
        ("fs.permissions.umask-mode", "027"),
        ("dfs.blocksize", "1m"),
    ];
    let desk = Desk::new().with_env("HADOOP_USER_NAME", "etl").with_env("HADOOP_CONF_DIR", "conf");
    desk.put(
        "conf/core-site.xml",
        format!(
            "<configuration>{}</configuration>",
            properties.map(|(name, value)| property(name, value)).concat()
        ),
    );
    let url = |name| format!("hdfs://{}/{name}", cluster.path);
    desk.feed(&["write", &url("a")], noise(3 * MIB)).ok();
    desk.feed(&["write", &url("b"), "--permissions", "666"], "x").ok();
    desk.feed(&["write", &url("a"), "--action", "append"], noise(MIB + 1)).ok();
    assert_eq!(
        cluster.fs(&["-stat", "%u %a %o", &cluster.url("*")]).ok().text(),
        "etl 640 1048576\netl 666 1048576\n"
    );
    assert!(cluster.cat("a") == [noise(3 * MIB), noise(MIB + 1)].concat());
}

#[test]
fn the_project_store_can_live_on_hdfs() {
    let cluster = Cluster::new();
    cluster.desk.put(
        "howdah.toml",
        format!("[project]\nroot = '{}'\norg = 'o'\nname = 'p'", cluster.url("")),
    );
    cluster.desk.run("[[steps]]\nuse = 'writer'\nwith.file = 'a.csv'", &[], "x").ok();
    assert_eq!(cluster.cat("o/projects/p/a.csv"), b"x");
}

#[test]
fn a_cut_connection_is_retried_to_the_exact_bytes() {
    let (cluster, flaky) = (Cluster::new(), FlakyHdfs::new(fact("/hadoop/url")));
    let url = format!("{}{}/f", flaky.url, cluster.path);
    let write = |action, retries, length, cuts| {
        flaky.data.arm(cuts, 3 * MIB);
        let run = cluster.desk.feed(
            &["write", &url, "--action", action, "--retries", retries, "--retry-interval", "50ms"],
            noise(length),
        );
        assert_eq!(flaky.data.made.load(SeqCst), cuts as usize, "{}", run.stderr);
        run
    };
    write("overwrite", "3", 20 * MIB, 2).ok().says(&["retries: 2"]);
    write("overwrite", "0", 21 * MIB, 1).fails(1, &["data transfer"]);
    assert!(cluster.cat("f") == noise(20 * MIB));
    write("append", "3", 22 * MIB + 5, 2).ok().says(&["retries: 2"]);
    let whole = [noise(20 * MIB), noise(22 * MIB + 5)].concat();
    assert!(cluster.cat("f") == whole);

    let failed = write("append", "0", 23 * MIB, 1);
    let landed = cluster.cat("f").len() - whole.len();
    failed.fails(1, &[&format!("{landed} of the {} bytes landed", 23 * MIB)]);
    assert_eq!(cluster.names(), ["f"]);
}

#[test]
fn a_lost_reply_to_the_commit_does_not_double_an_append() {
    let (cluster, flaky) = (Cluster::new(), FlakyHdfs::new(fact("/hadoop/url")));
    flaky.lost_renames.store(1, SeqCst);
    cluster
        .desk
        .feed(
            &[
                "write",
                &format!("{}{}/f", flaky.url, cluster.path),
                "--action",
                "append",
                "--retries",
                "3",
            ],
            "once",
        )
        .ok();
    assert!(flaky.lost_renames.load(SeqCst) < 0, "the rename was not repeated");
    assert_eq!(cluster.cat("f"), b"once");
}

#[test]
fn a_file_that_is_being_written_is_busy() {
    let cluster = Cluster::new();
    let desk = cluster.desk.put(
        "feed.toml",
        format!("[[steps]]\nuse = 'writer.roll'\nwith.file = '{}'", cluster.url("f")),
    );
    let (open, mut feed) = (cluster.url(".f.tmp"), desk.start(&["run", "feed.toml", "--lines"]));
    feed.stdin.as_mut().unwrap().write_all(b"1\n").unwrap();
    wait_until("it is synced", || {
        desk.howdah(&["cat", &open]).stderr.contains("still being written")
    });
    desk.feed(&["write", &open, "--action", "append"], "2\n").fails(1, &["another writer"]);
    Run::of(feed, b"3\n").ok();
    assert_eq!(cluster.cat("f"), b"1\n3\n");
}

/// Takes a minute, which is how long the NameNode keeps a dead writer's lease.
#[test]
fn a_killed_roll_holds_every_acknowledged_message_once() {
    std::thread::scope(|scope| {
        for mode in ["sync", "async"] {
            scope.spawn(move || {
                let cluster = Cluster::new();
                let acknowledged = write_through_crashes(&cluster.desk, &cluster.url(""), mode, 1);
                assert_eq!(cluster.names(), ["events.log"]);
                assert_each_once(
                    &String::from_utf8(cluster.cat("events.log")).unwrap(),
                    &acknowledged,
                );
            });
        }
    });
}

#[test]
fn many_small_files_are_all_complete() {
    let cluster = Cluster::new();
    let desk = cluster.desk.put("a.zip", zip::archive(&zip::numbered(1500)));
    desk.howdah(&["unzip", "a.zip", "--to", &cluster.url("")]).ok();
    desk.howdah(&["unzip", "a.zip", "--to", "want"]).ok();
    cluster.fs(&["-get", &cluster.path, "got"]).ok();
    assert!(desk.tree("got") == desk.tree("want"));
    let report = desk
        .tool(fact("/hadoop/command"), &["fsck", &cluster.path, "-openforwrite", "-files"])
        .ok()
        .text();
    assert!(report.contains("is HEALTHY") && !report.contains("OPENFORWRITE"), "{report}");
}

#[test]
fn five_gibibytes_in_flat_memory() {
    let cluster = Cluster::new();
    let (desk, url) = (&cluster.desk, cluster.url("f"));
    desk.howdah(&["write", &url]).ok();
    desk.howdah(&["cat", &url]).ok();
    let (_, writing_mib) = measure(desk.start(&["write", &url]), 5 * 1024);
    let (bytes, reading_mib) = measure(desk.start(&["cat", &url]), 0);
    assert_eq!(bytes, 5 << 30);
    // Unoptimised code alone takes some 25 MiB more.
    let limit = if cfg!(debug_assertions) { 88 } else { 64 };
    assert!(writing_mib < limit && reading_mib < limit, "{writing_mib} MiB, {reading_mib} MiB");
}
