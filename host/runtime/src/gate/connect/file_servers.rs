//! Clients for SFTP, FTP and SMB.

use std::sync::Arc;

use howdah_storage::{Backend, Result};

use super::Connecting;

#[cfg(feature = "sftp")]
impl Connecting<'_> {
    fn ssh(&self) -> Result<howdah_storage::sftp::SshOptions> {
        let config = self.config;
        let usual = |names: &[&str], is_wanted: bool| -> Vec<_> {
            let names = names.iter().filter(|_| is_wanted && self.is_ambient);
            names.filter_map(|name| super::ambient::home_file(&format!(".ssh/{name}"))).collect()
        };
        let mut private_keys = usual(
            &["id_ed25519", "id_ecdsa", "id_rsa"],
            config.private_key.is_none() && config.password.is_none(),
        );
        let mut known_hosts =
            usual(&["known_hosts"], config.known_hosts.is_none() && config.fingerprint.is_none());
        private_keys.extend(config.private_key.clone());
        known_hosts.extend(config.known_hosts.clone());
        Ok(howdah_storage::sftp::SshOptions {
            user: config.user.clone().unwrap_or_else(|| self.account.user.clone()),
            password: config.password.as_ref().map(crate::Secret::reveal).transpose()?,
            passphrase: config.passphrase.as_ref().map(crate::Secret::reveal).transpose()?,
            private_keys,
            known_hosts,
            fingerprint: config.fingerprint.clone(),
            idle_timeout: self.idle_timeout(),
        })
    }

    pub(super) async fn sftp(&self) -> Result<Arc<dyn Backend>> {
        howdah_storage::sftp::connect(&self.root, self.ssh()?, self.swaps.clone()).await
    }

    #[cfg(feature = "webhdfs")]
    pub(super) async fn tunnel(
        &self,
        jump_host: &crate::gate::Store,
    ) -> Result<Arc<howdah_storage::sftp::Tunnel>> {
        let (root, config) = (jump_host.root.root(), &jump_host.config);
        let options = Connecting { root: root.clone(), config, ..*self }.ssh()?;
        howdah_storage::sftp::Tunnel::open(&root, options).await.map(Arc::new)
    }
}

impl Connecting<'_> {
    #[cfg(feature = "ftp")]
    pub(super) async fn ftp(&self) -> Result<Arc<dyn Backend>> {
        use howdah_storage::ftp::{FtpOptions, Tls, connect};
        let (config, endpoint) = (self.config, self.root.endpoint());
        let tls = match (config.tls, endpoint.port()) {
            _ if endpoint.scheme() == howdah_storage::Scheme::Ftp => None,
            (Some(crate::TlsStart::Implicit), _) | (None, Some(990)) => Some(Tls::Implicit),
            _ => Some(Tls::Explicit),
        };
        let options = FtpOptions {
            user: config.user.clone().unwrap_or("anonymous".into()),
            password: if config.user.is_some() { self.password()? } else { "howdah@".into() },
            tls,
            trust: config
                .ca_file
                .as_deref()
                .map(|file| howdah_storage::Trust::load(file, ""))
                .transpose()?,
            idle_timeout: self.idle_timeout(),
        };
        connect(&self.root, options, self.swaps.clone()).await
    }

    #[cfg(feature = "smb")]
    pub(super) fn smb(&self) -> Result<Arc<dyn Backend>> {
        let options = howdah_storage::smb::SmbOptions {
            user: self.config.user.clone().unwrap_or_default(),
            password: self.password()?,
            idle_timeout: self.idle_timeout(),
        };
        Ok(howdah_storage::smb::connect(&self.root, options, self.swaps.clone()))
    }
}
