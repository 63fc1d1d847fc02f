//! Taking `.NAME.tmp`: after a crash, from an existing `NAME`, or new.

use std::time::{Duration, Instant};

use howdah_storage::{Attributes, Condition, Error, ErrorKind, Location, OrMissing, Result};

use super::Found;
use super::journal::Journal;
use super::tail::Tail;
use crate::gate::{Admitted, Gate};

/// HDFS keeps a dead writer's lease for 60 s.
const LEASE_EXPIRY: Duration = Duration::from_secs(90);

/// Where a staged file came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Recovered,
    Adopted,
    Made,
}

pub(super) struct Staged {
    pub origin: Origin,
    /// `None` in a validation run.
    pub journal: Option<Journal>,
}

pub(super) async fn open(
    gate: &Gate,
    target: &Admitted,
    adopt: bool,
) -> Result<(Tail, Staged, Found)> {
    let job = gate.job();
    let at = target.at.sibling(&format!(".{}.tmp", target.at.name().unwrap_or_default()))?;
    let mut journal = if job.is_validating() { None } else { Some(Journal::open(job, &at).await?) };
    let is_abandoned = journal.as_ref().is_some_and(Journal::was_abandoned);
    let (mut tail, origin) = match take(gate, target, at, adopt, is_abandoned).await {
        Ok(taken) => taken,
        Err(error) => {
            if let Some(unused) = journal.filter(|_| !is_abandoned) {
                unused.close().await?;
            }
            return Err(error);
        }
    };
    let mut found = Found { is_recovered: origin == Origin::Recovered, ..Found::default() };
    if let Some(journal) = &mut journal {
        if origin != Origin::Recovered {
            journal.set_adopted(origin == Origin::Adopted);
        }
        let recovered = recover(&mut tail, journal, &mut found).await;
        if recovered.is_err() {
            tail.release().await?;
        }
        recovered?;
    }
    *job.rolling_file.lock() = Some(crate::gate::upload::digest(&tail.at).to_string());
    Ok((tail, Staged { origin, journal }, found))
}

async fn recover(tail: &mut Tail, journal: &mut Journal, found: &mut Found) -> Result<()> {
    let has_landed = match journal.pending().await {
        Some((offset, bytes)) if found.is_recovered => tail.complete(offset, bytes).await?,
        _ => false,
    };
    journal.settle(has_landed).await?;
    found.last_receipt = journal.receipt();
    found.ends_mid_line = tail.landed > 0 && tail.ends_mid_line().await?;
    Ok(())
}

async fn take(
    gate: &Gate,
    target: &Admitted,
    at: Location,
    adopt: bool,
    is_abandoned: bool,
) -> Result<(Tail, Origin)> {
    let (backend, started) = (&target.backend, Instant::now());
    loop {
        match Tail::open(backend.clone(), at.clone(), false).await.or_missing() {
            Ok(Some(tail)) => return Ok((tail, Origin::Recovered)),
            Ok(None) => break,
            // The holder was on this machine and is dead, but only the server can end its lease.
            Err(error)
                if error.kind == ErrorKind::Busy
                    && is_abandoned
                    && started.elapsed() < LEASE_EXPIRY =>
            {
                gate.chain.ensure_running()?;
                tracing::info!("waiting for the lease of the last writer of {at} to expire");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Err(error) => return Err(error),
        }
    }
    let lost_race = |error: Error| {
        if error.kind == ErrorKind::AlreadyExists { Error::busy(&at) } else { error }
    };
    // Held first and renamed then, so that a file is never taken from under another writer.
    if adopt
        && let Some(mut tail) =
            Tail::open(backend.clone(), target.at.clone(), false).await.or_missing()?
    {
        if let Err(error) = backend.rename(&target.at, &at, Condition::IfAbsent, None).await {
            tail.release().await?;
            return Err(lost_race(error));
        }
        tail.at = at;
        return Ok((tail, Origin::Adopted));
    }
    gate.job().budget.files_created.charge(1)?;
    let replaced = if adopt { None } else { backend.status(&target.at).await.or_missing()? };
    let mut tail = Tail::open(backend.clone(), at.clone(), true).await.map_err(lost_race)?;
    if let Some(mode) = replaced.and_then(|replaced| replaced.mode)
        && let Err(error) = backend.set_attributes(&at, &Attributes::of_mode(mode)).await
    {
        tail.release().await?;
        return Err(error);
    }
    Ok((tail, Origin::Made))
}
