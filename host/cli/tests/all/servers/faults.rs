//! Seeded faults in every way of writing, on every store. What must hold each time:
//!
//! - a real name shows the old bytes or all of the new, and success means the new
//! - a move never loses both copies
//! - an append is never doubled, and one that fails says how much landed
//! - a second run finishes the job, and sweeps what was staged
//! - nothing hangs
//!
//! HOWDAH_FAULTS is the number of schedules for each store and way, HOWDAH_FAULT_SEED the first
//! seed, and HOWDAH_FAULT_STORES narrows the stores.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::TryStreamExt;
use howdah_storage::conformance::Bench;
use howdah_storage::{Backend, ErrorKind, Location, OrMissing};

use super::chaos::{Chaos, Fault};
use super::fact;
use super::mishaps::{self, DataNodes, Mishap, Saboteur};
use super::stores::Store;
use crate::support::{Desk, MIB, Run, noise};

/// Those that are fragile meet mishaps of their server, and the others faults of the network.
const STORES: [&str; 22] = [
    "file",
    "hdfs",
    "webhdfs",
    "wasb",
    "abfs",
    "adl",
    "s3",
    "gs",
    "sftp",
    "ftp",
    "ftp-mlsd",
    "ftps",
    "smb",
    "https",
    "httpfs",
    "plain sftp",
    "fragile file",
    "fragile hdfs",
    "fragile webhdfs",
    "fragile sftp",
    "fragile ftp",
    "fragile smb",
];
/// Their renames never replace, so a name may be empty until Howdah next reaches the server.
pub const SWAPPING: [&str; 2] = ["httpfs", "plain sftp"];
const FAULTS: [Fault; 8] = [
    Fault::Cut,
    Fault::Cut,
    Fault::LoseReply,
    Fault::LoseReply,
    Fault::Stall,
    Fault::Slow,
    Fault::Kill,
    Fault::Interrupt,
];
pub const OLD: &[u8] = b"old\n";
const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Write,
    Append,
    Roll,
    Copy,
    MoveIn,
    MoveOut,
    Distcp,
    Zip,
}

type Tree = BTreeMap<String, Vec<u8>>;

pub struct Scene {
    pub store: Store,
    pub chaos: Chaos,
    /// Reaches the store directly.
    backend: Arc<dyn Backend>,
    root: Location,
    runtime: tokio::runtime::Runtime,
    faults: Vec<Fault>,
    /// The Hadoop cluster, if it is one.
    cluster: Option<&'static str>,
    swaps: bool,
}

impl Drop for Scene {
    fn drop(&mut self) {
        self.chaos.employ(None);
    }
}

impl Scene {
    pub fn new(title: &'static str) -> Self {
        let (chaos, runtime) = (Chaos::default(), tokio::runtime::Runtime::new().unwrap());
        let mut store = match title {
            "httpfs" => Store::new("webhdfs").on(fact("/httpfs/url"), "/tmp"),
            "plain sftp" => Store::new("sftp").on(fact("/sftp/plain_url"), fact("/sftp/root")),
            _ => Store::new(title.trim_start_matches("fragile ")),
        };
        let (name, mut faults) = (store.name, FAULTS.to_vec());
        let (is_fragile, is_hdfs) = (title.starts_with("fragile "), name.ends_with("hdfs"));
        if is_fragile {
            store = store.fragile().with("idle-timeout", if name == "file" { "" } else { "20s" });
            let mishaps = if is_hdfs { &mishaps::OF_HDFS[..] } else { &[Mishap::FullDisk] };
            faults = mishaps.iter().copied().map(Fault::Server).collect();
            let nodes = is_hdfs.then(DataNodes::start);
            chaos.employ(Some(Saboteur { store: store.twin(), nodes }));
        } else if name == "file" {
            faults = vec![Fault::Kill, Fault::Interrupt];
        } else {
            store = store.with("idle-timeout", "2s");
        }
        let server = if is_hdfs && is_fragile { title } else { name };
        let (backend, _) = runtime.block_on(super::conformance::connect(server, &Desk::new()));
        let root = Location::parse(&store.url("")).unwrap();
        if name != "file" {
            let port = chaos.front(store.port());
            store = store.through(port);
        }
        let cluster = is_hdfs.then_some(if is_fragile { "fragile_hadoop" } else { "hadoop" });
        Self {
            store,
            chaos,
            backend,
            root,
            runtime,
            faults,
            cluster,
            swaps: SWAPPING.contains(&title),
        }
    }

    fn ways(&self) -> Vec<Way> {
        let can = self.backend.capabilities();
        let ways = [
            (Way::Write, true),
            (Way::Copy, true),
            (Way::MoveIn, true),
            (Way::Zip, true),
            (Way::Append, can.append),
            (Way::Roll, can.durable_append),
            (Way::MoveOut, can.folders),
            (Way::Distcp, can.folders),
        ];
        ways.into_iter().filter_map(|(way, is_possible)| is_possible.then_some(way)).collect()
    }

    pub fn put(&self, path: &str, content: &[u8]) {
        self.runtime
            .block_on(Bench::new(self.backend.clone(), self.root.clone()).put(path, content));
    }

    /// `Err` while HDFS keeps a file for a writer that is gone.
    pub fn get(&self, path: &str) -> Result<Option<Vec<u8>>, ErrorKind> {
        let reading = async {
            let file = self.backend.open(&self.root.resolve(path)?).await?;
            let length = file.status().length;
            file.read(0..length).try_collect::<Vec<_>>().await.map(|chunks| chunks.concat())
        };
        self.runtime.block_on(reading).or_missing().map_err(|error| error.kind)
    }

    /// Has HDFS take the file from a writer that is gone. A DataNode that was interrupted in
    /// mid-packet may be unable to, and then only Hadoop's own client reads the file.
    fn settled(&self, path: &str) -> Option<Vec<u8>> {
        let (desk, at) = (&self.store.desk, self.root.resolve(path).unwrap());
        let mut failed_before = None;
        for _ in 0..40 {
            match self.get(path) {
                Err(ErrorKind::Busy) => {
                    failed_before.get_or_insert_with(|| self.failed_recoveries());
                    mishaps::recover_lease(desk, self.cluster.unwrap(), at.path())
                }
                read => return read.unwrap(),
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        assert!(Some(self.failed_recoveries()) > failed_before, "{at} stays busy for no cause");
        let hadoop = fact(&format!("/{}/command", self.cluster.unwrap()));
        Some(desk.tool(hadoop, &["fs", "-cat", at.path()]).ok().stdout)
    }

    /// How often the cluster's DataNodes have logged that they cannot recover a block.
    fn failed_recoveries(&self) -> usize {
        let hadoop = std::path::Path::new(fact(&format!("/{}/command", self.cluster.unwrap())));
        let files = hadoop.parent().unwrap().read_dir().unwrap().map(Result::unwrap);
        let logs = files.filter(|file| {
            file.file_name()
                .to_str()
                .is_some_and(|n| n.starts_with("datanode") && n.contains(".log"))
        });
        let texts = logs.map(|log| std::fs::read_to_string(log.path()).unwrap());
        texts.map(|text| text.matches("Block length mismatch").count()).sum()
    }

    pub fn hidden(&self, folder: &str) -> Vec<String> {
        let listing = async {
            self.backend.list(&self.root.resolve(folder)?).await?.try_collect::<Vec<_>>().await
        };
        let entries = if self.backend.capabilities().folders {
            self.runtime.block_on(listing).or_missing().unwrap()
        } else {
            None
        };
        entries
            .into_iter()
            .flatten()
            .map(|entry| entry.name)
            .filter(|name| name.starts_with('.'))
            .collect()
    }

    pub fn run(
        &self,
        arguments: &[String],
        input: &[u8],
        due: Option<(u64, Fault)>,
    ) -> (Run, u64, bool) {
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        let child = self.chaos.plan(due, || self.store.desk.start(&arguments));
        let (victim, (ended, end)) =
            (rustix::process::Pid::from_child(&child), std::sync::mpsc::channel::<()>());
        let clock = (self.store.name == "file").then(|| self.chaos.clone());
        let watchdog = std::thread::spawn(move || {
            // With no conversation to follow, the moments are those of the clock.
            let step = if clock.is_some() { Duration::from_millis(1) } else { PATIENCE };
            let hangs = (0..PATIENCE.as_millis() / step.as_millis()).all(|_| {
                clock.iter().for_each(Chaos::tick);
                end.recv_timeout(step) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            });
            hangs && rustix::process::kill_process(victim, rustix::process::Signal::KILL).is_ok()
        });
        let run = Run::of(child, input);
        let ((moments, has_come), ()) = (self.chaos.calm(), drop(ended));
        assert!(!watchdog.join().unwrap(), "it hangs: {}", run.stderr);
        assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
        (run, moments, has_come)
    }

    /// Plays one schedule in the folder `name`. Answers its moments, and whether the fault came.
    fn play(
        &self,
        way: Way,
        name: &str,
        is_large: bool,
        retries: u8,
        due: Option<(u64, Fault)>,
    ) -> (u64, bool) {
        let (desk, remote, there) =
            (&self.store.desk, self.store.url(name), |file: &str| format!("{name}/{file}"));
        let big: Vec<u8> = match way {
            Way::Roll => (0..if is_large { 4000 } else { 20 })
                .flat_map(|line| format!("{line:0300}\n").into_bytes())
                .collect(),
            _ => noise(if is_large { 9 * MIB + 1 } else { 70_000 }),
        };
        let is_tree = !matches!(way, Way::Write | Way::Append | Way::Roll | Way::Zip);
        let small =
            [("a".into(), b"1".into()), ("b".into(), Vec::new())].into_iter().filter(|_| is_tree);
        let new: Tree = small.chain([("f".into(), big.clone())]).collect();
        for (file, content) in &new {
            match way {
                Way::MoveOut => self.put(&there(file), content),
                _ => drop(desk.put(&there(file), content).path("")),
            }
        }
        match way {
            Way::MoveOut => drop(desk.put(&there("f"), OLD).path("")),
            _ => self.put(&there("f"), OLD),
        }
        let into = if self.store.name == "https" { format!("{remote}/") } else { remote.clone() };
        desk.put("roll.toml", format!("[[steps]]\nuse = 'writer.roll'\nwith.file = '{remote}/f'"));
        let command = match way {
            Way::Write => format!("write {remote}/f --retries {retries}"),
            Way::Append => format!("write {remote}/f --action append --retries {retries}"),
            Way::Roll => "run roll.toml --lines".into(),
            Way::Copy => format!("cp --overwrite {name}/* {into}"),
            Way::MoveIn => format!("mv --overwrite --allow-empty {name}/* {into}"),
            Way::MoveOut => format!("mv --overwrite --allow-empty {remote}/* {name}"),
            Way::Distcp => format!("distcp -update -delete {name} {remote}"),
            Way::Zip => format!("zip {remote}/f {name} --action overwrite"),
        };
        let command: Vec<_> = command.split(' ').map(String::from).collect();
        let (run, moments, has_come) = self.run(&command, &big, due);
        let (is_done, was_killed) = (run.code == Some(0), run.code.is_none());
        assert!(is_done || due.is_some_and(|(_, fault)| fault != Fault::Slow), "{}", run.stderr);
        // What a broken connection had delivered is still being written.
        std::thread::sleep(Duration::from_millis(if is_done { 0 } else { 300 }));
        if self.swaps && !is_done {
            desk.howdah(&["stat", &remote]).ok();
        }

        let settled = |path: &str| self.settled(path);
        let local = |file: &str| std::fs::read(desk.path(&there(file))).ok();
        let is_new = |file: &str, found: &[u8]| match way {
            Way::Zip => desk.put("a.zip", found).howdah(&["unzip", "a.zip"]).stdout == big,
            _ => found == new[file],
        };
        let check = |must_be_new: bool| {
            for file in new.keys() {
                let (source, target) = if way == Way::MoveOut {
                    (settled(&there(file)), local(file))
                } else {
                    (local(file), settled(&there(file)))
                };
                let has_landed = target.as_deref().is_some_and(|found| is_new(file, found));
                let is_as_before = target.as_deref() == (file == "f").then_some(OLD);
                assert!(
                    has_landed || (is_as_before && !must_be_new),
                    "{file} is neither old nor new, or not new: {}",
                    run.stderr
                );
                assert!(
                    has_landed || source.as_ref() == Some(&new[file]),
                    "both copies of {file} are lost"
                );
                assert!(
                    !must_be_new || source.is_none() == matches!(way, Way::MoveIn | Way::MoveOut),
                    "the source of {file}"
                );
            }
        };
        if matches!(way, Way::Append | Way::Roll) {
            if way == Way::Roll {
                drop((settled(&there("f")), settled(&there(".f.tmp"))));
                let finished = self.run(&command, b"", None).0;
                assert_eq!(finished.code, Some(0), "{}", finished.stderr);
            }
            let found = settled(&there("f")).unwrap();
            let added = found
                .strip_prefix(OLD)
                .filter(|added| big.starts_with(added))
                .expect("the file is not a start of what was sent");
            // A signal ends a feed of lines in good order.
            let may_be_short = !is_done
                || (way == Way::Roll && due.is_some_and(|(_, fault)| fault == Fault::Interrupt));
            assert!(may_be_short || added.len() == big.len(), "success for {} bytes", added.len());
            let says = |amount: &str| {
                run.stderr.contains(&format!("; {amount} of the {} bytes landed", big.len()))
            };
            match way {
                Way::Roll => assert!(found.ends_with(b"\n"), "a message is torn"),
                _ => assert!(
                    is_done
                        || was_killed
                        || added.is_empty()
                        || says(&added.len().to_string())
                        || says("an unknown number")
                        || run.stderr.contains(&format!("; {} appended bytes landed", added.len())),
                    "{} bytes landed: {}",
                    added.len(),
                    run.stderr
                ),
            }
            // These cannot be run again, so the next write sweeps.
            if !is_done {
                desk.feed(&["write", &format!("{remote}/g")], "x").ok();
            }
        } else {
            check(is_done);
            // Even after a success, since a clean-up may have met the fault.
            let again = self.run(&command, &big, None).0;
            assert_eq!(again.code, Some(0), "the second run: {}", again.stderr);
            check(true);
        }
        assert_eq!(self.hidden(name), [""; 0], "{}", run.stderr);
        assert!(!desk.files(name).iter().any(|file| file.starts_with('.')));
        drop(std::fs::remove_dir_all(desk.path(name)));
        drop(self.runtime.block_on(self.backend.delete(&self.root.resolve(name).unwrap(), true)));
        (moments, has_come)
    }
}

#[test]
fn nothing_is_lost_under_faults() {
    let number =
        |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (each, first_seed) = (number("HOWDAH_FAULTS", 1), number("HOWDAH_FAULT_SEED", 0));
    let wanted = std::env::var("HOWDAH_FAULT_STORES").unwrap_or(STORES.join(","));
    let (faults, failures) = (AtomicUsize::new(0), std::sync::Mutex::new(Vec::new()));
    let play_all = |name: &'static str| {
        let _alone = name.strip_prefix("fragile ").map(mishaps::alone_on);
        let scene = Scene::new(name);
        let has_room = scene.faults != [Fault::Server(Mishap::FullDisk)];
        // Each of these waits for a JVM or two.
        let each = if scene.cluster == Some("fragile_hadoop") { each.div_ceil(4) } else { each };
        for way in scene.ways() {
            let mut moments = BTreeMap::new();
            for seed in first_seed..first_seed + each {
                let salt = format!("{name} {way:?}")
                    .bytes()
                    .fold(seed, |salt, byte| salt.wrapping_mul(131) ^ u64::from(byte));
                let mut random = fastrand::Rng::with_seed(salt);
                let (is_large, retries) = (random.u8(..3) == 0 && has_room, 2 * random.u8(..2));
                let fault = *random.choice(&scene.faults).unwrap();
                let playing = std::panic::AssertUnwindSafe(|| {
                    let rehearse =
                        || scene.play(way, &format!("{way:?}-calm-{seed}"), is_large, 0, None).0;
                    let moment = random.u64(..*moments.entry(is_large).or_insert_with(rehearse));
                    println!(
                        "{name} {way:?} seed {seed}: {fault:?} at {moment}, large {is_large}, {retries} retries"
                    );
                    scene
                        .play(
                            way,
                            &format!("{way:?}-{seed}"),
                            is_large,
                            retries,
                            Some((moment, fault)),
                        )
                        .1
                });
                match std::panic::catch_unwind(playing) {
                    Ok(has_come) => drop(faults.fetch_add(has_come.into(), SeqCst)),
                    Err(_) => failures
                        .lock()
                        .unwrap()
                        .push(format!("{name} {way:?} seed {seed} {fault:?}")),
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for name in
            STORES.into_iter().filter(|name| wanted.split(',').any(|wanted| wanted == *name))
        {
            std::thread::Builder::new()
                .name(name.into())
                .spawn_scoped(scope, move || play_all(name))
                .unwrap();
        }
    });
    println!("{} schedules met their fault and held", faults.load(SeqCst));
    assert!(
        faults.load(SeqCst) > 0 && failures.lock().unwrap().is_empty(),
        "{:#?}",
        failures.lock().unwrap()
    );
}
