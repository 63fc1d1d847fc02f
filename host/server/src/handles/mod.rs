//! Handles that outlive a restart. Each has a keeper, which opens it again after a failure or a
//! reload, and so goes on from what was written and submitted.

pub(crate) mod routes;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::{CancellationToken, Error, Handle, Header, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, OwnedRwLockReadGuard, RwLock, watch};
use tokio_util::task::TaskTracker;

use crate::{App, callbacks};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a reload waits for a handle's writes before it stops them.
const WRITES_GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Handles {
    kept: Mutex<HashMap<String, Arc<Kept>>>,
    keepers: TaskTracker,
}

#[derive(Clone)]
enum State {
    Opening,
    Open(Arc<Handle>),
    Broken(Error),
    Closed,
}

struct Kept {
    id: String,
    tenant: String,
    settings: Value,
    state: watch::Sender<State>,
    /// Shared by the writes that are under way.
    in_use: Arc<RwLock<()>>,
    /// Asks the keeper to open the handle anew.
    reopen: Notify,
    closing: CancellationToken,
    last_file: Arc<Mutex<Option<Header>>>,
}

impl Handles {
    pub fn count(&self) -> usize {
        self.kept.lock().len()
    }

    pub fn reopen_all(&self) {
        self.kept.lock().values().for_each(|kept| kept.reopen.notify_one());
    }

    /// Waits until all have let go of their files, once the server is stopping.
    pub async fn suspended(&self) {
        self.keepers.close();
        self.keepers.wait().await;
    }
}

pub(crate) async fn recover(app: &Arc<App>) -> Result<()> {
    let stored = app.database.read(|database| {
        let mut select =
            database.prepare("SELECT id, tenant, settings, is_closing FROM handles")?;
        select
            .query_map([], |row| row.try_into())?
            .collect::<rusqlite::Result<Vec<(String, String, String, bool)>>>()
    });
    for (id, tenant, settings, is_closing) in stored.await? {
        let kept = Kept::new(id, tenant, serde_json::from_str(&settings).unwrap_or_default());
        if is_closing {
            kept.closing.cancel();
        }
        kept.start(app, None);
    }
    Ok(())
}

impl Kept {
    fn new(id: String, tenant: String, settings: Value) -> Arc<Self> {
        Arc::new(Self {
            id,
            tenant,
            settings,
            state: watch::Sender::new(State::Opening),
            in_use: Arc::default(),
            reopen: Notify::new(),
            closing: CancellationToken::new(),
            last_file: Arc::default(),
        })
    }

    async fn open(&self, app: &Arc<App>) -> Result<Handle> {
        let (site, last_file) = (app.site(), self.last_file.clone());
        let mut handle = site
            .host
            .handle(self.settings.clone())
            .tenant(Some(&self.tenant))
            .cancel_on(&app.stopping);
        for name in site.tenants.get(&self.tenant).iter().flat_map(|tenant| tenant.callback_names())
        {
            let address =
                Arc::new((app.clone(), self.tenant.clone(), name.to_owned(), self.id.clone()));
            handle = handle.async_callback(name, move |reply| {
                let (address, mut document) = (address.clone(), json!(reply));
                async move {
                    let (app, tenant, name, handle) = &*address;
                    document["handle"] = handle.as_str().into();
                    callbacks::enqueue(app, tenant, name, &document, |_| Ok(())).await
                }
            });
        }
        handle.on_file(move |file| *last_file.lock() = Some(file)).open().await
    }

    fn start(self: &Arc<Self>, app: &Arc<App>, opened: Option<Handle>) {
        app.handles.kept.lock().insert(self.id.clone(), self.clone());
        app.handles.keepers.spawn(self.clone().keep(app.clone(), opened));
    }

    async fn keep(self: Arc<Self>, app: Arc<App>, mut opened: Option<Handle>) {
        let mut pause = FIRST_PAUSE;
        while !app.stopping.is_cancelled() {
            let handle = match opened.take() {
                Some(handle) => Ok(handle),
                None => self.open(&app).await,
            };
            let outcome = match handle {
                Ok(handle) => self.hold(Arc::new(handle)).await,
                Err(error) => Err(error),
            };
            match outcome {
                Ok(State::Closed) => return self.forget(&app).await,
                Ok(_) => pause = FIRST_PAUSE,
                Err(error) => {
                    if !app.stopping.is_cancelled() {
                        tracing::warn!(
                            "the handle {} of {} is opened again in {pause:?}: {:?}",
                            self.id,
                            self.tenant,
                            error.message
                        );
                    }
                    self.state.send_replace(State::Broken(error));
                    let resting = tokio::time::timeout(pause, self.reopen.notified());
                    app.stopping.run_until_cancelled(resting).await;
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
            }
        }
    }

    /// Offers an open handle to writes until it is closed, is to be opened anew, or fails.
    async fn hold(&self, handle: Arc<Handle>) -> Result<State> {
        self.state.send_replace(State::Open(handle.clone()));
        let next = tokio::select! {
            error = handle.stopped() => Err(error),
            () = self.closing.cancelled() => Ok(State::Closed),
            () = self.reopen.notified() => Ok(State::Opening),
        };
        self.state.send_replace(State::Opening);
        if next.is_ok() {
            drop(tokio::time::timeout(WRITES_GRACE, self.in_use.write()).await);
        }
        match next {
            Ok(State::Closed) => handle.close().await?,
            _ => handle.suspend().await,
        }
        next
    }

    async fn forget(&self, app: &App) {
        let id = self.id.clone();
        let deleted = app.database.commit(move |database| {
            database.execute("DELETE FROM handles WHERE id = ?", [id]).map(drop)
        });
        if let Err(error) = deleted.await {
            tracing::error!("the closed handle {} stays on record: {error}", self.id);
        }
        app.handles.kept.lock().remove(&self.id);
        self.state.send_replace(State::Closed);
    }

    /// Waits while the handle is being opened. `None` once it is closed.
    async fn for_writing(&self) -> Result<Option<(Arc<Handle>, OwnedRwLockReadGuard<()>)>> {
        let mut states = self.state.subscribe();
        loop {
            let in_use = self.in_use.clone().read_owned().await;
            match states.borrow_and_update().clone() {
                _ if self.closing.is_cancelled() => return Ok(None),
                State::Open(handle) => return Ok(Some((handle, in_use))),
                State::Broken(error) => return Err(error),
                State::Opening | State::Closed => drop(in_use),
            }
            // The sender is part of `self`.
            let _ = states.changed().await;
        }
    }
}
