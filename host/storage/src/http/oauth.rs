//! Access tokens from Microsoft Entra ID, and from a machine's instance metadata.

use std::time::{Duration, Instant};

use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{Call, Http, HttpOptions, Repeat, Setback, base_url, encode, unexpected, with_path};
use crate::{Error, ErrorKind, Location, Result};

const ENTRA: &str = "https://login.microsoftonline.com";
const INSTANCE_METADATA: &str = "http://169.254.169.254";

/// Whom tokens are issued to.
#[derive(Clone)]
pub enum Identity {
    /// An application with a secret.
    ServicePrincipal {
        /// The directory.
        tenant_id: String,
        /// The application.
        client_id: String,
        /// Its secret.
        client_secret: SecretString,
        /// By default Azure's public cloud.
        authority: Option<String>,
    },
    /// The virtual machine's managed identity.
    Instance {
        /// Chooses among several identities.
        client_id: Option<String>,
        /// By default the instance metadata service.
        authority: Option<String>,
    },
    /// The service account of a machine in Google's cloud.
    GoogleInstance {
        /// By default the instance metadata service.
        authority: Option<String>,
    },
}

/// Fetches a token for one resource, and keeps it for half its life.
pub(crate) struct Tokens {
    http: Http,
    request: Call,
    pub user: String,
    pub authentication: &'static str,
    current: tokio::sync::Mutex<Option<(SecretString, Instant)>>,
}

impl Tokens {
    pub fn new(
        identity: Identity,
        resource: &str,
        scope: &str,
        options: &HttpOptions,
    ) -> Result<Self> {
        let (request, user, authentication) = match identity {
            Identity::ServicePrincipal { tenant_id, client_id, client_secret, authority } => {
                let url = with_path(
                    &base_url(authority.as_deref().unwrap_or(ENTRA))?,
                    &format!("/{tenant_id}/oauth2/v2.0/token"),
                );
                let [id, secret, scope] =
                    [&client_id, client_secret.expose_secret(), scope].map(encode);
                let form = format!(
                    "grant_type=client_credentials&client_id={id}&client_secret={secret}&scope={scope}"
                );
                let call = Call::new(Method::POST, url)
                    .header("content-type", "application/x-www-form-urlencoded")?;
                (call.body(vec![form.into()]), client_id, "service-principal")
            }
            Identity::Instance { client_id, authority } => {
                let url = with_path(
                    &base_url(authority.as_deref().unwrap_or(INSTANCE_METADATA))?,
                    "/metadata/identity/oauth2/token",
                );
                let call = Call::new(Method::GET, url)
                    .header("metadata", "true")?
                    .query("api-version", "2018-02-01")
                    .query("resource", resource);
                (
                    client_id.iter().fold(call, |call, id| call.query("client_id", id)),
                    client_id.unwrap_or("instance".into()),
                    "instance",
                )
            }
            Identity::GoogleInstance { authority } => {
                let url = with_path(
                    &base_url(authority.as_deref().unwrap_or(INSTANCE_METADATA))?,
                    "/computeMetadata/v1/instance/service-accounts/default/token",
                );
                let call = Call::new(Method::GET, url).header("metadata-flavor", "Google")?;
                (call, "instance".into(), "instance")
            }
        };
        // The metadata service refuses a request that came through a proxy.
        let options = HttpOptions {
            uses_environment: options.uses_environment && authentication != "instance",
            ..options.clone()
        };
        let http = Http::new(&options, request.url.scheme() == "https")?;
        Ok(Self { http, request, user, authentication, current: None.into() })
    }

    /// Adds the `Authorization` header.
    pub async fn authorize(&self, call: Call, at: &Location) -> Result<Call> {
        let mut current = self.current.lock().await;
        let (token, _) = match &mut *current {
            Some(fresh) if Instant::now() < fresh.1 => fresh,
            stale => stale.insert(self.http.retrying(Repeat::Harmless, || self.fetch(at)).await?),
        };
        call.header("authorization", format!("Bearer {}", token.expose_secret()))
    }

    async fn fetch(&self, at: &Location) -> Result<(SecretString, Instant), Setback> {
        let reply = self.http.read(self.http.send(self.request.clone(), at).await?, at).await?;
        let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        if reply.status != 200 {
            let reason = answer["error_description"]
                .as_str()
                .or(answer["error"].as_str())
                .unwrap_or_default();
            let message = format!(
                "{at}: no token for {} ({}): {}",
                self.user,
                reply.status,
                reason.lines().next().unwrap_or_default()
            );
            // The metadata service answers so while it is updated, for up to 70 s.
            if self.authentication == "instance" && matches!(reply.status, 404 | 410) {
                let error = Error::new(ErrorKind::Unavailable, message);
                return Err(Setback::PutOff(error, Some(Duration::from_secs(8))));
            }
            let refusal = || {
                Error::new(ErrorKind::Unauthenticated, &message)
                    .fix("Check the store's tenant-id, client-id and client-secret.")
                    .into()
            };
            return Err(if matches!(reply.status, 400..=404) {
                refusal()
            } else {
                Setback::of_status(&reply, message.clone())
            });
        }
        let token = answer["access_token"].as_str().ok_or_else(|| unexpected(at, "token"))?;
        // The metadata service gives the number as text.
        let seconds = answer["expires_in"]
            .as_u64()
            .or_else(|| answer["expires_in"].as_str()?.parse().ok())
            .unwrap_or(0);
        Ok((token.into(), Instant::now() + Duration::from_secs(seconds.min(86_400) / 2)))
    }
}
