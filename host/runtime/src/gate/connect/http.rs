//! The settings that the HTTP backends share: trust, and identities in Entra ID.

use howdah_storage::http::{HttpOptions, Identity};
use howdah_storage::{Result, Trust};

use super::Connecting;
use super::ambient::variable;

/// Where a token from the environment may go. Any other host needs a store.
const AZURE_DOMAINS: [&str; 4] = [
    ".core.windows.net",
    ".core.chinacloudapi.cn",
    ".core.usgovcloudapi.net",
    ".azuredatalakestore.net",
];

impl Connecting<'_> {
    pub(super) fn http(&self) -> Result<HttpOptions> {
        let mut trust =
            self.config.ca_file.as_deref().map(|file| Trust::load(file, "")).transpose()?;
        #[cfg(feature = "webhdfs")]
        if let Some(file) = self.ssl_config() {
            trust = howdah_storage::hadoop::trust_from_ssl_config(&file)?;
        }
        Ok(HttpOptions {
            trust: trust.take(),
            uses_environment: self.is_ambient,
            idle_timeout: self.idle_timeout(),
            ..HttpOptions::default()
        })
    }

    #[cfg(feature = "http")]
    pub(super) fn web(&self) -> Result<std::sync::Arc<dyn howdah_storage::Backend>> {
        use howdah_storage::web::{Authorization, WebOptions, connect};
        let authorization = match (&self.config.token, &self.config.user) {
            (Some(token), _) => Authorization::Bearer(token.reveal()?),
            (_, Some(user)) => Authorization::Basic(user.clone(), self.password()?),
            _ => Authorization::Anonymous,
        };
        connect(
            &self.root,
            WebOptions { authorization, may_leave_host: self.is_ambient, http: self.http()? },
        )
    }

    /// Whether the environment's Azure credentials may be sent to this location's host.
    pub(super) fn is_ambient_azure(&self) -> bool {
        let host = self.root.endpoint().host().to_lowercase();
        self.is_ambient && AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain))
    }

    pub(super) fn configured_identity(&self) -> Result<Option<Identity>> {
        let (config, authority) = (self.config, self.config.authority.clone());
        Ok(match (config.tenant_id.clone(), config.client_id.clone(), &config.client_secret) {
            (Some(tenant_id), Some(client_id), Some(secret)) => Some(Identity::ServicePrincipal {
                tenant_id,
                client_id,
                client_secret: secret.reveal()?,
                authority,
            }),
            (_, client_id, _) => {
                let is_instance = matches!(config.credentials, Some(crate::Credentials::Instance));
                is_instance.then_some(Identity::Instance { client_id, authority })
            }
        })
    }

    pub(super) fn ambient_identity(&self) -> Option<Identity> {
        let identity = || {
            Some(Identity::ServicePrincipal {
                tenant_id: variable(&["AZURE_TENANT_ID"])?,
                client_id: variable(&["AZURE_CLIENT_ID"])?,
                client_secret: variable(&["AZURE_CLIENT_SECRET"])?.into(),
                authority: variable(&["AZURE_AUTHORITY_HOST"]),
            })
        };
        self.is_ambient_azure().then(identity).flatten()
    }
}
