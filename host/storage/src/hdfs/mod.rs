//! HDFS over its native protocol.

mod append;
mod connect;
mod dead_nodes;
mod errors;
mod list;
mod namenode;
mod patience;
mod upload;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use hdfs_native::Client;
use hdfs_native::acl::{AclEntry, FsAction};
use hdfs_native::client::FileStatus;
use tokio::sync::OnceCell;

pub use self::connect::{HdfsOptions, connect};
use self::errors::failed;
use self::namenode::NameNodes;
use crate::hadoop::{self, Kerberos};
use crate::webhdfs::WebHdfs;
use crate::{
    Appender, Attributes, Backend, ByteStream, Capabilities, Checksum, Condition, EntryKind,
    EntryStream, Error, ErrorKind, Extended, FileReader, Location, Login, Mode, OrMissing, Result,
    Status, Summary, Upload, UploadOptions, unsupported,
};

/// A folder that cannot exist keeps the client from reading HADOOP_CONF_DIR itself.
const NO_FOLDER: &str = "/dev/null";
/// The client keeps 100 packets ahead.
const READ_AHEAD: u64 = 100 * (64 << 10);
/// Higher bits of a permission flag ACLs, encryption and erasure coding.
const MODE_BITS: u16 = 0o1777;
/// To the NameNode, -1.
const UNSET: u64 = u64::MAX;

/// One cluster, as one user.
#[derive(Clone)]
struct Hdfs(Arc<Shared>);

struct Shared {
    client: Client,
    name_nodes: NameNodes,
    web: Option<WebHdfs>,
    asks_web_for_checksums: bool,
    /// Whether this is a Kerberos principal acting for another user.
    is_proxy: bool,
    login: Login,
    home: String,
    has_trash: OnceCell<bool>,
    appending: append::OpenFiles,
    closing_time: writer::ClosingTime,
    dead_nodes: dead_nodes::DeadNodes,
    idle_timeout: std::time::Duration,
    /// Keeps a password's ticket fresh.
    _kerberos: Option<Arc<Kerberos>>,
}

impl Hdfs {
    /// The native client would fetch a zone's key as the principal, not as the user acted for.
    async fn web_for_key(&self, at: &Location) -> Result<Option<&WebHdfs>> {
        let Some(folder) = at.parent().filter(|_| self.0.is_proxy) else { return Ok(None) };
        Ok(self.0.name_nodes.zone(&folder).await?.and(self.0.web.as_ref()))
    }
}

#[async_trait]
impl Backend for Hdfs {
    fn capabilities(&self) -> Capabilities {
        Capabilities { extended: true, trash: true, ..Capabilities::FILE_SYSTEM }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        hadoop::check_path(at)
    }

    fn login(&self) -> Login {
        self.0.login.clone()
    }

    async fn home(&self) -> Result<String> {
        Ok(self.0.home.clone())
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        self.0.client.get_file_info(at.path()).await.map(status).map_err(failed(at))
    }

    async fn check_writable(&self, folder: &Location) -> Result<()> {
        match self
            .0
            .client
            .check_access(folder.path(), FsAction::WriteExecute)
            .await
            .map_err(failed(folder))
        {
            // Hadoop before 2.6.
            Err(error) if error.kind == ErrorKind::Unsupported => Ok(()),
            checked => checked,
        }
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        list::list(self, at).await
    }

    /// The reader of a file that is open would silently leave out its last block.
    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        if let Some(web) = self.web_for_key(at).await? {
            return web.open(at).await;
        }
        // The lengths differ if the file was replaced or closed between the calls.
        for _ in 0..3 {
            let (status, reader, is_closed) = tokio::join!(
                self.status(at),
                self.0.client.read(at.path()),
                self.0.name_nodes.is_closed(at)
            );
            let (status, reader) = (status?, reader.map_err(failed(at))?);
            if !is_closed? {
                break;
            }
            if status.length == reader.file_length() as u64 {
                return Ok(Arc::new(HdfsFile { reader, status, at: at.clone() }));
            }
        }
        Err(Error::being_written(at))
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        match self.web_for_key(at).await? {
            Some(web) => web.upload(at, options).await,
            None => Ok(Box::new(upload::HdfsUpload::start(self, at, options).await?)),
        }
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        match self.web_for_key(at).await? {
            Some(_) if create => {
                Err(unsupported(at, "a rolling file of an impersonated user in an encryption zone"))
            }
            Some(web) => web.append(at, false).await,
            None => Ok(Box::new(append::HdfsAppender::open(self, at, create).await?)),
        }
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        let exact = match mode.exact() {
            Some(bits) => self.status(at).await.or_missing()?.is_none().then_some(bits),
            None => None,
        };
        self.0
            .client
            .mkdirs(at.path(), mode.for_folder(0).into(), true)
            .await
            .map_err(failed(at))?;
        self.set_attributes(at, &Attributes { mode: exact, ..Attributes::default() }).await
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        let replace = condition == Condition::Replace;
        self.0.client.rename(from.path(), to.path(), replace).await.map_err(|error| {
            let concerns_source = error.to_string().contains("rename source");
            failed(if concerns_source { from } else { to })(error)
        })?;
        self.0.appending.follow_rename(from, to);
        Ok(())
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        let existed = self.0.client.delete(at.path(), recursive).await.map_err(failed(at))?;
        if existed { Ok(()) } else { Err(Error::not_found(at)) }
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let (client, path) = (&self.0.client, at.path());
        if attributes.has_ownership() {
            client
                .set_owner(path, attributes.owner.as_deref(), attributes.group.as_deref())
                .await
                .map_err(failed(at))?;
        }
        if let Some(mode) = attributes.mode {
            client.set_permission(path, mode.into()).await.map_err(failed(at))?;
        }
        if let Some(replication) = attributes.replication {
            client.set_replication(path, replication).await.map_err(failed(at))?;
        }
        if attributes.has_times() {
            let time = |ms: Option<i64>| ms.map_or(UNSET, |ms| ms.max(0) as u64);
            client
                .set_times(path, time(attributes.modified), time(attributes.accessed))
                .await
                .map_err(failed(at))?;
        }
        Ok(())
    }

    /// Nothing can be renamed out of an encryption zone, so each has a trash of its own.
    async fn trash(&self, at: &Location) -> Result<Option<Location>> {
        let Shared { name_nodes, has_trash, home, login, .. } = &*self.0;
        let (true, Some(folder)) =
            (*has_trash.get_or_try_init(|| name_nodes.has_trash(at)).await?, at.parent())
        else {
            return Ok(None);
        };
        let trash = match name_nodes.zone(&folder).await? {
            Some(zone) => zone.child(".Trash")?.child(&login.user)?,
            None => at.resolve(home)?.child(".Trash")?,
        };
        hadoop::move_to_trash(self, at, &trash).await
    }

    async fn summary(&self, at: &Location) -> Result<Option<Summary>> {
        let found = self.0.client.get_content_summary(at.path()).await.map_err(failed(at))?;
        let (directories, files, length, space_consumed) =
            (found.directory_count, found.file_count, found.length, found.space_consumed);
        let [quota, space_quota] = [found.quota, found.space_quota]
            .map(|quota| Some(quota).filter(|quota| *quota != UNSET));
        Ok(Some(Summary { directories, files, length, quota, space_consumed, space_quota }))
    }

    async fn checksum(&self, at: &Location) -> Result<Option<Checksum>> {
        match self.0.web.as_ref().filter(|_| self.0.asks_web_for_checksums) {
            Some(web) => web.checksum(at).await,
            None => Ok(None),
        }
    }

    async fn extended(&self, at: &Location, acl: bool, xattrs: bool) -> Result<Extended> {
        let mut extended = Extended::default();
        if acl {
            let found = self.0.client.get_acl_status(at.path()).await.map_err(failed(at))?;
            let spell = |entry: &AclEntry| {
                format!(
                    "{}:{}:{}:{}",
                    entry.scope,
                    entry.r#type,
                    entry.name.as_deref().unwrap_or_default(),
                    entry.permissions
                )
            };
            let entries = found
                .entries
                .iter()
                .map(|entry| spell(entry).trim_start_matches("access:").to_owned());
            extended.acl = Some(hadoop::whole_acl(found.permission, entries.collect()));
        }
        if xattrs {
            extended.xattrs = Some(self.0.name_nodes.xattrs(at).await?);
        }
        Ok(extended)
    }

    async fn set_extended(&self, at: &Location, extended: &Extended) -> Result<()> {
        if let Some(acl) = &extended.acl {
            let entries = acl.iter().map(|entry| {
                acl_entry(entry)
                    .ok_or_else(|| Error::invalid(format!("`{entry}` is not an ACL entry")))
            });
            self.0
                .client
                .set_acl(at.path(), entries.collect::<Result<_>>()?)
                .await
                .map_err(failed(at))?;
        }
        for (name, value) in extended.xattrs.iter().flatten() {
            self.0.name_nodes.set_xattr(at, name, value).await?;
        }
        Ok(())
    }
}

/// Checked here, because the client panics on a word that it does not know.
fn acl_entry(text: &str) -> Option<AclEntry> {
    let (scope, rest) =
        text.strip_prefix("default:").map_or(("access", text), |rest| ("default", rest));
    let [kind @ ("user" | "group" | "mask" | "other"), name, rights] =
        rest.split(':').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let name = Some(name.to_owned()).filter(|name| !name.is_empty());
    (0..8)
        .any(|bits| hadoop::rights(bits) == rights)
        .then(|| AclEntry::new(kind, scope, rights, name))
}

fn status(found: FileStatus) -> Status {
    Status {
        kind: if found.isdir { EntryKind::Directory } else { EntryKind::File },
        length: found.length as u64,
        mode: Some(found.permission & MODE_BITS),
        owner: Some(found.owner),
        group: Some(found.group),
        modified: Some(found.modification_time as i64),
        accessed: Some(found.access_time as i64),
        created: None,
        replication: found.replication,
        block_size: found.blocksize,
    }
}

struct HdfsFile {
    reader: hdfs_native::file::FileReader,
    status: Status,
    at: Location,
}

impl FileReader for HdfsFile {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read_ahead(&self) -> u64 {
        READ_AHEAD
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        // The client panics past the end.
        let end = range.end.min(self.status.length);
        let start = range.start.min(end);
        let chunks = async move {
            let chunks = self.reader.read_range_stream(start as usize, (end - start) as usize);
            chunks.map_err(move |error| failed(&self.at)(error))
        };
        stream::once(chunks).flatten().boxed()
    }
}
