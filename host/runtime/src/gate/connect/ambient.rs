//! What the operator's environment provides. Nothing here is ever used for a tenant.

#[cfg(feature = "webhdfs")]
use howdah_storage::hadoop::HadoopConfig;
use howdah_storage::{Location, Result, Scheme};

/// The first of these variables that is set and not empty.
pub(super) fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// One field of `AZURE_STORAGE_CONNECTION_STRING`.
pub(super) fn connection_string(field: &str) -> Option<String> {
    let text = variable(&["AZURE_STORAGE_CONNECTION_STRING"])?;
    text.split(';')
        .filter_map(|pair| pair.split_once('='))
        .find(|(name, _)| name.trim() == field)
        .map(|(_, value)| value.into())
}

pub(super) fn azure_account() -> Option<String> {
    variable(&["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"])
        .or_else(|| connection_string("AccountName"))
}

pub(super) fn home_file(path: &str) -> Option<std::path::PathBuf> {
    Some(dirs::home_dir()?.join(path)).filter(|file| file.exists())
}

pub(super) fn google_file() -> Option<std::path::PathBuf> {
    let named = variable(&["GOOGLE_APPLICATION_CREDENTIALS"]).map(Into::into);
    named.or_else(|| home_file(".config/gcloud/application_default_credentials.json"))
}

pub(in crate::gate) fn has_bucket_credentials(family: Scheme) -> bool {
    match family {
        Scheme::Gs => google_file().is_some(),
        _ => variable(&["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"]).is_some(),
    }
}

/// The server that the environment names for a scheme.
pub(in crate::gate) fn default_root(scheme: Scheme) -> Result<Option<Location>> {
    if let Some(account) = azure_account().filter(|_| scheme.has_container()) {
        return Location::parse(&format!("{}://{account}", scheme.name())).map(Some);
    }
    #[cfg(feature = "webhdfs")]
    if let Some(folder) = HadoopConfig::folder_from_environment() {
        let root = HadoopConfig::load(&folder)?.default_file_system();
        return Ok(root.filter(|root| {
            root.endpoint().scheme().family() == scheme.family() && !root.endpoint().lacks_host()
        }));
    }
    Ok(None)
}
