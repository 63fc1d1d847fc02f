//! HDFS over its native protocol.

mod config;
mod errors;
mod write;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use hdfs_native::client::FileStatus;
use hdfs_native::{Client, ClientBuilder};

pub use self::config::HadoopConfig;
use self::errors::failed;
use crate::{
    Appender, Attributes, Backend, ByteStream, Capabilities, Condition, Endpoint, Entry, EntryKind,
    EntryStream, Error, ErrorKind, FileReader, Location, Result, Scheme, Status, Upload,
    UploadOptions,
};

/// Who connects, and with which Hadoop configuration. Nothing is taken from the environment.
#[derive(Clone, Debug)]
pub struct HdfsOptions {
    /// The user to act as.
    pub user: String,
    /// Name services, umask, block size and the like.
    pub config: HadoopConfig,
}

/// One HDFS cluster, as one user. Keep and share it: a client that has written lives as long as
/// its Tokio runtime.
#[derive(Clone)]
pub struct Hdfs {
    client: Client,
    home: String,
    appending: write::OpenFiles,
}

impl Hdfs {
    /// Prepares a client. The first call connects.
    pub fn new(root: &Location, options: HdfsOptions) -> Result<Self> {
        let HdfsOptions { user, config } = options;
        let home = format!("{}/{user}", config.get("dfs.user.home.dir.prefix").unwrap_or("/user"));
        let mut properties = config.into_properties();
        let url = client_url(root.endpoint(), &mut properties);
        let client = ClientBuilder::new()
            .with_url(url)
            // A folder that cannot exist keeps the client from reading HADOOP_CONF_DIR itself.
            .with_config_dir("/dev/null")
            .with_config(properties)
            .with_user(user)
            .build()
            .map_err(failed(root))?;
        Ok(Self { client, home, appending: write::OpenFiles::default() })
    }
}

/// The URL for the client, which reads one without a port as a name service. Also shortens the
/// client's patience: its default takes three minutes to report a closed port.
fn client_url(endpoint: &Endpoint, properties: &mut BTreeMap<String, String>) -> String {
    let host = endpoint.host();
    let is_service = endpoint.scheme() == Scheme::ViewFs
        || properties.contains_key(&format!("dfs.ha.namenodes.{host}"));
    let attempts = if is_service { "8" } else { "1" };
    for (key, value) in [
        ("dfs.client.failover.max.attempts", attempts),
        ("dfs.client.failover.sleep.base.millis", "100"),
        ("ipc.client.connect.timeout", "2000"),
    ] {
        properties.entry(key.into()).or_insert_with(|| value.into());
    }
    let only_name_node = properties.get(&format!("dfs.namenode.rpc-address.{host}"));
    match (endpoint.port(), only_name_node) {
        (_, Some(address)) if !is_service => format!("hdfs://{address}"),
        (Some(port), _) if !is_service => format!("hdfs://{host}:{port}"),
        _ => format!("{}://{host}", endpoint.scheme().name()),
    }
}

/// The names that every Hadoop file system refuses.
pub(crate) fn check_path(at: &Location) -> Result<()> {
    if at.path().contains(':') {
        return Err(Error::invalid(format!("{at}: HDFS does not allow `:` in a name"))
            .fix("Replace the colon; in an expression, add .replaceAll(':', '')."));
    }
    if at.names().next() == Some(".reserved") {
        return Err(Error::new(ErrorKind::Denied, format!("{at} is a reserved path"))
            .fix("Use the file's ordinary path."));
    }
    Ok(())
}

#[async_trait]
impl Backend for Hdfs {
    fn capabilities(&self) -> Capabilities {
        Capabilities { modes: true, append: true, durable_append: true, atomic_rename: true }
    }

    fn check_path(&self, at: &Location) -> Result<()> {
        check_path(at)
    }

    async fn home(&self) -> Result<String> {
        Ok(self.home.clone())
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        self.client.get_file_info(at.path()).await.map(status).map_err(failed(at))
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let at = at.clone();
        let listing = self.client.list_status_iter(at.path(), false).into_stream();
        let mut entries = listing.fuse().map(move |found| {
            let found = found.map_err(failed(&at))?;
            // A file lists as itself.
            if found.path == at.path() {
                return Err(Error::file_in_the_way(&at));
            }
            let name = found.path.rsplit('/').next().unwrap_or_default().to_owned();
            Ok(Entry { name, status: status(found) })
        });
        let first = entries.try_next().await?;
        Ok(stream::iter(first.map(Ok)).chain(entries).boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        // The lengths differ if the file was replaced between the two calls, or is still open:
        // the reader would then silently leave out the last block.
        for _ in 0..3 {
            let (status, reader) = tokio::join!(self.status(at), self.client.read(at.path()));
            let (status, reader) = (status?, reader.map_err(failed(at))?);
            if status.length == reader.file_length() as u64 {
                return Ok(Arc::new(HdfsFile { reader, status, at: at.clone() }));
            }
        }
        Err(Error::new(ErrorKind::Busy, format!("{at} is still being written")))
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        Ok(Box::new(write::HdfsUpload::start(self, at, options).await?))
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        Ok(Box::new(write::HdfsAppender::open(self, at, create).await?))
    }

    async fn make_directory(&self, at: &Location) -> Result<()> {
        self.client.mkdirs(at.path(), 0o777, true).await.map_err(failed(at))
    }

    async fn rename(&self, from: &Location, to: &Location, condition: Condition) -> Result<()> {
        let replace = condition == Condition::Replace;
        self.client.rename(from.path(), to.path(), replace).await.map_err(|error| {
            let concerns_source = error.to_string().contains("rename source");
            failed(if concerns_source { from } else { to })(error)
        })?;
        self.appending.follow_rename(from, to);
        Ok(())
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        let existed = self.client.delete(at.path(), recursive).await.map_err(failed(at))?;
        if existed { Ok(()) } else { Err(Error::not_found(at)) }
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let Some(mode) = attributes.mode else { return Ok(()) };
        self.client.set_permission(at.path(), mode.into()).await.map_err(failed(at))
    }
}

fn status(found: FileStatus) -> Status {
    Status {
        kind: if found.isdir { EntryKind::Directory } else { EntryKind::File },
        length: found.length as u64,
        // Higher bits flag ACLs, encryption and erasure coding.
        mode: Some(found.permission & 0o1777),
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

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        // The client panics past the end.
        let end = range.end.min(self.status.length);
        if range.start >= end {
            return stream::empty().boxed();
        }
        let chunks =
            self.reader.read_range_stream(range.start as usize, (end - range.start) as usize);
        chunks.map_err(move |error| failed(&self.at)(error)).boxed()
    }
}
