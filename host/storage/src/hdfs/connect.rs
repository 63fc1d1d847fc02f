//! From options to a client: name services, viewfs and who the client is.

use std::collections::HashMap;
use std::sync::Arc;

use hadoop_native::security::ClientAuth;
use hdfs_native::ClientBuilder;

use super::dead_nodes::DeadNodes;
use super::errors::failed;
use super::namenode::NameNodes;
use super::patience::Patient;
use super::{Hdfs, NO_FOLDER, Shared};
use crate::hadoop::{HadoopConfig, Kerberos};
use crate::http::HttpOptions;
use crate::mounts::{Mount, Mounts};
use crate::webhdfs::{Authentication, WebHdfs, WebHdfsOptions};
use crate::{Backend, Error, Location, Login, Result, Scheme};

/// Who connects, and with which Hadoop configuration.
#[derive(Clone, Default)]
pub struct HdfsOptions {
    /// The user, on a cluster without Kerberos.
    pub user: String,
    /// Without it, a secure cluster takes only a token from `HADOOP_TOKEN_FILE_LOCATION`.
    pub kerberos: Option<Arc<Kerberos>>,
    /// The user to act for. Without Kerberos, the cluster simply believes it.
    pub acting_as: Option<String>,
    /// Name services, umask, block size and the like.
    pub config: HadoopConfig,
    /// The same cluster's WebHDFS, for checksums and for impersonation in encryption zones. For
    /// the latter it is otherwise taken from `config`.
    pub webhdfs: Option<Location>,
    /// For WebHDFS. Its idle time-out holds for the native protocol too.
    pub http: HttpOptions,
    /// For a `webhdfs` that is HttpFS.
    pub swaps: Arc<crate::Swaps>,
}

impl HdfsOptions {
    fn login(&self) -> Login {
        let own = self.kerberos.as_ref().map_or(self.user.as_str(), |kerberos| kerberos.user());
        let without_kerberos = if self.config.is_secure() { "token" } else { "simple" };
        Login {
            user: self.acting_as.as_deref().unwrap_or(own).into(),
            authentication: self.kerberos.as_ref().map_or(without_kerberos, |_| "kerberos"),
        }
    }

    fn home(&self, prefix_key: &str) -> String {
        format!(
            "{}/{}",
            self.config.get(prefix_key).unwrap_or("/user").trim_end_matches('/'),
            self.login().user
        )
    }

    fn web_client(&self, root: &Location) -> Result<Option<WebHdfs>> {
        let host = root.endpoint().host();
        let from_config = || {
            let is_tls =
                self.config.get("dfs.http.policy").is_some_and(|policy| policy.contains("HTTPS"));
            let (scheme, key) =
                if is_tls { ("swebhdfs", "https-address") } else { ("webhdfs", "http-address") };
            let port = self
                .config
                .get(&format!("dfs.namenode.{key}"))
                .and_then(|address| address.rsplit_once(':'));
            let port = port
                .filter(|_| self.config.name_nodes(host, key).is_empty())
                .map_or(String::new(), |(_, port)| format!(":{port}"));
            Location::parse(&format!("{scheme}://{host}{port}"))
        };
        let is_proxy = self.kerberos.is_some() && self.acting_as.is_some();
        let Some(at) =
            self.webhdfs.clone().map(Ok).or_else(|| is_proxy.then(from_config)).transpose()?
        else {
            return Ok(None);
        };
        let authentication = match &self.kerberos {
            Some(kerberos) => Authentication::Kerberos(kerberos.clone()),
            None => Authentication::Simple { user: self.login().user, may_use_ticket_cache: false },
        };
        let acting_as = self.acting_as.clone().filter(|_| is_proxy);
        WebHdfs::new(
            &at,
            &WebHdfsOptions {
                authentication,
                acting_as,
                endpoint: None,
                config: self.config.clone(),
                http: self.http.clone(),
                swaps: self.swaps.clone(),
            },
        )
        .map(Some)
    }
}

/// A backend for `hdfs://` or `viewfs://`. Keep and share it: a client that has written lives as
/// long as its Tokio runtime.
pub async fn connect(root: &Location, options: HdfsOptions) -> Result<Arc<dyn Backend>> {
    if root.endpoint().scheme() != Scheme::ViewFs {
        return Patient::connect(root, options).await;
    }
    let table = format!("fs.viewfs.mounttable.{}.", root.endpoint().host());
    let mut mounts: Vec<Mount> = Vec::new();
    for (key, target) in options.config.with_prefix(&table).collect::<Vec<_>>() {
        let point = match key {
            "linkFallback" | "linkMergeSlash" => "/",
            _ => key.strip_prefix("link.").unwrap_or_default(),
        };
        // A link to another kind of store would need credentials of its own.
        let Some(target) = Location::parse(target)
            .ok()
            .filter(|target| target.endpoint().scheme() == Scheme::Hdfs && !point.is_empty())
        else {
            continue;
        };
        let backend = match mounts.iter().find(|mount| mount.target.endpoint() == target.endpoint())
        {
            Some(mount) => mount.backend.clone(),
            None => {
                Patient::connect(&target, HdfsOptions { webhdfs: None, ..options.clone() }).await?
            }
        };
        mounts.push(Mount { point: root.root().resolve(point)?, target, backend });
    }
    let unmounted = |_| {
        Error::invalid(format!("{root} has no links to HDFS"))
            .fix(format!("Check {table}link.* in core-site.xml."))
    };
    Ok(Arc::new(
        Mounts::new(mounts, options.home(&format!("{table}homedir")), u64::MAX)
            .map_err(unmounted)?,
    ))
}

pub(super) async fn connect_cluster(root: &Location, options: HdfsOptions) -> Result<Hdfs> {
    let (host, port) = (root.endpoint().host(), root.endpoint().port().unwrap_or_default());
    let mut addresses = options.config.name_nodes(host, "rpc-address");
    let is_service = addresses.len() > 1;
    if addresses.is_empty() {
        addresses.push(format!("{host}:{port}"));
    }
    let properties = client_properties(&options, is_service);
    // Naming the user always keeps the client from reading HADOOP_USER_NAME or HADOOP_PROXY_USER.
    let user = options
        .acting_as
        .clone()
        .or_else(|| options.kerberos.as_ref().map(|kerberos| kerberos.principal.clone()))
        .unwrap_or(options.user.clone());
    let user = Some(user).filter(|_| options.login().authentication != "token");

    // The client reads a URL without a port as a name service.
    let mut builder = ClientBuilder::new()
        .with_url(format!("hdfs://{}", if is_service { host } else { &addresses[0] }));
    builder = user.iter().fold(
        builder.with_config_dir(NO_FOLDER).with_config(properties.clone()),
        ClientBuilder::with_user,
    );
    let credentials = options.kerberos.as_ref().map(|kerberos| kerberos.credentials.clone());
    if let Some(credentials) = &credentials {
        builder =
            credentials.principal.iter().fold(builder, ClientBuilder::with_kerberos_principal);
        builder = credentials.keytab.iter().fold(builder, ClientBuilder::with_kerberos_keytab);
        builder = credentials.cache.iter().fold(builder, ClientBuilder::with_kerberos_cache);
    }
    let service = is_service.then(|| format!("ha-hdfs:{host}"));
    let hdfs = Hdfs(Arc::new(Shared {
        client: builder.build().map_err(failed(root))?,
        name_nodes: NameNodes::new(
            addresses,
            service,
            properties,
            user,
            credentials.map(ClientAuth::new),
        )
        .map_err(failed(root))?,
        web: options.web_client(root)?,
        asks_web_for_checksums: options.webhdfs.is_some(),
        is_proxy: options.kerberos.is_some() && options.acting_as.is_some(),
        login: options.login(),
        home: options.home("dfs.user.home.dir.prefix"),
        has_trash: tokio::sync::OnceCell::new_with(options.config.asks_for_trash().then_some(true)),
        appending: Default::default(),
        closing_time: Default::default(),
        idle_timeout: options.http.idle_timeout,
        dead_nodes: DeadNodes::new(
            options
                .config
                .get("dfs.client.use.datanode.hostname")
                .is_some_and(|is_on| is_on.eq_ignore_ascii_case("true")),
        ),
        _kerberos: options.kerberos,
    }));
    // The client is patient with a name service, so a cluster that is down is found out here.
    if is_service {
        hdfs.0.name_nodes.has_trash(root).await?;
    }
    Ok(hdfs)
}

fn client_properties(options: &HdfsOptions, is_service: bool) -> HashMap<String, String> {
    let mut properties: HashMap<_, _> =
        options.config.clone().into_properties().into_iter().collect();
    let idle_millis = options.http.idle_timeout.as_millis().to_string();
    // By default a closed port takes three minutes to report. A name service gets about 45 s.
    let mut defaults = vec![
        ("dfs.client.failover.max.attempts", if is_service { "24" } else { "1" }),
        ("dfs.client.failover.sleep.base.millis", "100"),
        ("dfs.client.failover.sleep.max.millis", "5000"),
        ("ipc.client.connect.timeout", "2000"),
        ("dfs.client.socket-timeout", &idle_millis),
        // Otherwise a cluster of three, which has no spare, could not lose a DataNode in mid-write.
        ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
    ];
    if options.kerberos.is_some() {
        properties.insert("hadoop.security.authentication".into(), "kerberos".into());
        // A secure DataNode on an unprivileged port always wants SASL, and chooses the level itself.
        defaults.push(("dfs.data.transfer.protection", "privacy,integrity,authentication"));
    }
    for (key, value) in defaults {
        properties.entry(key.into()).or_insert_with(|| value.into());
    }
    properties
}
