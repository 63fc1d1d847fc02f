//! Signatures and tokens, which `object_store` makes.

use std::path::PathBuf;
#[cfg(feature = "s3")]
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "s3")]
use object_store::aws::{
    AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredential, AwsCredentialProvider,
};
use object_store::client::{HttpClient, HttpConnector};
#[cfg(feature = "gcs")]
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};
use object_store::{ClientOptions, RetryConfig};
use secrecy::{ExposeSecret, SecretString};

use crate::http::{Call, Http, HttpOptions, Identity, Tokens};
use crate::{Error, ErrorKind, Location, Login, Result};

/// How a client proves who it is. Nothing is ever taken from the environment here.
#[derive(Clone)]
pub enum Credential {
    /// For a public bucket.
    Anonymous,
    /// An access key of S3.
    #[cfg(feature = "s3")]
    Keys {
        /// Its id.
        access_key: String,
        /// Its secret.
        secret_key: SecretString,
        /// Of temporary keys.
        session_token: Option<SecretString>,
    },
    /// A role of AWS that is assumed with a token in a file, as in Kubernetes.
    #[cfg(feature = "s3")]
    WebIdentity {
        /// The role's ARN.
        role: String,
        /// Read anew for each session.
        token_file: String,
    },
    /// The role of a machine in AWS.
    #[cfg(feature = "s3")]
    AwsInstance {
        /// By default the instance metadata service.
        authority: Option<String>,
    },
    /// The JSON key of a Google service account.
    #[cfg(feature = "gcs")]
    ServiceAccount(SecretString),
    /// A file of Google's application default credentials.
    #[cfg(feature = "gcs")]
    GoogleFile(PathBuf),
    /// The service account of a machine in Google's cloud.
    #[cfg(feature = "gcs")]
    GoogleInstance {
        /// By default the instance metadata service.
        authority: Option<String>,
    },
}

pub(super) struct Authorizer {
    source: Source,
    pub login: Login,
}

enum Source {
    Anonymous,
    #[cfg(feature = "s3")]
    Aws(AwsCredentialProvider),
    #[cfg(feature = "gcs")]
    Google(GcpCredentialProvider),
    Tokens(Box<Tokens>),
}

/// Gives the library a client that keeps to the store's rules on trust and proxies.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

fn refused(at: &Location, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unauthenticated, format!("{at}: cannot use the credentials: {cause}"))
}

impl Authorizer {
    pub fn new(
        root: &Location,
        credential: Credential,
        region: &str,
        http: &Http,
        options: &HttpOptions,
    ) -> Result<Self> {
        // The library's default tries for three minutes.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(3),
            ..RetryConfig::default()
        };
        let connector = |options: &HttpOptions, needs_tls| {
            Http::new(options, needs_tls).map(|http| Connector(http.client))
        };
        #[cfg(feature = "s3")]
        let aws = |builder: AmazonS3Builder| {
            let built = builder
                .with_bucket_name("any")
                .with_region(region)
                .with_retry(retry.clone())
                .build();
            built
                .map(|store| Source::Aws(store.credentials().clone()))
                .map_err(|cause| refused(root, cause))
        };
        #[cfg(feature = "gcs")]
        let google = |builder: GoogleCloudStorageBuilder| {
            let built = builder.with_bucket_name("any").with_retry(retry.clone()).build();
            // The cause may quote the key.
            let unusable = |_| refused(root, "they are not a Google key file in JSON");
            built.map(|store| Source::Google(store.credentials().clone())).map_err(unusable)
        };
        let (source, user, authentication) = match credential {
            Credential::Anonymous => (Source::Anonymous, "anonymous".into(), "anonymous"),
            #[cfg(feature = "s3")]
            Credential::Keys { access_key, secret_key, session_token } => {
                let keys = AwsCredential {
                    key_id: access_key.clone(),
                    secret_key: secret_key.expose_secret().into(),
                    token: session_token.map(|token| token.expose_secret().into()),
                };
                (
                    Source::Aws(Arc::new(object_store::StaticCredentialProvider::new(keys))),
                    access_key,
                    "key",
                )
            }
            #[cfg(feature = "s3")]
            Credential::WebIdentity { role, token_file } => {
                let builder = AmazonS3Builder::new()
                    .with_config(AmazonS3ConfigKey::RoleArn, &role)
                    .with_config(AmazonS3ConfigKey::WebIdentityTokenFile, token_file);
                (aws(builder.with_http_connector(connector(options, true)?))?, role, "web-identity")
            }
            #[cfg(feature = "s3")]
            Credential::AwsInstance { authority } => {
                let builder = authority
                    .into_iter()
                    .fold(AmazonS3Builder::new(), AmazonS3Builder::with_metadata_endpoint);
                let direct = connector(&HttpOptions::default(), false)?;
                (aws(builder.with_http_connector(direct))?, "instance".into(), "instance")
            }
            #[cfg(feature = "gcs")]
            Credential::ServiceAccount(key) => {
                let json: serde_json::Value =
                    serde_json::from_str(key.expose_secret()).unwrap_or_default();
                // Such a key signs its own tokens, so the client is never used.
                let builder = GoogleCloudStorageBuilder::new()
                    .with_service_account_key(key.expose_secret())
                    .with_http_connector(Connector(http.client.clone()));
                (
                    google(builder)?,
                    json["client_email"].as_str().unwrap_or_default().into(),
                    "service-account",
                )
            }
            #[cfg(feature = "gcs")]
            Credential::GoogleFile(path) => {
                let builder = GoogleCloudStorageBuilder::new()
                    .with_application_credentials(path.to_string_lossy());
                let source = google(builder.with_http_connector(connector(options, true)?))?;
                (source, path.display().to_string(), "application-default")
            }
            // The library would prefer a gcloud file in the process's home folder.
            #[cfg(feature = "gcs")]
            Credential::GoogleInstance { authority } => {
                let tokens = Tokens::new(Identity::GoogleInstance { authority }, "", "", options)?;
                (Source::Tokens(Box::new(tokens)), "instance".into(), "instance")
            }
        };
        Ok(Self { source, login: Login { user, authentication } })
    }

    pub async fn authorize(&self, call: Call, region: &str, at: &Location) -> Result<Call> {
        match &self.source {
            Source::Anonymous => Ok(call),
            Source::Tokens(tokens) => tokens.authorize(call, at).await,
            #[cfg(feature = "gcs")]
            Source::Google(provider) => {
                let token = provider.get_credential().await.map_err(|cause| refused(at, cause))?;
                call.header("authorization", format!("Bearer {}", token.bearer))
            }
            #[cfg(feature = "s3")]
            Source::Aws(provider) => {
                let keys = provider.get_credential().await.map_err(|cause| refused(at, cause))?;
                let mut request = object_store::client::HttpRequest::new(Vec::new().into());
                *request.uri_mut() =
                    call.url.as_str().parse().map_err(|cause| refused(at, cause))?;
                (*request.method_mut(), *request.headers_mut()) =
                    (call.method.clone(), call.headers);
                let signer = AwsAuthorizer::new(&keys, "s3", region).with_sign_payload(false);
                signer.try_authorize(&mut request, None).map_err(|cause| refused(at, cause))?;
                Ok(Call { headers: request.into_parts().0.headers, ..call })
            }
        }
    }
}
