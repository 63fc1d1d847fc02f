//! Ctrl-C, and standard input, whose end a signal can fake.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use howdah_runtime::{CancellationToken, Source};
use rustix::fs::{FileType, fstat};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

/// A signal to a process group reaches its members one after another.
const DELIVERY_TIME: Duration = Duration::from_millis(3);

static MAIN_THREAD: OnceLock<mpsc::UnboundedSender<oneshot::Sender<()>>> = OnceLock::new();

/// To be run on the main thread, which is the one that gets signals. Once it has answered, it has
/// handled those that came before, however busy the machine is.
pub async fn answer_for_main_thread() -> std::convert::Infallible {
    let (sender, mut questions) = mpsc::unbounded_channel();
    MAIN_THREAD.get_or_init(|| sender);
    // Dropping a question answers it.
    while questions.recv().await.is_some() {}
    std::future::pending().await
}

/// The first signal cancels the job, which cleans up. The next ends the process.
#[derive(Clone, Default)]
pub struct Signals {
    pub cancel: CancellationToken,
    /// Set in the handler itself, so before any task hears of the signal.
    has_arrived: Arc<AtomicBool>,
    end_of_feed: CancellationToken,
    has_feed: Arc<AtomicBool>,
}

impl Signals {
    pub fn watch() -> io::Result<Self> {
        let signals = Self::default();
        for number in [SIGINT, SIGTERM, SIGHUP] {
            // As under nohup.
            if number == SIGHUP && !std::io::IsTerminal::is_terminal(&io::stderr()) {
                continue;
            }
            signal_hook::flag::register(number, signals.has_arrived.clone())?;
            let (mut arrivals, signals) = (signal(SignalKind::from_raw(number))?, signals.clone());
            tokio::spawn(async move {
                while arrivals.recv().await.is_some() {
                    signals.escalate();
                }
            });
        }
        Ok(signals)
    }

    fn escalate(&self) {
        if self.has_feed.swap(false, SeqCst) {
            self.end_of_feed.cancel();
        } else if self.cancel.is_cancelled() {
            signal_hook::low_level::exit(1);
        } else {
            self.cancel.cancel();
        }
    }

    /// For input that has no end of its own: the first signal only fires this token.
    pub fn end_of_feed(&self) -> CancellationToken {
        self.has_feed.store(true, SeqCst);
        self.end_of_feed.clone()
    }

    pub fn have_arrived(&self) -> bool {
        self.has_arrived.load(SeqCst)
    }

    pub fn stdin(&self) -> Source {
        Source::from_blocking_reader(Input(self.clone()))
    }
}

/// Ctrl-C also ends the program that feeds a pipe. That end of input is no whole file.
struct Input(Signals);

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = io::stdin().read(buffer)?;
        if length == 0 {
            if FileType::from_raw_mode(fstat(io::stdin().as_fd())?.st_mode) == FileType::Fifo {
                std::thread::sleep(DELIVERY_TIME);
                let (question, answer) = oneshot::channel();
                MAIN_THREAD
                    .get()
                    .and_then(|main| main.send(question).ok())
                    .map(|()| answer.blocking_recv());
            }
            if self.0.have_arrived() {
                return Err(io::Error::other("it was cancelled by a signal"));
            }
        }
        Ok(length)
    }
}
