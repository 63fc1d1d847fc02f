//! Jobs, handles and callbacks in SQLite. One thread has the file, and changes that arrive
//! together share one sync.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use howdah_runtime::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE jobs (id TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL, callback TEXT, ended INTEGER, bytes INTEGER NOT NULL DEFAULT 0, outcome TEXT);
    CREATE TABLE documents (job TEXT NOT NULL, position INTEGER NOT NULL, is_error INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (job, position)) WITHOUT ROWID;
    CREATE TABLE handles (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, settings TEXT NOT NULL, is_closing INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE callbacks (number INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT NOT NULL, name TEXT NOT NULL, json TEXT NOT NULL, made INTEGER NOT NULL);
    CREATE INDEX callbacks_in_order ON callbacks (tenant, name, number);
";
/// How long a change that nobody waits for stays uncommitted.
const LAZINESS: Duration = Duration::from_millis(100);

type Change = Box<dyn FnOnce(&Connection) -> rusqlite::Result<()> + Send>;

struct Work {
    change: Change,
    /// Told once the change is on disk.
    committed: Option<oneshot::Sender<Result<()>>>,
}

/// Calls take effect in the order in which they were made.
pub(crate) struct Database(mpsc::Sender<Work>);

fn failed(error: &rusqlite::Error) -> Error {
    let (kind, fix) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => {
            (ErrorKind::Busy, "Another server uses this state-dir. Give each its own.")
        }
        Some(ErrorCode::DiskFull) => (ErrorKind::Unavailable, "Free some room for state-dir."),
        _ => (ErrorKind::Other, "Check state-dir and its disk."),
    };
    Error::new(kind, format!("the server's database: {error}")).fix(fix)
}

fn gone() -> Error {
    Error::new(ErrorKind::Other, "the server's database failed; its log has the cause")
}

impl Database {
    pub async fn open(path: &Path) -> Result<Self> {
        let ((sender, receiver), (opened, outcome), path) =
            (mpsc::channel(), oneshot::channel(), path.to_owned());
        let run = move || match connect(&path) {
            Ok(connection) => {
                drop(opened.send(Ok(())));
                serve(&connection, &receiver);
            }
            Err(error) => drop(opened.send(Err(error))),
        };
        let thread = std::thread::Builder::new().name("howdah-database".into()).spawn(run);
        thread.map_err(|error| Error::io(&error, "cannot start a thread"))?;
        outcome.await.map_err(|_| gone())?.map(|()| Self(sender))
    }

    /// Makes a change that a crash may lose.
    pub fn note(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static) {
        drop(self.0.send(Work { change: Box::new(change), committed: None }));
    }

    /// Makes a change, whole or not at all. The future ends once that is on disk.
    pub fn commit<F>(&self, change: F) -> impl Future<Output = Result<()>> + use<F>
    where
        F: FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static,
    {
        let (committed, outcome) = oneshot::channel();
        drop(self.0.send(Work { change: Box::new(change), committed: Some(committed) }));
        async { outcome.await.map_err(|_| gone())? }
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, outcome) = oneshot::channel();
        self.note(move |connection| {
            drop(answer.send(query(connection).map_err(|error| failed(&error))));
            Ok(())
        });
        outcome.await.map_err(|_| gone())?
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let opening = || {
        // The folder may be an existing one that others can enter.
        drop(
            std::os::unix::fs::OpenOptionsExt::mode(
                std::fs::File::options().write(true).create_new(true),
                0o600,
            )
            .open(path),
        );
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(1))?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE;")?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version == 0 {
            connection.execute_batch(SCHEMA)?;
            connection.pragma_update(None, "user_version", VERSION)?;
        }
        connection.execute_batch("COMMIT").map(|()| (connection, version))
    };
    match opening().map_err(|error| failed(&error))? {
        (_, version) if version > VERSION => Err(Error::from_later_release(path.display())),
        (connection, _) => Ok(connection),
    }
}

fn serve(connection: &Connection, queue: &mpsc::Receiver<Work>) {
    let run = |sql| connection.prepare_cached(sql)?.execute([]).map(drop);
    while let Ok(first) = queue.recv() {
        let (mut next, mut waiting, deadline) =
            (Some(first), Vec::new(), Instant::now() + LAZINESS);
        let begun = run("BEGIN");
        while let Some(Work { change, committed }) = next {
            let changed = run("SAVEPOINT change").and_then(|()| change(connection));
            let undone = if changed.is_err() { run("ROLLBACK TO change") } else { Ok(()) };
            match (changed.and(undone.and(run("RELEASE change"))), committed) {
                (Ok(()), committed) => waiting.extend(committed),
                (Err(error), Some(committed)) => drop(committed.send(Err(failed(&error)))),
                (Err(error), None) => tracing::error!("{}", failed(&error)),
            }
            next = match deadline.checked_duration_since(Instant::now()) {
                // After some errors SQLite has rolled all back, which the commit will show.
                _ if connection.is_autocommit() => None,
                Some(left) if waiting.is_empty() => queue.recv_timeout(left).ok(),
                Some(_) => queue.try_recv().ok(),
                None => None,
            };
        }
        let outcome = begun.and_then(|()| run("COMMIT")).map_err(|error| failed(&error));
        if let Err(error) = &outcome {
            tracing::error!("{error}");
            drop(run("ROLLBACK"));
        }
        waiting.into_iter().for_each(|committed| drop(committed.send(outcome.clone())));
    }
}

/// Seconds since 1970.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
