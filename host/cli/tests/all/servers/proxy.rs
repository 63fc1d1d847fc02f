//! Loopback proxies that break connections on request.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU16, AtomicUsize, Ordering::SeqCst};

/// Sees each chunk on its way, may change it, and answers whether to pass it on or cut the line.
pub type Tap = Box<dyn FnMut(&mut [u8]) -> bool + Send>;

/// Forwards connections to the loopback port that `target` gives. `taps` makes a connection's
/// two taps: towards the server and from it.
pub fn forward(
    target: impl Fn() -> u16 + Send + 'static,
    taps: impl Fn() -> (Tap, Tap) + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (server, (up, down)) =
                (TcpStream::connect(("127.0.0.1", target())).unwrap(), taps());
            pump(client.try_clone().unwrap(), server.try_clone().unwrap(), up);
            pump(server, client, down);
        }
    });
    address
}

fn pump(mut from: TcpStream, mut to: TcpStream, mut tap: Tap) {
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length) = from.read(&mut buffer) {
            if length == 0 {
                // The other direction may still have something to say.
                return to.shutdown(Shutdown::Write);
            }
            if !tap(&mut buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both))
    });
}

pub fn port_of(url: &str) -> u16 {
    url.split('/').nth(2).unwrap().rsplit(':').next().unwrap().parse().unwrap()
}

/// When to cut a connection, and how often that was done.
#[derive(Default)]
pub struct Cuts {
    left: AtomicI64,
    every: AtomicI64,
    sent: AtomicI64,
    pub made: AtomicUsize,
}

impl Cuts {
    /// Cuts `times` times, each after `bytes` more were sent.
    pub fn arm(&self, times: i64, bytes: usize) {
        self.made.store(0, SeqCst);
        self.sent.store(0, SeqCst);
        self.every.store(bytes as i64, SeqCst);
        self.left.store(times, SeqCst);
    }

    pub fn tap(self: &Arc<Self>) -> Tap {
        let cuts = self.clone();
        Box::new(move |chunk| {
            let is_due = cuts.sent.fetch_add(chunk.len() as i64, SeqCst) >= cuts.every.load(SeqCst);
            if !is_due || cuts.left.fetch_sub(1, SeqCst) <= 0 {
                return true;
            }
            cuts.sent.store(0, SeqCst);
            cuts.made.fetch_add(1, SeqCst);
            false
        })
    }
}

/// The cluster behind proxies for its NameNode and its DataNode.
pub struct FlakyHdfs {
    pub url: String,
    /// Of the bytes that go to the DataNode.
    pub data: Arc<Cuts>,
    /// Drops the replies to this many renames, which take effect all the same.
    pub lost_renames: Arc<AtomicI64>,
}

impl FlakyHdfs {
    pub fn new(url: &str) -> Self {
        let (data, lost_renames) = (Arc::new(Cuts::default()), Arc::new(AtomicI64::new(0)));
        let (name_node, data_node) = (port_of(url), Arc::new(AtomicU16::new(0)));
        let (cuts, real_port) = (data.clone(), data_node.clone());
        let stand_in =
            forward(move || real_port.load(SeqCst), move || (cuts.tap(), Box::new(|_| true)))
                .port();
        let to_lose = lost_renames.clone();
        let taps = move || {
            let (is_doomed, to_lose, data_node) =
                (Arc::new(AtomicI64::new(0)), to_lose.clone(), data_node.clone());
            let doom = is_doomed.clone();
            let up: Tap = Box::new(move |request| {
                if request.windows(7).any(|window| window == b"rename2")
                    && to_lose.fetch_sub(1, SeqCst) > 0
                {
                    doom.store(1, SeqCst);
                }
                true
            });
            let down: Tap = Box::new(move |reply| {
                redirect_data_node(reply, |real| (data_node.store(real, SeqCst), stand_in).1);
                is_doomed.load(SeqCst) == 0
            });
            (up, down)
        };
        Self { url: format!("hdfs://{}", forward(move || name_node, taps)), data, lost_renames }
    }
}

/// In a DataNode's protobuf id, its port follows its 36-character UUID. Ports from 16384 on take
/// three bytes, so one can stand in for another.
pub fn redirect_data_node(reply: &mut [u8], stand_in_for: impl Fn(u16) -> u16) {
    for start in 0..reply.len().saturating_sub(42) {
        if let [0x1A, 36, .., 0x20, low, middle, high, 0x28] = &mut reply[start..start + 43] {
            let stand_in = stand_in_for(
                u16::from(*low & 0x7F) | u16::from(*middle & 0x7F) << 7 | u16::from(*high) << 14,
            );
            [*low, *middle, *high] =
                [stand_in as u8 | 0x80, (stand_in >> 7) as u8 | 0x80, (stand_in >> 14) as u8];
        }
    }
}
