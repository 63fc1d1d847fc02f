//! Callbacks: kept on disk until they are made, and made in order for each name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use howdah_runtime::{Error, ErrorKind, Header, Result, Source};
use parking_lot::Mutex;
use rusqlite::{Connection, params};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::App;
use crate::database::now;
use crate::http::Caller;

/// With this many waiting for one name, no more work is taken that would add to them.
const MAX_WAITING: usize = 100_000;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A tenant, and one of its pipelines or webhooks.
type Address = (String, String);

#[derive(Default)]
pub(crate) struct Outbox {
    /// How many wait. Each address that is here has a task that delivers to it.
    waiting: Mutex<HashMap<Address, usize>>,
    client: OnceCell<reqwest::Client>,
}

impl Outbox {
    pub fn count(&self) -> usize {
        self.waiting.lock().values().sum()
    }
}

impl Caller {
    pub fn check_callback(&self, name: Option<&str>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        let known: Vec<_> = self.tenant.callback_names().collect();
        if !known.contains(&name) {
            return Err(Error::invalid(format!("unknown callback `{name}`"))
                .fix(format!("Name one of the tenant's pipelines or webhooks: {known:?}.")));
        }
        let waiting = self.app.outbox.waiting.lock();
        if waiting
            .get(&(self.tenant.name.clone(), name.into()))
            .is_some_and(|count| *count >= MAX_WAITING)
        {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("{MAX_WAITING} callbacks wait for `{name}`"),
            )
            .fix("Check that it works."));
        }
        Ok(())
    }
}

/// Stores a callback, in one step with the change that it tells of.
pub(crate) async fn enqueue(
    app: &Arc<App>,
    tenant: &str,
    name: &str,
    document: &Value,
    change: impl FnOnce(&Connection) -> rusqlite::Result<()> + Send + 'static,
) -> Result<()> {
    let row = (tenant.to_owned(), name.to_owned(), document.to_string(), now());
    let storing = app.database.commit(move |database| {
        change(database)?;
        database
            .prepare_cached("INSERT INTO callbacks (tenant, name, json, made) VALUES (?, ?, ?, ?)")?
            .execute(row)
            .map(drop)
    });
    storing.await.map(|()| announce(app, (tenant.into(), name.into()), 1))
}

pub(crate) async fn recover(app: &Arc<App>) -> Result<()> {
    let waiting = app.database.read(|database| {
        let mut select = database
            .prepare("SELECT tenant, name, count(*) FROM callbacks GROUP BY tenant, name")?;
        select
            .query_map([], |row| row.try_into())?
            .collect::<rusqlite::Result<Vec<(String, String, u32)>>>()
    });
    for (tenant, name, count) in waiting.await? {
        announce(app, (tenant, name), count as usize);
    }
    Ok(())
}

fn announce(app: &Arc<App>, address: Address, count: usize) {
    let mut waiting = app.outbox.waiting.lock();
    let before = waiting.get(&address).copied();
    waiting.insert(address.clone(), before.unwrap_or(0) + count);
    if before.is_none() && !app.draining.is_cancelled() {
        app.work.spawn(deliver(app.clone(), address));
    }
}

async fn deliver(app: Arc<App>, address: Address) {
    let mut pause = FIRST_PAUSE;
    while !app.draining.is_cancelled() {
        if let Err(error) = deliver_oldest(&app, &address).await {
            tracing::warn!(
                "the callback {} of {} is tried again in {pause:?}: {:?}",
                address.1,
                address.0,
                error.message
            );
            app.metrics.count_callback("failed");
            app.draining.run_until_cancelled(tokio::time::sleep(pause)).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            continue;
        }
        pause = FIRST_PAUSE;
        let mut waiting = app.outbox.waiting.lock();
        match waiting.remove(&address) {
            Some(count @ 2..) => waiting.insert(address.clone(), count - 1),
            _ => return,
        };
    }
}

async fn deliver_oldest(app: &App, address: &Address) -> Result<()> {
    let key = address.clone();
    let oldest = app.database.read(move |database| {
        let sql = "SELECT number, json, made FROM callbacks WHERE tenant = ? AND name = ? ORDER BY number LIMIT 1";
        database.prepare_cached(sql)?.query_row(key, |row| <(i64, String, i64)>::try_from(row))
    });
    let (number, document, made) = oldest.await?;
    match make(app, address, &document).await {
        Ok(()) => app.metrics.count_callback("made"),
        Err(error) if now().abs_diff(made) <= app.site().keep_jobs.as_secs() => return Err(error),
        Err(error) => {
            tracing::error!(
                "the callback {} of {} is given up: {:?}; it was {document}",
                address.1,
                address.0,
                error.message
            );
            app.metrics.count_callback("abandoned");
        }
    }
    app.database.note(move |database| {
        database
            .prepare_cached("DELETE FROM callbacks WHERE number = ?")?
            .execute(params![number])
            .map(drop)
    });
    Ok(())
}

async fn make(app: &App, (tenant, name): &Address, document: &str) -> Result<()> {
    let site = app.site();
    let tenant = site.tenants.get(tenant).ok_or_else(|| Error::not_found("the tenant"))?;
    let Some((url, token)) = tenant.webhooks.get(name) else {
        let header: Header = serde_json::from_str(document).unwrap_or_default();
        let message = futures::stream::iter([Ok((
            header,
            Some(Source::from_bytes(format!("{document}\n"))),
        ))]);
        let job = site
            .host
            .job(tenant.pipeline(name)?)
            .tenant(Some(&tenant.name))
            // One at a time for each name. Open handles could hold every place for ever.
            .uncounted()
            .cancel_on(&app.stopping);
        let mut running = job.messages(message).prepare().await?.spawn();
        while let Some(event) = running.next().await {
            if let howdah_runtime::Event::End(Err(failure)) = event {
                return Err(failure.error);
            }
        }
        return Ok(());
    };
    // Without the URL, which may hold a secret.
    let failed = |cause: reqwest::Error| {
        Error::new(ErrorKind::Unavailable, format!("{:?}", cause.without_url()))
    };
    let building = async || {
        reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()
    };
    let client = app.outbox.client.get_or_try_init(building).await.map_err(failed)?;
    let mut request = client
        .post(url.clone())
        .header("content-type", "application/json")
        .timeout(site.idle_timeout);
    if let Some(token) = token {
        request = request.bearer_auth(token.reveal()?.expose_secret());
    }
    let sent = app.stopping.run_until_cancelled(request.body(document.to_owned()).send()).await;
    match sent
        .ok_or_else(|| Error::new(ErrorKind::Cancelled, "the server stops"))?
        .map_err(failed)?
        .status()
    {
        status if status.is_success() => Ok(()),
        status => Err(Error::new(ErrorKind::Unavailable, format!("the webhook answered {status}"))),
    }
}
