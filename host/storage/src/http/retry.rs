//! When to try a request again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Http, Reply};
use crate::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// About 3 s in all.
const TRIES_AFTER_FAULT: u32 = 5;
/// About 45 s in all, which outlasts a burst of throttling or a NameNode failover.
const TRIES_WHEN_PUT_OFF: u32 = 10;

/// A try that failed.
pub(crate) enum Setback {
    /// Another try would go the same way. Every 401 and 403 is of this kind.
    Final(Error),
    /// No connection was made.
    NotSent(Error),
    /// The request may have taken effect.
    Lost(Error),
    /// The server did nothing and asks for patience, perhaps for this long.
    PutOff(Error, Option<Duration>),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Setback> for Error {
    fn from(setback: Setback) -> Self {
        let (Setback::Final(error)
        | Setback::NotSent(error)
        | Setback::Lost(error)
        | Setback::PutOff(error, _)) = setback;
        error
    }
}

impl Setback {
    /// Sorts an error reply by its status. `message` names the location and the server's reason.
    pub fn of_status(reply: &Reply, message: String) -> Self {
        let error = |kind| Error::new(kind, message);
        let pause = reply
            .header("retry-after")
            .and_then(|seconds| seconds.parse().ok())
            .map(Duration::from_secs);
        match reply.status {
            429 | 503 => Self::PutOff(error(ErrorKind::Unavailable), pause),
            405 | 501 | 505 => error(ErrorKind::Unsupported).into(),
            413 | 507 => error(ErrorKind::Limit).into(),
            408 | 500.. => Self::Lost(error(ErrorKind::Unavailable)),
            400 => error(ErrorKind::Invalid).into(),
            401 => error(ErrorKind::Unauthenticated).into(),
            403 => error(ErrorKind::Forbidden).into(),
            _ => error(ErrorKind::Other).into(),
        }
    }
}

/// Whether a request that may have taken effect can be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeat {
    Harmless,
    Never,
}

impl Http {
    /// Runs `attempt` until it works or the policy gives up, with pauses that grow.
    pub(crate) async fn retrying<T, F>(&self, repeat: Repeat, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Setback>>,
    {
        let mut tries = 0;
        loop {
            let setback = match attempt().await {
                Ok(value) => return Ok(value),
                Err(setback) => setback,
            };
            tries += 1;
            let (allowed, asked) = match &setback {
                Setback::NotSent(_) if self.has_connected.load(Relaxed) => {
                    (TRIES_AFTER_FAULT, None)
                }
                Setback::Lost(_) if repeat == Repeat::Harmless => (TRIES_AFTER_FAULT, None),
                Setback::PutOff(_, pause) => (TRIES_WHEN_PUT_OFF, *pause),
                _ => (0, None),
            };
            let error = Error::from(setback);
            if tries >= allowed {
                return Err(error);
            }
            tracing::debug!("trying again: {error}");
            // The jitter keeps many workers that were put off together from returning together.
            let pause = (FIRST_PAUSE * (1 << (tries - 1))).mul_f64(0.75 + fastrand::f64() / 2.0);
            tokio::time::sleep(
                asked.map_or(pause.min(LONGEST_PAUSE), |asked| asked.min(3 * LONGEST_PAUSE)),
            )
            .await;
        }
    }
}
