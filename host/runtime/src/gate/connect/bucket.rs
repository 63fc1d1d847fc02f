//! Clients for S3 and Google Cloud Storage.

use std::sync::Arc;

use howdah_storage::bucket::{self, BucketOptions, Credential};
use howdah_storage::{Backend, Error, ErrorKind, Result};

use super::Connecting;
use super::ambient::variable;
use crate::Credentials;

impl Connecting<'_> {
    #[cfg(feature = "s3")]
    pub(super) fn s3(&self) -> Result<Arc<dyn Backend>> {
        let config = self.config;
        let ambient = |names| variable(names).filter(|_| self.is_ambient);
        let from_environment = || {
            let keys = || {
                Some(Credential::Keys {
                    access_key: ambient(&["AWS_ACCESS_KEY_ID"])?,
                    secret_key: ambient(&["AWS_SECRET_ACCESS_KEY"])?.into(),
                    session_token: ambient(&["AWS_SESSION_TOKEN"]).map(Into::into),
                })
            };
            keys().or_else(|| {
                Some(Credential::WebIdentity {
                    role: ambient(&["AWS_ROLE_ARN"])?,
                    token_file: ambient(&["AWS_WEB_IDENTITY_TOKEN_FILE"])?,
                })
            })
        };
        let credential = match (&config.access_key, &config.secret_key, config.credentials) {
            (Some(access_key), Some(secret_key), _) => Some(Credential::Keys {
                access_key: secrecy::ExposeSecret::expose_secret(&access_key.reveal()?).into(),
                secret_key: secret_key.reveal()?,
                session_token: config
                    .session_token
                    .as_ref()
                    .map(crate::Secret::reveal)
                    .transpose()?,
            }),
            (.., Some(Credentials::Instance)) => {
                Some(Credential::AwsInstance { authority: config.authority.clone() })
            }
            (.., Some(Credentials::Anonymous)) => Some(Credential::Anonymous),
            _ => from_environment(),
        };
        // A store's own keys go only where the store says.
        let endpoint = ambient(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])
            .filter(|_| config.access_key.is_none() && config.credentials.is_none());
        let region =
            config.region.clone().or_else(|| ambient(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let fix = "Give its store an access-key and a secret-key, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.";
        self.bucket(credential, endpoint, region, fix)
    }

    #[cfg(feature = "gcs")]
    pub(super) fn gcs(&self) -> Result<Arc<dyn Backend>> {
        let config = self.config;
        let credential = match (&config.service_account, config.credentials) {
            (Some(key), _) => Some(Credential::ServiceAccount(key.reveal()?)),
            (_, Some(Credentials::Instance)) => {
                Some(Credential::GoogleInstance { authority: config.authority.clone() })
            }
            (_, Some(Credentials::Anonymous)) => Some(Credential::Anonymous),
            _ => self
                .is_ambient
                .then(super::ambient::google_file)
                .flatten()
                .map(Credential::GoogleFile),
        };
        self.bucket(
            credential,
            None,
            None,
            "Give its store a service-account, or set GOOGLE_APPLICATION_CREDENTIALS.",
        )
    }

    fn bucket(
        &self,
        credential: Option<Credential>,
        endpoint: Option<String>,
        region: Option<String>,
        fix: &str,
    ) -> Result<Arc<dyn Backend>> {
        let credential = credential.ok_or_else(|| {
            Error::new(
                ErrorKind::Unauthenticated,
                format!("{}: there are no credentials", self.root),
            )
            .fix(format!("{fix} A store can also say credentials = \"instance\" or \"anonymous\"."))
        })?;
        let endpoint = self.config.endpoint.clone().or(endpoint);
        bucket::connect(
            &self.root,
            BucketOptions { credential, endpoint, region, http: self.http()? },
        )
    }
}
