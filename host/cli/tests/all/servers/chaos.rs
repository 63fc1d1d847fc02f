//! A loopback proxy that brings about one fault, at a chosen moment of a whole conversation.
//!
//! It rewrites the addresses that servers hand out (a DataNode's, an FTP data port, a redirect's),
//! so that those connections pass through it too.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::mishaps::{Mishap, Saboteur};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection is closed in place of what was to pass.
    Cut,
    /// Nothing more passes on the connection, which stays open.
    Stall,
    /// All traffic is slow from then on.
    Slow,
    /// The request gets through, and the connection is closed in place of its reply.
    LoseReply,
    Kill,
    /// The process is killed, and what it has just sent is lost.
    Crash,
    Interrupt,
    /// Something befalls the server, while all traffic waits.
    Server(Mishap),
}

/// Moments are counted in requests and in pieces of this size, either way.
const MOMENT_BYTES: usize = 256 * 1024;

#[derive(Default)]
struct State {
    moments: u64,
    due: Option<(u64, Fault)>,
    /// Holds a fault that is due back until it answers true at some moment.
    cue: Option<Box<dyn Fn() -> bool + Send>>,
    is_slow: bool,
    victim: Option<Pid>,
    saboteur: Option<Saboteur>,
    struck: Option<Mishap>,
    /// Our port for each of the servers'.
    ports: HashMap<u16, u16>,
    sockets: Vec<TcpStream>,
}

#[derive(Clone, Default)]
pub struct Chaos(Arc<Mutex<State>>);

#[derive(Default)]
struct Line {
    has_reply: AtomicBool,
    loses_reply: AtomicBool,
    is_stalled: AtomicBool,
}

impl Chaos {
    /// Answers the saboteur that it had.
    pub fn employ(&self, saboteur: Option<Saboteur>) -> Option<Saboteur> {
        std::mem::replace(&mut self.0.lock().unwrap().saboteur, saboteur)
    }

    /// Has the next fault wait for `cue`.
    pub fn wait_for(&self, cue: impl Fn() -> bool + Send + 'static) {
        self.0.lock().unwrap().cue = Some(Box::new(cue));
    }

    /// The port that stands for a server's.
    pub fn front(&self, port: u16) -> u16 {
        let mut state = self.0.lock().unwrap();
        *state.ports.entry(port).or_insert_with(|| self.listen(port, usize::MAX))
    }

    fn listen(&self, port: u16, connections: usize) -> u16 {
        let (listener, chaos) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let front = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take(connections) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                let (line, twin) = (
                    Arc::new(Line { has_reply: true.into(), ..Line::default() }),
                    |socket: &TcpStream| socket.try_clone().unwrap(),
                );
                chaos.0.lock().unwrap().sockets.extend([twin(&client), twin(&server)]);
                for (from, to, is_request) in
                    [(twin(&client), twin(&server), true), (server, client, false)]
                {
                    let (chaos, line) = (chaos.clone(), line.clone());
                    std::thread::spawn(move || chaos.pump(from, to, is_request, &line));
                }
            }
        });
        front
    }

    /// Plans a fault for the process that is about to start.
    pub fn plan(
        &self,
        due: Option<(u64, Fault)>,
        start: impl FnOnce() -> std::process::Child,
    ) -> std::process::Child {
        let (mut state, child) = (self.0.lock().unwrap(), start());
        (state.moments, state.due, state.victim) = (0, due, Some(Pid::from_child(&child)));
        child
    }

    /// Ends all connections and mends the server. Answers how many moments there were, and whether the fault came.
    pub fn calm(&self) -> (u64, bool) {
        let mut state = self.0.lock().unwrap();
        (state.is_slow, state.victim, state.cue) = (false, None, None);
        state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Write)));
        if let Some(mishap) = state.struck.take() {
            state.saboteur.as_mut().unwrap().mend(mishap);
        }
        (state.moments, state.due.take().is_none())
    }

    /// A moment without traffic.
    pub fn tick(&self) {
        self.pass(true);
    }

    fn pump(&self, mut from: TcpStream, mut to: TcpStream, is_request: bool, line: &Line) {
        let (mut buffer, mut passed) = (vec![0; 64 * 1024], 0);
        drop(to.set_nodelay(true));
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let is_new_request = line.has_reply.swap(!is_request, SeqCst) && is_request;
            let is_moment =
                is_new_request || (passed + length) / MOMENT_BYTES > passed / MOMENT_BYTES;
            passed += length;
            let (fault, is_slow) = self.pass(is_moment);
            line.loses_reply.fetch_or(fault == Some(Fault::LoseReply), SeqCst);
            line.is_stalled.fetch_or(fault == Some(Fault::Stall), SeqCst);
            if is_slow {
                std::thread::sleep(Duration::from_millis(10));
            }
            let bytes =
                if is_request { buffer[..length].into() } else { self.redirect(&buffer[..length]) };
            let is_cut = matches!(fault, Some(Fault::Cut | Fault::Crash))
                || (!is_request && line.loses_reply.load(SeqCst));
            if is_cut || (!line.is_stalled.load(SeqCst) && to.write_all(&bytes).is_err()) {
                return drop((from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both)));
            }
        }
        drop(to.shutdown(Shutdown::Write));
    }

    fn pass(&self, is_moment: bool) -> (Option<Fault>, bool) {
        let mut state = self.0.lock().unwrap();
        state.moments += u64::from(is_moment);
        let moments = state.moments;
        let is_cued = state.cue.as_ref().is_none_or(|cue| is_moment && cue());
        let fault =
            state.due.take_if(|(moment, _)| moments > *moment && is_cued).map(|(_, fault)| fault);
        match (fault, state.victim) {
            (Some(Fault::Kill | Fault::Crash), Some(victim)) => {
                _ = kill_process(victim, Signal::KILL);
            }
            (Some(Fault::Interrupt), Some(victim)) => drop(kill_process(victim, Signal::INT)),
            (Some(Fault::Server(mishap)), victim) => {
                let saboteur = state.saboteur.as_mut().unwrap();
                // On the local disk there is no traffic to hold it up by.
                let paused = victim.filter(|_| saboteur.store.name == "file");
                let signal = |signal| paused.map(|victim| kill_process(victim, signal));
                signal(Signal::STOP);
                saboteur.strike(mishap);
                signal(Signal::CONT);
                state.struck = Some(mishap);
            }
            _ => state.is_slow |= fault == Some(Fault::Slow),
        }
        (fault, state.is_slow)
    }

    fn redirect(&self, reply: &[u8]) -> Vec<u8> {
        let (text, mut reply) =
            (String::from_utf8_lossy(&reply[..reply.len().min(2048)]), reply.to_vec());
        if let Some(numbers) =
            text.strip_prefix("227 ").and_then(|rest| rest.split(['(', ')']).nth(1))
        {
            let port = numbers
                .split(',')
                .skip(4)
                .fold(0, |port, byte| port * 256 + byte.parse::<u16>().unwrap());
            let [high, low] = self.listen(port, 1).to_be_bytes();
            return format!("227 Passive (127,0,0,1,{high},{low})\r\n").into();
        }
        if let Some((head, rest)) =
            text.strip_prefix("HTTP/1.1 307").and_then(|rest| rest.split_once("Location: http://"))
        {
            let (authority, _) = rest.split_once('/').unwrap();
            let front = self.front(authority.rsplit(':').next().unwrap().parse().unwrap());
            let start = "HTTP/1.1 307Location: http://".len() + head.len();
            reply.splice(start..start + authority.len(), format!("127.0.0.1:{front}").bytes());
        }
        if reply.len() < 8192 {
            super::proxy::redirect_data_node(&mut reply, |port| self.front(port));
        }
        reply
    }
}
