//! WebHDFS, also through HttpFS and Knox, and its dialect in Azure Data Lake Storage Gen1.

mod client;
mod read;
mod rename;
mod replies;
mod write;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use reqwest::Method;
use secrecy::SecretString;
use tokio::sync::OnceCell;

use self::client::{Client, Request};
use crate::folders::KnownFolders;
use crate::hadoop::{self, HadoopConfig, Kerberos};
use crate::http::{HttpOptions, Identity, Repeat, unexpected};
use crate::{
    Appender, Attributes, Backend, Capabilities, Checksum, Condition, EntryStream, Error,
    ErrorKind, Extended, FileReader, Location, Login, Mode, Result, Status, Summary, Upload,
    UploadOptions, unsupported,
};

/// How a client proves who it is.
#[derive(Clone)]
pub enum Authentication {
    /// By saying so.
    Simple {
        /// The user.
        user: String,
        /// Whether to answer a Kerberos challenge from the process's ticket cache.
        may_use_ticket_cache: bool,
    },
    /// By SPNEGO, once, and from then on by a delegation token.
    Kerberos(Arc<Kerberos>),
    /// By a delegation token that somebody else got.
    Delegation(SecretString),
    /// By a password, as Knox asks.
    Basic {
        /// The user.
        user: String,
        /// The password.
        password: SecretString,
    },
    /// By a token from Entra ID, as ADL asks.
    OAuth(Identity),
}

/// How to reach WebHDFS.
#[derive(Clone)]
pub struct WebHdfsOptions {
    /// Who connects.
    pub authentication: Authentication,
    /// The user to act for, as a proxy user.
    pub acting_as: Option<String>,
    /// What comes before `/webhdfs/v1`, if not the location's own host: a gateway, say.
    pub endpoint: Option<String>,
    /// Name services and the umask.
    pub config: HadoopConfig,
    /// TLS and time-outs.
    pub http: HttpOptions,
    /// For HttpFS, whose rename never replaces.
    pub swaps: Arc<crate::Swaps>,
}

/// One cluster over HTTP, as one user.
#[derive(Clone)]
pub struct WebHdfs(Arc<Shared>);

struct Shared {
    client: Client,
    root: Location,
    /// The server applies none.
    umask: u16,
    has_trash: OnceCell<bool>,
    /// Whether the server honours `renameoptions`, once a rename has shown it.
    renames_strictly: OnceLock<bool>,
    swaps: Arc<crate::Swaps>,
    folders: KnownFolders,
}

impl WebHdfs {
    /// Prepares a client. The first call connects.
    pub fn new(root: &Location, options: &WebHdfsOptions) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            client: Client::new(root, options)?,
            root: root.root(),
            umask: options.config.umask()?,
            has_trash: OnceCell::new_with(options.config.asks_for_trash().then_some(true)),
            renames_strictly: OnceLock::new(),
            swaps: options.swaps.clone(),
            folders: KnownFolders::default(),
        })))
    }

    fn client(&self) -> &Client {
        &self.0.client
    }

    async fn file_status(&self, at: &Location) -> Result<replies::FileStatus> {
        self.client().get(Request::new(Method::GET, "GETFILESTATUS", at), "/FileStatus").await
    }

    async fn put(&self, request: Request) -> Result<()> {
        self.client().ask(request, Repeat::Harmless).await.map(drop)
    }

    /// `None` if the server is too old for the operation.
    async fn get_if_known<T: serde::de::DeserializeOwned>(
        &self,
        request: Request,
        pointer: &str,
    ) -> Result<Option<T>> {
        match self.client().get(request, pointer).await {
            Err(error)
                if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Unsupported)
                    && !error.message.contains("needs a folder") =>
            {
                Ok(None)
            }
            answer => answer.map(Some),
        }
    }
}

#[async_trait]
impl Backend for WebHdfs {
    /// A file is held only while a request is under way.
    fn capabilities(&self) -> Capabilities {
        let atomic_replace = self.client().is_adl || self.0.renames_strictly.get() != Some(&false);
        Capabilities {
            durable_append: false,
            extended: !self.client().is_adl,
            atomic_replace,
            trash: !self.client().is_adl,
            ..Capabilities::FILE_SYSTEM
        }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        hadoop::check_path(at)
    }

    fn login(&self) -> Login {
        self.client().login()
    }

    async fn home(&self) -> Result<String> {
        if self.client().is_adl {
            return Ok("/".into());
        }
        self.client()
            .get(Request::new(Method::GET, "GETHOMEDIRECTORY", &self.0.root), "/Path")
            .await
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        self.file_status(at).await.map(Into::into)
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        read::list(self, at).await
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        read::open(self, at).await
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        Ok(Box::new(write::WebUpload::start(self, at, options).await?))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        if create {
            return Err(unsupported(at, "durable append"));
        }
        Ok(Box::new(write::Writer::append(self, at).await?))
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        let request = Request::new(Method::PUT, "MKDIRS", at)
            .with("permission", format!("{:o}", mode.for_folder(self.0.umask)));
        match self.client().get(request, "/boolean").await {
            Ok(true) => Ok(()),
            Err(error) if error.kind != ErrorKind::AlreadyExists => Err(error),
            _ => Err(Error::file_in_the_way(at)),
        }
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        rename::rename(self, from, to, condition).await
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        let reply = self
            .client()
            .ask(
                Request::new(Method::DELETE, "DELETE", at).with("recursive", recursive),
                Repeat::Never,
            )
            .await?;
        self.0.folders.forget_all();
        if reply.json::<replies::Boolean>(at)?.boolean { Ok(()) } else { Err(Error::not_found(at)) }
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let put = |operation| Request::new(Method::PUT, operation, at);
        if attributes.has_ownership() {
            self.put(
                put("SETOWNER")
                    .with_any("owner", attributes.owner.as_ref())
                    .with_any("group", attributes.group.as_ref()),
            )
            .await?;
        }
        if let Some(mode) = attributes.mode {
            self.put(put("SETPERMISSION").with("permission", format!("{mode:o}"))).await?;
        }
        if let Some(replication) = attributes.replication.filter(|_| !self.client().is_adl) {
            self.put(put("SETREPLICATION").with("replication", replication)).await?;
        }
        if attributes.has_times() {
            self.put(
                put("SETTIMES")
                    .with_any("modificationtime", attributes.modified)
                    .with_any("accesstime", attributes.accessed),
            )
            .await?;
        }
        Ok(())
    }

    async fn trash(&self, at: &Location) -> Result<Option<Location>> {
        let get = |operation| Request::new(Method::GET, operation, at);
        let ask_server = || async {
            let minutes = self.get_if_known::<u64>(
                Request::new(Method::GET, "GETSERVERDEFAULTS", &self.0.root),
                "/FsServerDefaults/trashInterval",
            );
            minutes.await?.map(|minutes| minutes > 0).ok_or_else(|| {
                let message = format!("{at}: the server does not say whether it has a trash");
                Error::new(ErrorKind::Unsupported, message)
                    .fix("Set fs.trash.interval on the client, or skip-trash to delete for good.")
            })
        };
        if self.client().is_adl || !*self.0.has_trash.get_or_try_init(ask_server).await? {
            return Ok(None);
        }
        let path = match self.get_if_known(get("GETTRASHROOT"), "/Path").await? {
            Some(path) => path,
            None => self.home().await? + "/.Trash",
        };
        hadoop::move_to_trash(self, at, &at.resolve(&path)?).await
    }

    async fn summary(&self, at: &Location) -> Result<Option<Summary>> {
        let summary: replies::ContentSummary = self
            .client()
            .get(Request::new(Method::GET, "GETCONTENTSUMMARY", at), "/ContentSummary")
            .await?;
        Ok(Some(summary.into()))
    }

    async fn checksum(&self, at: &Location) -> Result<Option<Checksum>> {
        if self.client().is_adl {
            return Ok(None);
        }
        let checksum: replies::FileChecksum = self
            .client()
            .get(Request::new(Method::GET, "GETFILECHECKSUM", at), "/FileChecksum")
            .await?;
        let mut bytes = hex::decode(checksum.bytes).map_err(|_| unexpected(at, "checksum"))?;
        // The server sends its whole buffer.
        bytes.truncate(checksum.length);
        Ok(Some(Checksum { algorithm: checksum.algorithm, bytes }))
    }

    async fn extended(&self, at: &Location, acl: bool, xattrs: bool) -> Result<Extended> {
        let mut extended = Extended::default();
        if acl {
            let entries = self
                .client()
                .get(Request::new(Method::GET, "GETACLSTATUS", at), "/AclStatus/entries")
                .await?;
            extended.acl =
                Some(hadoop::whole_acl(self.status(at).await?.mode.unwrap_or_default(), entries));
        }
        if xattrs {
            let listed: Option<Vec<replies::XAttr>> = self
                .client()
                .get(Request::new(Method::GET, "GETXATTRS", at).with("encoding", "hex"), "/XAttrs")
                .await?;
            let decode = |xattr: replies::XAttr| {
                Some((
                    xattr.name,
                    hex::decode(xattr.value.unwrap_or_default().trim_start_matches("0x")).ok()?,
                ))
            };
            extended.xattrs = Some(
                listed
                    .into_iter()
                    .flatten()
                    .map(decode)
                    .collect::<Option<_>>()
                    .ok_or_else(|| unexpected(at, "attributes"))?,
            );
        }
        Ok(extended)
    }

    async fn set_extended(&self, at: &Location, extended: &Extended) -> Result<()> {
        if let Some(acl) = &extended.acl {
            self.put(Request::new(Method::PUT, "SETACL", at).with("aclspec", acl.join(",")))
                .await?;
        }
        for (name, value) in extended.xattrs.iter().flatten() {
            let value = (!value.is_empty()).then(|| format!("0x{}", hex::encode(value)));
            self.put(
                Request::new(Method::PUT, "SETXATTR", at)
                    .with("xattr.name", name)
                    .with_any("xattr.value", value)
                    .with("flag", "CREATE,REPLACE"),
            )
            .await?;
        }
        Ok(())
    }
}
