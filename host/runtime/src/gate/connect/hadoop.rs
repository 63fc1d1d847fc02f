//! Clients for HDFS, WebHDFS and ADLS Gen1.

use std::path::PathBuf;
use std::sync::Arc;

use howdah_storage::hadoop::{HadoopConfig, Kerberos, Proof};
use howdah_storage::webhdfs::{Authentication, WebHdfs, WebHdfsOptions};
use howdah_storage::{Backend, Error, ErrorKind, Result, Scheme};

use super::Connecting;
use super::ambient::variable;

impl Connecting<'_> {
    fn hadoop_folder(&self) -> Option<PathBuf> {
        self.config
            .hadoop_conf_dir
            .clone()
            .or_else(|| HadoopConfig::folder_from_environment().filter(|_| self.is_ambient))
    }

    pub(super) fn hadoop_config(&self) -> Result<HadoopConfig> {
        if let Some(missing) =
            self.config.hadoop_conf_dir.as_ref().filter(|folder| !folder.is_dir())
        {
            return Err(Error::invalid(format!(
                "the hadoop-conf-dir {} is not a folder",
                missing.display()
            )));
        }
        Ok(self.hadoop_folder().as_deref().map(HadoopConfig::load).transpose()?.unwrap_or_default())
    }

    /// The step's, else the store's, else the one in Hadoop's folder.
    pub(super) fn ssl_config(&self) -> Option<PathBuf> {
        let is_hadoop = matches!(
            self.root.endpoint().scheme(),
            Scheme::Hdfs | Scheme::ViewFs | Scheme::SWebHdfs
        );
        let needs_tls = is_hadoop
            && (self.root.endpoint().scheme() == Scheme::SWebHdfs
                || self.config.webhdfs.is_some()
                || self.route.acting_as.is_some());
        let usual = || {
            Some(self.hadoop_folder()?.join("ssl-client.xml"))
                .filter(|file| needs_tls && self.config.ca_file.is_none() && file.exists())
        };
        self.route
            .ssl_config
            .as_ref()
            .filter(|_| is_hadoop)
            .map(PathBuf::from)
            .or_else(|| self.config.ssl_config.clone())
            .or_else(usual)
    }

    fn simple_user(&self) -> String {
        let from_environment = || variable(&["HADOOP_USER_NAME"]).filter(|_| self.is_ambient);
        self.config
            .user
            .clone()
            .or_else(from_environment)
            .unwrap_or_else(|| self.account.user.clone())
    }

    /// The store's own login, else the operator's ticket if the cluster is secure.
    async fn kerberos(&self, hadoop: &HadoopConfig) -> Result<Option<Arc<Kerberos>>> {
        let (config, principal) = (self.config, self.config.principal.clone());
        let proof = match (&config.keytab, &config.password, &config.ticket_cache) {
            (Some(keytab), ..) => Proof::Keytab(keytab.clone()),
            (_, Some(password), _) if principal.is_some() => Proof::Password(password.reveal()?),
            (.., Some(cache)) => Proof::Cache(Some(cache.clone())),
            _ if principal.is_none() && !hadoop.is_secure() => return Ok(None),
            _ if self.is_ambient => Proof::Cache(None),
            _ => {
                let error = Error::new(
                    ErrorKind::Unauthenticated,
                    format!("{} wants Kerberos, and its store has no credentials", self.root),
                );
                return Err(error.fix(
                    "Give the store a principal with a keytab, a password or a ticket-cache.",
                ));
            }
        };
        Kerberos::log_in(principal, proof).await.map(Some)
    }

    #[cfg(feature = "hdfs")]
    pub(super) async fn hdfs(&self) -> Result<Arc<dyn Backend>> {
        let config = self.hadoop_config()?;
        // In a YARN container there is a delegation token and no ticket.
        let has_token = self.is_ambient
            && self.route.store.is_none()
            && variable(&["HADOOP_TOKEN_FILE_LOCATION"]).is_some();
        let options = howdah_storage::hdfs::HdfsOptions {
            user: self.simple_user(),
            swaps: self.swaps.clone(),
            kerberos: if has_token { None } else { self.kerberos(&config).await? },
            acting_as: self.route.acting_as.clone(),
            webhdfs: self
                .config
                .webhdfs
                .as_deref()
                .map(howdah_storage::Location::parse)
                .transpose()?,
            http: self.http()?,
            config,
        };
        howdah_storage::hdfs::connect(&self.root, options).await
    }

    pub(super) async fn webhdfs(&self) -> Result<Arc<dyn Backend>> {
        let (config, hadoop) = (self.config, self.hadoop_config()?);
        let authentication = match (&config.delegation_token, &config.user, &config.password) {
            _ if self.root.endpoint().scheme() == Scheme::Adl => {
                let missing = || {
                    Error::new(
                        ErrorKind::Unauthenticated,
                        format!("{}: there are no credentials", self.root),
                    )
                };
                let identity = self.configured_identity()?.or_else(|| self.ambient_identity());
                Authentication::OAuth(identity.ok_or_else(|| {
                    missing().fix("Give its store a tenant-id, a client-id and a client-secret.")
                })?)
            }
            (Some(token), ..) => Authentication::Delegation(token.reveal()?),
            (_, Some(user), Some(password)) => {
                Authentication::Basic { user: user.clone(), password: password.reveal()? }
            }
            _ => match self.kerberos(&hadoop).await? {
                Some(login) => Authentication::Kerberos(login),
                None => Authentication::Simple {
                    user: self.simple_user(),
                    may_use_ticket_cache: self.is_ambient,
                },
            },
        };
        let (acting_as, endpoint) = (self.route.acting_as.clone(), config.endpoint.clone());
        let options = WebHdfsOptions {
            authentication,
            acting_as,
            endpoint,
            config: hadoop,
            swaps: self.swaps.clone(),
            http: match self.route.store.as_ref().and_then(|store| store.via.as_deref()) {
                None => self.http()?,
                #[cfg(feature = "sftp")]
                Some(jump_host) => howdah_storage::http::HttpOptions {
                    tunnel: Some(self.tunnel(jump_host).await?),
                    ..self.http()?
                },
                #[cfg(not(feature = "sftp"))]
                Some(jump_host) => return Err(super::not_built(&jump_host.root)),
            },
        };
        Ok(Arc::new(WebHdfs::new(&self.root, &options)?))
    }
}
