//! Sweeping up what a killed process left staged.
//!
//! A job notes each folder that it stages in, in a file that it keeps locked and removes at its
//! end. A ledger that nobody holds therefore names exactly what was abandoned, so a later run
//! never has to guess by age, nor list a folder in the normal course of things.

use std::collections::{HashMap, HashSet};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use howdah_storage::local::blocking;
use howdah_storage::local::notes::Note;
use howdah_storage::staging::{StagedNames, token_of};
use howdah_storage::{Backend, Endpoint, Error, Location, OrMissing, Result};
use parking_lot::Mutex;

use super::Admitted;
use crate::job::JobContext;
use crate::state::name_for;

/// Forgetting folders only repeats some lines, and bounds the memory of a job with millions.
const REMEMBERED_FOLDERS: usize = 10_000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// One job's ledger: a JSON string on each line, the URL of a folder.
#[derive(Default)]
pub(crate) struct Ledger {
    names: StagedNames,
    noted: tokio::sync::Mutex<HashSet<Location>>,
    file: Arc<Mutex<Option<Note>>>,
    is_kept: AtomicBool,
    /// Folders where something may be left, for the job itself to clear at its end.
    doubted: Mutex<HashMap<Location, Arc<dyn Backend>>>,
}

impl Ledger {
    pub fn token(&self) -> &str {
        self.names.token()
    }

    /// Keeps the ledger past the job's end, because something could not be removed.
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }

    /// Notes that a file staged for `target` may be left. The ledger stays even if the job clears
    /// it, since a request whose reply was lost may take effect later still.
    pub(super) fn doubt(&self, target: &Admitted) {
        self.keep();
        let mut doubted = self.doubted.lock();
        if let Some(folder) = target.at.parent().filter(|_| doubted.len() < REMEMBERED_FOLDERS) {
            doubted.insert(folder, target.backend.clone());
        }
    }

    pub fn has_doubts(&self) -> bool {
        !self.doubted.lock().is_empty()
    }

    /// Removes what is left in the doubted folders, once the job stages nothing more.
    pub async fn clear_doubts(&self) {
        let doubted = std::mem::take(&mut *self.doubted.lock());
        for (folder, backend) in doubted {
            if let Err(error) = clear(backend.as_ref(), &folder, self.token()).await {
                return tracing::info!("staged files stay until a later run: {error}");
            }
        }
    }

    /// A name to stage `target` under. A state folder that cannot be used only costs the sweep.
    pub(super) async fn stage(&self, job: &Arc<JobContext>, target: &Admitted) -> String {
        if let Some(folder) = target.at.parent().filter(|_| !job.is_validating())
            && let Err(error) = self.note(job, folder, target).await
        {
            tracing::debug!("what this job stages could not be swept after a crash: {error}");
        }
        self.names.issue()
    }

    async fn note(&self, job: &Arc<JobContext>, folder: Location, target: &Admitted) -> Result<()> {
        let mut noted = self.noted.lock().await;
        if noted.len() >= REMEMBERED_FOLDERS {
            noted.clear();
        }
        if !noted.insert(folder.clone()) {
            return Ok(());
        }
        Sweeper::sweep_if_due(job, target);
        let (job, file) = (job.clone(), self.file.clone());
        blocking(move || {
            let failed = |error| Error::io(&error, "the ledger");
            let mut file = file.lock();
            let note = match &mut *file {
                Some(note) => note,
                unopened => unopened
                    .insert(Note::create(&ledgers_of(&job)?, job.ledger.token()).map_err(failed)?),
            };
            note.file.write_all(line(&folder).as_bytes()).map_err(failed)
        })
        .await
    }

    /// Ends the ledger, once nothing of the job is running. One that is only dropped gets swept.
    pub fn close(&self) {
        if let Some(note) = self.file.lock().take().filter(|_| !self.is_kept.load(Relaxed)) {
            note.remove();
        }
    }
}

fn ledgers_of(job: &JobContext) -> Result<PathBuf> {
    let name = Path::new("staged").join(name_for(&[&job.account.key()]));
    job.host.0.state.path(name).ok_or_else(|| Error::not_found("a home folder"))
}

fn line(folder: &Location) -> String {
    format!("{}\n", serde_json::Value::from(folder.to_string()))
}

/// Remembers when each account's ledgers were last looked through for each server.
#[derive(Default)]
pub(crate) struct Sweeper(Mutex<HashMap<(String, Endpoint), Instant>>);

impl Sweeper {
    fn sweep_if_due(job: &Arc<JobContext>, target: &Admitted) {
        let key = (job.account.key(), target.at.endpoint().clone());
        let mut swept = job.host.0.sweeper.0.lock();
        let now = Instant::now();
        if swept.get(&key).is_some_and(|time| now - *time < SWEEP_INTERVAL) {
            return;
        }
        swept.retain(|_, time| now - *time < SWEEP_INTERVAL);
        swept.insert(key, now);
        let (owner, target) = (job.clone(), target.clone());
        job.in_background(async move {
            if let Err(error) = sweep(owner, &target).await {
                tracing::debug!("cannot sweep staged files: {error}");
            }
        });
    }
}

/// Clears the abandoned folders that are on the server of `target`, with its backend.
async fn sweep(job: Arc<JobContext>, target: &Admitted) -> Result<()> {
    for (Note { path, mut file }, folders) in
        blocking(move || Ok(abandoned(&ledgers_of(&job)?))).await?
    {
        let token = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut left = String::new();
        for folder in folders {
            if folder.endpoint() != target.at.endpoint()
                || clear(target.backend.as_ref(), &folder, &token).await.is_err()
            {
                left += &line(&folder);
            }
        }
        let rewrite = move || match left.is_empty() {
            true => std::fs::remove_file(path),
            false => file
                .rewind()
                .and_then(|()| file.write_all(left.as_bytes()))
                .and_then(|()| file.set_len(left.len() as u64)),
        };
        blocking(move || rewrite().map_err(|error| Error::io(&error, "a ledger"))).await?;
    }
    Ok(())
}

/// The ledgers that nobody holds, and the folders that each names.
fn abandoned(ledgers: &Path) -> Vec<(Note, Vec<Location>)> {
    let folder = |line: &str| Location::parse(&serde_json::from_str::<String>(line).ok()?).ok();
    let read = |(text, note): (String, _)| Some((note?, text.lines().filter_map(folder).collect()));
    Note::read_all(ledgers).filter_map(read).collect()
}

async fn clear(backend: &dyn Backend, folder: &Location, token: &str) -> Result<()> {
    let Some(mut entries) = backend.list(folder).await.or_missing()? else { return Ok(()) };
    while let Some(entry) = entries.try_next().await? {
        if token_of(&entry.name) == Some(token) {
            backend.delete(&folder.child(&entry.name)?, true).await.or_missing()?;
        }
    }
    Ok(())
}
