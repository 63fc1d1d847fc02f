//! A Kerberos login of its own for each store.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use base64::Engine;
use hadoop_native::security::gssapi::SpnegoSession;
use hadoop_native::security::{ClientAuth, KerberosCredentials};
use secrecy::{ExposeSecret, SecretString};

use super::gssapi;
use crate::local::blocking;
use crate::{Error, ErrorKind, Result};

/// The library waits far longer for a KDC that does not answer.
const LOGIN_TIMEOUT: Duration = Duration::from_millis(4500);

/// What proves a principal's identity.
#[derive(Clone)]
pub enum Proof {
    /// A keytab. The library gets new tickets from it as they expire.
    Keytab(PathBuf),
    /// A password. A new ticket is fetched halfway through the life of the last.
    Password(SecretString),
    /// A ticket cache that somebody else keeps fresh, or with `None` the process's default one.
    Cache(Option<String>),
}

/// A principal that is logged in.
pub struct Kerberos {
    pub(crate) principal: String,
    pub(crate) credentials: KerberosCredentials,
}

impl Kerberos {
    /// Gets a ticket now, so that bad credentials fail at once and by name. Without `principal`,
    /// the keytab or the cache supplies it.
    pub async fn log_in(principal: Option<String>, proof: Proof) -> Result<Arc<Self>> {
        let (keytab, cache) = match &proof {
            Proof::Cache(cache) => (None, cache.clone()),
            Proof::Keytab(path) => {
                // The library would only say that it has no credentials.
                std::fs::File::open(path).map_err(|error| {
                    refused(&format!("the keytab {}", path.display()), &error.to_string())
                })?;
                (Some(path.display().to_string()), Some(private_cache()))
            }
            Proof::Password(_) => (None, Some(private_cache())),
        };
        let mut credentials = KerberosCredentials { principal, keytab, cache };
        let ticket = get_ticket(credentials.clone(), proof.clone()).await?;
        credentials.principal = Some(ticket.principal.clone());
        let login = Arc::new(Self { principal: ticket.principal, credentials });
        if let Proof::Password(_) = proof {
            tokio::spawn(keep_fresh(Arc::downgrade(&login), proof, ticket.lifetime));
        }
        Ok(login)
    }

    /// The principal's first component, which is Hadoop's default rule for its user.
    pub(crate) fn user(&self) -> &str {
        self.principal.split(['/', '@']).next().unwrap_or_default()
    }

    /// The value of an `Authorization` header for `host`.
    pub(crate) async fn negotiate(&self, host: &str) -> Result<String> {
        let (auth, host, principal) =
            (ClientAuth::new(self.credentials.clone()), host.to_owned(), self.principal.clone());
        blocking(move || {
            let token = SpnegoSession::with_auth("HTTP", &host, Some(auth))
                .and_then(|mut session| session.step(None));
            let token = token
                .map_err(|error| refused(&format!("{principal} at {host}"), &error.to_string()))?;
            Ok(format!("Negotiate {}", base64::engine::general_purpose::STANDARD.encode(token)))
        })
        .await
    }
}

fn private_cache() -> String {
    format!("MEMORY:howdah-{}", uuid::Uuid::new_v4())
}

fn refused(who: &str, cause: &str) -> Error {
    let is_unreachable = cause.contains("Cannot contact") || cause.contains("did not answer");
    Error::new(if is_unreachable { ErrorKind::Unavailable } else { ErrorKind::Unauthenticated }, format!("Kerberos login failed for {who}: {cause}"))
        .fix("Check the principal, its keytab or password, and the KDC in krb5.conf; for a ticket cache, run kinit.")
}

async fn get_ticket(credentials: KerberosCredentials, proof: Proof) -> Result<gssapi::Ticket> {
    let name = credentials.principal.clone().unwrap_or("the default principal".into());
    let who = match &proof {
        Proof::Keytab(path) => format!("{name} with the keytab {}", path.display()),
        Proof::Password(_) => format!("{name} with its password"),
        Proof::Cache(_) => format!("{name} from the ticket cache"),
    };
    let login = blocking(move || {
        let password = if let Proof::Password(password) = &proof {
            Some(password.expose_secret())
        } else {
            None
        };
        Ok(gssapi::get_ticket(&credentials, password))
    });
    let ticket = tokio::time::timeout(LOGIN_TIMEOUT, login)
        .await
        .unwrap_or(Ok(Err("the KDC did not answer".into())))?;
    ticket.map_err(|cause| refused(&who, &cause))
}

async fn keep_fresh(login: Weak<Kerberos>, proof: Proof, mut lifetime: Duration) {
    loop {
        tokio::time::sleep((lifetime / 2).max(Duration::from_secs(1))).await;
        let Some(credentials) = login.upgrade().map(|login| login.credentials.clone()) else {
            return;
        };
        lifetime = match get_ticket(credentials, proof.clone()).await {
            Ok(ticket) => ticket.lifetime,
            // Trying a refused password again could lock the account.
            Err(error) if error.kind == ErrorKind::Unauthenticated => {
                return tracing::warn!("{error}");
            }
            Err(_) => (lifetime / 2).max(Duration::from_secs(30)),
        };
    }
}
