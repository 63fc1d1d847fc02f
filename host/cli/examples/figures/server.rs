//! `howdah serve` with a thousand tenants, on local disk.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{HOSTILE, percentile, sha256};

const TENANTS: usize = 1000;
const CLIENTS: usize = 16;

/// A client that costs little, since it shares the cores with the server.
struct Client(BufReader<TcpStream>);

impl Client {
    fn ask(&mut self, tenant: usize, route: &str, body: &[u8]) -> String {
        let head = format!(
            "{route} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer t{tenant}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        self.0.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0);
        }
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut reply = vec![0; length.unwrap()];
        self.0.read_exact(&mut reply).unwrap();
        let reply = String::from_utf8(reply).unwrap();
        assert!(head.starts_with("HTTP/1.1 20"), "{reply}");
        reply
    }

    /// Starts the plugin's act in the background, and answers the job's path.
    fn start(&mut self, tenant: usize, act: &str) -> String {
        let job = json!({"async": true, "pipeline": {"steps": [{"use": "hostile", "with": {"act": act, "amount": 600_000}}]}});
        let reply: Value =
            serde_json::from_str(&self.ask(tenant, "POST /v1/jobs", job.to_string().as_bytes()))
                .unwrap();
        format!("/v1/jobs/{}", reply["id"].as_str().unwrap())
    }
}

struct Server {
    process: Child,
    address: String,
    files: AtomicUsize,
}

impl Server {
    fn start(folder: &Path) -> Self {
        let data = format!("file://{}/data", folder.display());
        let mut config =
            format!("state-dir = 'state'\naudit-log = 'audit.jsonl'\nstores.disk.url = '{data}'\n");
        config += &format!(
            "plugins.hostile = {{ path = 'hostile.wasm', sha256 = '{}' }}\n",
            sha256(HOSTILE)
        );
        for tenant in 0..TENANTS {
            let grant =
                format!("{{ plugin = 'writer', allow = ['create'], on = '{data}/{tenant}/**' }}");
            config += &format!(
                "[tenants.t{tenant}]\ntoken-sha256 = '{}'\nstores = ['disk']\nplugins = ['hostile']\ngrants = [{grant}]\n",
                sha256(format!("t{tenant}"))
            );
        }
        std::fs::write(folder.join("howdah.toml"), config).unwrap();
        let mut process =
            Command::new(std::env::current_exe().unwrap().with_file_name("../howdah"))
                .args(["serve", "--config", "howdah.toml", "--listen", "127.0.0.1:0"])
                .current_dir(folder)
                .stderr(Stdio::piped())
                .spawn()
                .unwrap();
        let mut lines =
            BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let first = lines.next().unwrap();
        let address = first.split_once("http://").unwrap_or_else(|| panic!("{first}")).1.into();
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        Self { process, address, files: AtomicUsize::new(0) }
    }

    fn connect(&self) -> Client {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        Client(BufReader::new(stream))
    }

    /// A job that makes a new, empty file.
    fn write(&self, client: &mut Client, tenant: usize) -> Duration {
        let file = format!("{tenant}/{}", self.files.fetch_add(1, Relaxed));
        let job = json!({"pipeline": {"steps": [{"use": "writer", "with": {"store": "disk", "file": file, "write-empty-file": true}}]}});
        let (job, started) = (job.to_string(), Instant::now());
        assert!(client.ask(tenant, "POST /v1/jobs", job.as_bytes()).contains("overwritten"));
        started.elapsed()
    }

    /// Answers jobs a second.
    fn load(&self, jobs: usize) -> f64 {
        let (next, started) = (AtomicUsize::new(0), Instant::now());
        std::thread::scope(|scope| {
            for _ in 0..CLIENTS {
                scope.spawn(|| {
                    let mut client = self.connect();
                    while let Some(number) =
                        Some(next.fetch_add(1, Relaxed)).filter(|number| *number < jobs)
                    {
                        self.write(&mut client, number % TENANTS);
                    }
                });
            }
        });
        jobs as f64 / started.elapsed().as_secs_f64()
    }

    fn mib(&self, field: &str) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix(field)?.split_whitespace().next()?.parse::<u64>().ok()
            })
            .unwrap()
            / 1024
    }

    fn usage(&self) -> String {
        std::thread::sleep(Duration::from_millis(500));
        let metrics = self.connect().ask(0, "GET /metrics", b"");
        let tasks = metrics.lines().find_map(|line| line.strip_prefix("howdah_tasks ")).unwrap();
        let descriptors =
            std::fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count();
        format!("{} MiB, {descriptors} descriptors, {tasks} tasks", self.mib("VmRSS:"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

pub fn measure(folder: &Path, scaled: impl Fn(usize) -> usize) {
    let (server, jobs) = (Server::start(folder), scaled(100_000));
    server.load(jobs / 10);
    let (early, rate) = (server.usage(), server.load(jobs - jobs / 10));
    println!("| Small jobs, each making a file, from {CLIENTS} clients | {rate:.0} a second |");
    println!(
        "| The server after {} jobs, and after {jobs} | {early}; {} |",
        jobs / 10,
        server.usage()
    );

    // In turns, so that a drift in the disk's speed hits both alike.
    let (mut client, mut quiet, mut disturbed) = (server.connect(), Vec::new(), Vec::new());
    for _ in 0..5 {
        quiet.extend((0..scaled(1000)).map(|_| server.write(&mut client, 1)));
        let spinning: Vec<_> = (0..16).map(|_| client.start(0, "spin")).collect();
        disturbed.extend((0..scaled(1000)).map(|_| server.write(&mut client, 1)));
        spinning.iter().for_each(|job| drop(client.ask(0, &format!("DELETE {job}"), b"")));
    }
    let (quiet, disturbed) = (percentile(&mut quiet, 99), percentile(&mut disturbed, 99));
    let ratio = disturbed.as_secs_f64() / quiet.as_secs_f64();
    println!(
        "| A tenant's p99: alone, and beside one that spins in 16 jobs | {quiet:.2?} and {disturbed:.2?}: {ratio:.1}x |"
    );

    (0..TENANTS).for_each(|tenant| drop(client.start(tenant, "sleep")));
    server.load(TENANTS);
    println!(
        "| Peak memory while {TENANTS} tenants each have a job running and run another | {} MiB |",
        server.mib("VmHWM:")
    );
    let written =
        |tenant| std::fs::read_dir(folder.join(format!("data/{tenant}"))).unwrap().count();
    assert_eq!((0..TENANTS).map(written).sum::<usize>(), server.files.load(Relaxed));
}
