//! Clients for Azure Blob Storage and ADLS Gen2.

use std::sync::Arc;

use howdah_storage::azure::{self, AzureOptions, Credential};
use howdah_storage::{Backend, Result, Scheme};

use super::Connecting;
use super::ambient::{azure_account, connection_string, variable};

impl Connecting<'_> {
    pub(super) fn azure(&self) -> Result<Arc<dyn Backend>> {
        let config = self.config;
        let credential = match (&config.key, &config.sas, self.configured_identity()?) {
            (Some(key), ..) => Credential::Key(key.reveal()?),
            (_, Some(sas), _) => Credential::Sas(sas.reveal()?),
            (.., Some(identity)) => Credential::Identity(identity),
            _ if config.credentials.is_some() => Credential::Anonymous,
            _ => self.ambient_credential()?.unwrap_or(Credential::Anonymous),
        };
        let is_blob = self.root.endpoint().scheme().family() == Scheme::Wasb;
        let from_environment =
            || connection_string("BlobEndpoint").filter(|_| is_blob && self.is_ambient_account());
        let endpoint = config.endpoint.clone().or_else(from_environment);
        azure::connect(
            &self.root,
            &AzureOptions {
                credential,
                endpoint,
                user: self.account.user.clone(),
                http: self.http()?,
            },
        )
    }

    /// Whether the account in the environment, if it names one, is this one.
    fn is_ambient_account(&self) -> bool {
        let account = self.root.endpoint().host().split('.').next().unwrap_or_default();
        self.is_ambient_azure()
            && azure_account().is_none_or(|named| named.eq_ignore_ascii_case(account))
    }

    fn ambient_credential(&self) -> Result<Option<Credential>> {
        #[cfg(feature = "webhdfs")]
        if let Some(key) = self
            .hadoop_config()?
            .get(&format!("fs.azure.account.key.{}", self.root.endpoint().host()))
        {
            return Ok(Some(Credential::Key(key.into())));
        }
        let key = variable(&["AZURE_STORAGE_KEY", "AZURE_STORAGE_ACCOUNT_KEY"])
            .or_else(|| connection_string("AccountKey"));
        let sas = variable(&["AZURE_STORAGE_SAS_TOKEN"])
            .or_else(|| connection_string("SharedAccessSignature"));
        let for_account = key
            .map(|key| Credential::Key(key.into()))
            .or(sas.map(|sas| Credential::Sas(sas.into())));
        Ok(for_account
            .filter(|_| self.is_ambient_account())
            .or_else(|| self.ambient_identity().map(Credential::Identity)))
    }
}
