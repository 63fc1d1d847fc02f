//! Faults of a server itself: a DataNode dies, HDFS is in safe mode, a quota or a disk is full.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::fact;
use super::stores::Store;
use crate::support::{Desk, MIB, Run, noise, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    DataNodeDies(usize),
    SafeMode,
    SpaceQuota,
    NameQuota,
    FullDisk,
}

/// Those of the cluster of three DataNodes.
pub const OF_HDFS: [Mishap; 6] = [
    Mishap::DataNodeDies(0),
    Mishap::DataNodeDies(1),
    Mishap::DataNodeDies(2),
    Mishap::SafeMode,
    Mishap::SpaceQuota,
    Mishap::NameQuota,
];

/// Each tiny disk, and the cluster, serves one test at a time.
pub fn alone_on(server: &str) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 4] = [const { Mutex::new(()) }; 4];
    let place = ["sftp", "ftp", "smb"].iter().position(|name| *name == server).unwrap_or(3);
    TURNS[place].lock().unwrap_or_else(PoisonError::into_inner)
}

/// The DataNodes of the fragile cluster, which live as long as this does.
pub struct DataNodes([Option<Child>; 3]);

impl DataNodes {
    pub fn start() -> Self {
        let mut nodes = Self([None, None, None]);
        nodes.revive();
        nodes
    }

    pub fn kill(&mut self, number: usize) {
        if let Some(mut node) = self.0[number].take() {
            drop((node.kill(), node.wait()));
        }
    }

    /// Starts those that are dead, and waits until the NameNode has their blocks.
    pub fn revive(&mut self) {
        let before = Self::live();
        let dead = self.0.iter_mut().enumerate().filter(|(_, node)| node.is_none());
        let started = dead.map(|(number, node)| {
            let mut command = Command::new(fact(&format!("/fragile_hadoop/datanodes/{number}")));
            command.env("HADOOP_USER_NAME", "hdfs").process_group(0);
            *node = Some(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        });
        let started = started.count();
        wait_until("the DataNodes are back", || {
            let now = Self::live();
            now.len() == 3 && now.iter().filter(|node| !before.contains(node)).count() >= started
        });
    }

    /// The addresses of the nodes that the NameNode takes for alive and ready.
    fn live() -> Vec<String> {
        let jmx = fact("/fragile_hadoop/webhdfs").replace("webhdfs:", "http:")
            + "/jmx?qry=Hadoop:service=NameNode,name=NameNodeInfo";
        let asking = async {
            let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
            client.get(jmx).send().await?.text().await
        };
        let reply = tokio::runtime::Runtime::new().unwrap().block_on(asking).unwrap();
        let beans: Value = serde_json::from_str(&reply).unwrap();
        let nodes = beans["beans"][0]["LiveNodes"].as_str().unwrap();
        let nodes: serde_json::Map<String, Value> = serde_json::from_str(nodes).unwrap();
        let is_ready = |node: &Value| {
            node["remaining"].as_u64() > Some(0)
                && node["lastBlockReport"].as_i64().is_some_and(|minutes| minutes >= 0)
        };
        nodes.into_iter().filter(|(_, node)| is_ready(node)).map(|(address, _)| address).collect()
    }
}

impl Drop for DataNodes {
    fn drop(&mut self) {
        (0..3).for_each(|number| self.kill(number));
    }
}

/// Brings mishaps about in the folder of a store, which it reaches directly.
pub struct Saboteur {
    pub store: Store,
    pub nodes: Option<DataNodes>,
}

impl Saboteur {
    fn administer(&self, arguments: &[&str]) {
        let arguments = [&["dfsadmin"], arguments].concat();
        self.store.desk.tool(fact("/fragile_hadoop/command"), &arguments).ok();
    }

    pub fn strike(&mut self, mishap: Mishap) {
        let Store { desk, path, .. } = &self.store;
        match mishap {
            Mishap::DataNodeDies(number) => self.nodes.as_mut().unwrap().kill(number),
            Mishap::SafeMode => self.administer(&["-safemode", "enter"]),
            Mishap::SpaceQuota => self.administer(&["-setSpaceQuota", "1", path]),
            Mishap::NameQuota => self.administer(&["-setQuota", "1", path]),
            // A file that does not fit is taken back, so ever smaller ones fill what is left.
            Mishap::FullDisk => (12..=21).rev().for_each(|power| {
                let filler = self.store.url(&format!("filler/{power}"));
                desk.feed(&["write", &filler], noise(1 << power));
            }),
        }
    }

    pub fn mend(&mut self, mishap: Mishap) {
        let Store { desk, path, .. } = &self.store;
        match mishap {
            Mishap::DataNodeDies(_) => self.nodes.as_mut().unwrap().revive(),
            Mishap::SafeMode => self.administer(&["-safemode", "leave"]),
            Mishap::SpaceQuota => self.administer(&["-clrSpaceQuota", path]),
            Mishap::NameQuota => self.administer(&["-clrQuota", path]),
            Mishap::FullDisk => {
                desk.howdah(&["rm", "-r", "-f", &self.store.url("filler")]).ok();
            }
        }
    }
}

/// Has the NameNode take a file from a writer that is gone, which it does by itself after a minute.
pub fn recover_lease(desk: &Desk, server: &str, path: &str) {
    let arguments = ["org.apache.hadoop.hdfs.tools.DebugAdmin", "recoverLease", "-path", path];
    desk.tool(fact(&format!("/{server}/command")), &arguments);
}

#[test]
fn a_write_outlives_a_data_node_and_reads_pass_over_it() {
    use std::io::Write;
    let (_alone, mut nodes) = (alone_on("hdfs"), DataNodes::start());
    let store = Store::new("hdfs").fragile();
    let (desk, content) = (&store.desk, noise(40 * MIB));
    let mut writer = desk.start(&["write", &store.url("f")]);
    writer.stdin.as_mut().unwrap().write_all(&content[..30 * MIB]).unwrap();
    nodes.kill(1);
    Run::of(writer, &content[30 * MIB..]).ok();
    assert!(store.cat("f") == content);

    // While the NameNode still hands the dead node out, a new block cannot start.
    let early = desk.feed(&["write", &store.url("f")], "new");
    if early.code != Some(0) {
        early.fails(1, &["DataNode 127.0.0.1"]);
        assert!(store.cat("f") == content);
    }
    wait_until("the NameNode gives the node up", || DataNodes::live().len() == 2);
    wait_until("a write goes round it", || {
        desk.feed(&["write", &store.url("f")], "new").code == Some(0)
    });
    let hadoop = |arguments: &[&str]| desk.tool(fact("/fragile_hadoop/command"), arguments).ok();
    assert_eq!(hadoop(&["fs", "-cat", &store.url("f")]).text(), "new");
    assert_eq!(hadoop(&["fs", "-ls", "-C", &store.url("")]).text().lines().count(), 1);
}
