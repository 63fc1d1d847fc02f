//! Howdah over HTTP, for many tenants. Each route builds a job or a handle of
//! [`howdah_runtime`], for the tenant that the request's token selects.

mod callbacks;
mod database;
mod handles;
mod http;
mod jobs;
mod listener;
mod metrics;
mod routes;
mod site;

use std::net::SocketAddr;
use std::sync::Arc;

use howdah_runtime::{CancellationToken, Config, Error, Result};
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio_util::task::TaskTracker;

use crate::callbacks::Outbox;
use crate::database::Database;
use crate::handles::Handles;
use crate::jobs::Jobs;
use crate::metrics::Metrics;
use crate::site::Site;

/// What lives as long as the server.
struct App {
    site: RwLock<Arc<Site>>,
    database: Database,
    jobs: Jobs,
    handles: Handles,
    outbox: Outbox,
    metrics: Metrics,
    /// Connections, and jobs that outlive theirs.
    work: TaskTracker,
    /// No new work is taken.
    draining: CancellationToken,
    /// What still runs is cancelled.
    stopping: CancellationToken,
}

impl App {
    fn site(&self) -> Arc<Site> {
        self.site.read().clone()
    }
}

/// A server that is listening.
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
}

impl Server {
    /// Checks the configuration, loads every plugin, takes up what the last run left, and listens.
    pub async fn start(config: Config, address: SocketAddr) -> Result<Self> {
        let site = Site::load(config, None, address).await?;
        let database = Database::open(&site.host.state_folder("")?.join("server.sqlite")).await?;
        let cannot_listen = |error| {
            Error::invalid(format!("cannot listen on {address}: {error}"))
                .fix("Choose another with --listen.")
        };
        let socket = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let address = socket.local_addr().map_err(cannot_listen)?;
        let app = Arc::new(App {
            site: RwLock::new(Arc::new(site)),
            database,
            jobs: Jobs::default(),
            handles: Handles::default(),
            outbox: Outbox::default(),
            metrics: Metrics::new(),
            work: TaskTracker::new(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
        });
        jobs::recover(&app).await?;
        handles::recover(&app).await?;
        callbacks::recover(&app).await?;
        app.work.spawn(jobs::expire(app.clone()));
        app.work.spawn(listener::accept(app.clone(), socket, routes::router(app.clone())));
        Ok(Self { app, address })
    }

    /// Its URL, with the port that it really has.
    pub fn url(&self) -> String {
        let scheme = if self.app.site().tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// Changes to another configuration, or keeps the present one if that has a fault. Running jobs
    /// end as they began. Handles are opened anew, under the new grants.
    pub async fn reload(&self, config: Config) -> Result<()> {
        let site = Site::load(config, Some(&self.app.site()), self.address).await?;
        *self.app.site.write() = Arc::new(site);
        self.app.handles.reopen_all();
        Ok(())
    }

    /// Takes no more requests, gives running jobs their grace unless `hurry` fires, cancels the
    /// rest, and returns when all have cleaned up. Handles stay open for the next start.
    pub async fn shut_down(self, hurry: impl Future<Output = ()>) {
        let app = self.app;
        app.draining.cancel();
        app.work.close();
        tokio::select! {
            _ = tokio::time::timeout(app.site().shutdown_grace, app.work.wait()) => {}
            () = hurry => {}
        }
        app.stopping.cancel();
        tokio::join!(app.work.wait(), app.handles.suspended());
        if let Err(error) = app.database.commit(|_| Ok(())).await {
            tracing::warn!("the last jobs are not recorded: {error}");
        }
    }
}
