//! The async writes of one rolling file that are submitted and not yet called back, in SQLite.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use howdah_storage::local::blocking;
use howdah_storage::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params};
use serde_json::{Map, Value};

use crate::Source;
use crate::body::Piece;
use crate::job::Receipt;
use crate::state::name_for;

const VERSION: u32 = 1;
const REMEMBERED_KEYS: i64 = 100_000;
/// A write that has ended its step this often has failed. Once could be bad luck.
const MAX_CRASHES: i64 = 3;
const CHUNK_BYTES: u64 = 1 << 20;
const SCHEMA: &str = "
    CREATE TABLE sender (name TEXT NOT NULL);
    CREATE TABLE writes (sequence INTEGER PRIMARY KEY AUTOINCREMENT, settings TEXT NOT NULL, callback TEXT, crashes INTEGER NOT NULL DEFAULT 0, failure TEXT);
    CREATE TABLE chunks (sequence INTEGER NOT NULL, position INTEGER NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (sequence, position));
    CREATE TABLE keys (sequence INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE);
";

/// A submitted write, less its bytes.
pub(super) struct Submitted {
    pub receipt: Receipt,
    pub overrides: Map<String, Value>,
    pub callback: Option<String>,
    /// If it is set, only the callback is left to do.
    pub failure: Option<Error>,
}

#[derive(Clone)]
pub(super) struct Queue {
    connection: Arc<Mutex<Connection>>,
    path: PathBuf,
    sender: String,
    /// Removed with the next commit, which saves each a sync. After a crash their receipts keep
    /// them from being written again.
    finished: Arc<Mutex<Vec<u64>>>,
}

fn failed(error: rusqlite::Error) -> Error {
    let is_full = error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull);
    Error::new(
        if is_full { ErrorKind::Limit } else { ErrorKind::Other },
        format!("the queue in the state folder: {error}"),
    )
}

impl Queue {
    pub async fn open(path: PathBuf) -> Result<Self> {
        blocking(move || {
            let (connection, version, sender) = connect(&path).map_err(failed)?;
            if version > VERSION {
                return Err(Error::from_later_release(path.display()));
            }
            Ok(Self {
                connection: Arc::new(Mutex::new(connection)),
                path,
                sender,
                finished: Arc::default(),
            })
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone();
        blocking(move || work(&mut connection.lock())).await
    }

    fn receipt(&self, sequence: i64) -> Receipt {
        Receipt { sender: self.sender.clone(), sequence: sequence as u64 }
    }

    /// Returns once the write is synced to disk.
    pub async fn push(
        &self,
        body: Vec<Piece>,
        overrides: Map<String, Value>,
        callback: Option<String>,
        key: Option<String>,
    ) -> Result<Submitted> {
        let (settings, name) = (Value::Object(overrides.clone()).to_string(), callback.clone());
        let finished = std::mem::take(&mut *self.finished.lock());
        let sequence = self.with(move |connection| {
            let transaction = connection.transaction().map_err(failed)?;
            remove(&transaction, &finished).map_err(failed)?;
            let insert = |sql, values: &[&dyn rusqlite::ToSql]| {
                transaction
                    .prepare_cached(sql)
                    .and_then(|mut insert| insert.insert(values))
                    .map_err(failed)
            };
            let sequence = insert(
                "INSERT INTO writes (settings, callback) VALUES (?, ?)",
                params![settings, name],
            )?;
            if let Some(key) = key {
                insert("INSERT INTO keys VALUES (?, ?)", params![sequence, name_for(&[&key])])?;
                let forget = "DELETE FROM keys WHERE sequence <= ?";
                transaction
                    .prepare_cached(forget)
                    .and_then(|mut forget| forget.execute([sequence - REMEMBERED_KEYS]))
                    .map_err(failed)?;
            }
            let mut position = 0i64;
            for mut piece in body {
                while piece.length() > 0 {
                    let chunk = piece.take_blocking(CHUNK_BYTES)?;
                    insert(
                        "INSERT INTO chunks VALUES (?, ?, ?)",
                        params![sequence, position, &chunk[..]],
                    )?;
                    position += 1;
                }
            }
            transaction.commit().map_err(failed).map(|()| sequence)
        });
        Ok(Submitted { receipt: self.receipt(sequence.await?), overrides, callback, failure: None })
    }

    /// Returns once the failure is synced to disk.
    pub async fn fail(self, sequence: u64, error: Error) -> Result<()> {
        self.update("UPDATE writes SET failure = ?2 WHERE sequence = ?1".into(), sequence, &error)
            .await
    }

    /// Notes that the step ended with this write in hand.
    pub async fn blame(&self, sequence: u64, error: &Error) -> Result<()> {
        let sql = format!(
            "UPDATE writes SET crashes = crashes + 1, failure = iif(crashes + 1 < {MAX_CRASHES}, failure, ?2) WHERE sequence = ?1"
        );
        self.update(sql, sequence, error).await
    }

    async fn update(&self, sql: String, sequence: u64, error: &Error) -> Result<()> {
        let values = (sequence as i64, serde_json::json!(error).to_string());
        self.with(move |connection| connection.execute(&sql, values).map(drop).map_err(failed))
            .await
    }

    /// The write that was submitted with this key.
    pub async fn find(&self, key: &str) -> Result<Option<Receipt>> {
        let digest = name_for(&[key]);
        let sequence = self.with(move |connection| {
            let mut select = connection
                .prepare_cached("SELECT sequence FROM keys WHERE digest = ?")
                .map_err(failed)?;
            select.query_row([digest], |row| row.get(0)).optional().map_err(failed)
        });
        Ok(sequence.await?.map(|sequence| self.receipt(sequence)))
    }

    /// All that is queued, oldest first.
    pub async fn unfinished(&self) -> Result<Vec<Submitted>> {
        let queue = self.clone();
        let read = move |connection: &mut Connection| {
            let mut select = connection.prepare(
                "SELECT sequence, settings, callback, failure FROM writes ORDER BY sequence",
            )?;
            let rows = select.query_map([], |row| {
                let overrides = serde_json::from_str(&row.get::<_, String>(1)?).unwrap_or_default();
                Ok(Submitted {
                    receipt: queue.receipt(row.get(0)?),
                    overrides,
                    callback: row.get(2)?,
                    failure: row.get::<_, Option<String>>(3)?.map(|text| {
                        serde_json::from_str(&text)
                            .unwrap_or_else(|_| Error::new(ErrorKind::Other, text))
                    }),
                })
            });
            rows?.collect::<rusqlite::Result<_>>()
        };
        self.with(move |connection| read(connection).map_err(failed)).await
    }

    pub fn body(&self, sequence: u64) -> Source {
        Source::new(futures::stream::try_unfold(
            (self.clone(), 0i64),
            move |(queue, position)| async move {
                let sql = "SELECT bytes FROM chunks WHERE sequence = ? AND position = ?";
                let chunk = queue.with(move |connection| {
                    connection
                        .query_row(sql, params![sequence as i64, position], |row| {
                            row.get::<_, Vec<u8>>(0)
                        })
                        .optional()
                        .map_err(failed)
                });
                Ok(chunk.await?.map(|chunk| (Bytes::from(chunk), (queue, position + 1))))
            },
        ))
    }

    pub fn finish(&self, sequence: u64) {
        self.finished.lock().push(sequence);
    }

    /// Removes the file if nothing is left in it, unless its keys are still wanted.
    pub async fn close(self, keeps_keys: bool) -> Result<()> {
        let (finished, path) = (std::mem::take(&mut *self.finished.lock()), self.path.clone());
        let tidy = move |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            remove(&transaction, &finished)?;
            transaction.commit()?;
            // Leaving WAL mode folds the log into the file and removes it.
            connection.pragma_update(None, "journal_mode", "DELETE")?;
            connection.query_row("SELECT count(*) FROM writes", [], |row| row.get::<_, i64>(0))
        };
        self.with(move |connection| match tidy(connection).map_err(failed)? {
            0 if !keeps_keys => {
                std::fs::remove_file(&path).map_err(|error| Error::io(&error, path.display()))
            }
            _ => Ok(()),
        })
        .await
    }
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, u32, String)> {
    let mut connection = Connection::open(path)?;
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;",
    )?;
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version == 0 {
        let transaction = connection.transaction()?;
        transaction.execute_batch(SCHEMA)?;
        transaction.execute(
            "INSERT INTO sender VALUES (?)",
            [uuid::Uuid::new_v4().simple().to_string()],
        )?;
        transaction.pragma_update(None, "user_version", VERSION)?;
        transaction.commit()?;
    }
    let sender = if version > VERSION {
        String::new()
    } else {
        connection.query_row("SELECT name FROM sender", [], |row| row.get(0))?
    };
    Ok((connection, version, sender))
}

fn remove(connection: &Connection, sequences: &[u64]) -> rusqlite::Result<()> {
    for sql in ["DELETE FROM writes WHERE sequence = ?", "DELETE FROM chunks WHERE sequence = ?"] {
        let mut delete = connection.prepare_cached(sql)?;
        sequences.iter().try_for_each(|sequence| delete.execute([*sequence as i64]).map(drop))?;
    }
    Ok(())
}
