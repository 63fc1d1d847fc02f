//! The local disk.

#[cfg(target_os = "linux")]
mod ext4;
mod lane;
pub mod notes;
mod paths;
mod status;
mod write;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use async_trait::async_trait;
use cap_std::fs::{Metadata, ReadDir};
use futures::{StreamExt, TryStreamExt, stream};
use rustix::fs::OFlags;

use self::paths::{Slot, failed};
pub use self::status::login_name;
use crate::{
    Appender, Attributes, Backend, ByteStream, Capabilities, Condition, Entry, EntryKind,
    EntryStream, Error, ErrorKind, FileReader, Location, Login, Mode, Result, Status, Upload,
    UploadOptions,
};

/// Large enough to hide the hop to a blocking thread, small enough to stay in the CPU's cache.
const READ_CHUNK: u64 = 512 * 1024;
const LISTING_PAGE: usize = 1024;

/// The local disk, as the user of this process. It honours each location's [`crate::Fence`].
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalDisk;

/// Runs file system calls where they cannot stall the async runtime.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| Error::new(ErrorKind::Other, format!("a disk call failed: {error}")))?
}

async fn on<T: Send + 'static>(
    at: &Location,
    work: impl FnOnce(&Location) -> Result<T> + Send + 'static,
) -> Result<T> {
    let at = at.clone();
    lane::briefly(move || work(&at)).await
}

#[async_trait]
impl Backend for LocalDisk {
    fn capabilities(&self) -> Capabilities {
        Capabilities::FILE_SYSTEM
    }

    fn login(&self) -> Login {
        Login { user: login_name(), authentication: "process" }
    }

    async fn real_path(&self, at: &Location) -> Result<Location> {
        on(at, |at| {
            let path = std::path::Path::new(at.path());
            let real = path.ancestors().find_map(|start| {
                Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?))
            });
            Location::local(real.as_deref().unwrap_or(path))
        })
        .await
    }

    async fn home(&self) -> Result<String> {
        let home = std::env::home_dir().ok_or_else(|| Error::not_found("the home folder"))?;
        Ok(Location::local(&home)?.path().into())
    }

    async fn status(&self, at: &Location) -> Result<Status> {
        on(at, |at| Ok(status::from(&Slot::look(at, false)?.1.map_err(failed(at))?))).await
    }

    async fn check_writable(&self, folder: &Location) -> Result<()> {
        on(folder, |at| {
            rustix::fs::access(at.path(), rustix::fs::Access::WRITE_OK)
                .map_err(|errno| failed(at)(errno.into()))
        })
        .await
    }

    async fn list(&self, at: &Location) -> Result<EntryStream> {
        let entries = on(at, |at| Slot::follow(at, false)?.entries().map_err(failed(at))).await?;
        let pages = stream::try_unfold((Some(entries), at.clone()), async |(entries, at)| {
            let Some(entries) = entries else { return Ok::<_, Error>(None) };
            let folder = at.clone();
            let (page, rest) = blocking(move || read_page(entries, &folder)).await?;
            Ok(Some((stream::iter(page), (rest, at))))
        });
        Ok(pages.try_flatten().boxed())
    }

    async fn open(&self, at: &Location) -> Result<Arc<dyn FileReader>> {
        on(at, |at| {
            let (file, status) = open_regular(&Slot::follow(at, false)?, OFlags::RDONLY, at)?;
            Ok(Arc::new(LocalFile { file: Arc::new(file), status, at: at.clone() }) as _)
        })
        .await
    }

    async fn upload(&self, at: &Location, options: UploadOptions) -> Result<Box<dyn Upload>> {
        on(at, move |at| Ok(Box::new(write::LocalUpload::start(at, options)?) as _)).await
    }

    async fn append(&self, at: &Location, create: bool) -> Result<Box<dyn Appender>> {
        on(at, move |at| Ok(Box::new(write::LocalAppender::open(at, create)?) as _)).await
    }

    async fn make_directory(&self, at: &Location, mode: Mode) -> Result<()> {
        on(at, move |at| {
            let slot = Slot::follow(at, true)?;
            let made =
                rustix::fs::mkdirat(&slot.folder, &slot.name, permission_bits(mode.for_folder(0)));
            match made.map_err(io::Error::from) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    match slot.status().map_err(failed(at))?.kind {
                        EntryKind::Directory => Ok(()),
                        _ => Err(Error::file_in_the_way(at)),
                    }
                }
                made => made.map_err(failed(at)).and_then(|()| {
                    status::change(
                        &slot,
                        &Attributes { mode: mode.exact(), ..Attributes::default() },
                        at,
                    )
                }),
            }
        })
        .await
    }

    async fn rename(
        &self,
        from: &Location,
        to: &Location,
        condition: Condition,
        _: Option<String>,
    ) -> Result<()> {
        let to = to.clone();
        on(from, move |from| {
            let source = Slot::exact(from, false)?;
            source.status().map_err(failed(from))?;
            let target = Slot::exact(&to, false)?;
            target.take_from(&source.folder, &source.name, condition).map_err(failed(&to))
        })
        .await
    }

    async fn delete(&self, at: &Location, recursive: bool) -> Result<()> {
        on(at, move |at| {
            let Slot { folder, name } = Slot::exact(at, false)?;
            let is_folder = folder.symlink_metadata(&name).map_err(failed(at))?.is_dir();
            let removed = match (is_folder, recursive) {
                (true, true) => folder.remove_dir_all(&name),
                (true, false) => folder.remove_dir(&name),
                (false, _) => folder.remove_file(&name),
            };
            removed.map_err(failed(at))
        })
        .await
    }

    async fn set_attributes(&self, at: &Location, attributes: &Attributes) -> Result<()> {
        let attributes = attributes.clone();
        on(at, move |at| status::change(&Slot::follow(at, false)?, &attributes, at)).await
    }
}

fn permission_bits(mode: u16) -> rustix::fs::Mode {
    rustix::fs::Mode::from_bits_truncate(mode.into())
}

/// Opens without blocking, so that a named pipe is refused instead of waited for.
fn open_regular(slot: &Slot, flags: OFlags, at: &Location) -> Result<(File, Status)> {
    let file = slot.open(flags | OFlags::NONBLOCK, 0o666).map_err(failed(at))?;
    let status = status::from(&Metadata::from_file(&file).map_err(failed(at))?);
    match status.kind {
        EntryKind::File => Ok((file, status)),
        EntryKind::Directory => Err(Error::is_folder(at)),
        EntryKind::Other => Err(Error::invalid(format!("{at} is a device or pipe"))
            .fix("Name a regular file, or send the bytes on standard input.")),
    }
}

/// One page of a listing, and the rest of it if there may be more.
fn read_page(mut entries: ReadDir, at: &Location) -> Result<(Vec<Result<Entry>>, Option<ReadDir>)> {
    let mut page = Vec::new();
    while page.len() < LISTING_PAGE {
        let Some(entry) = entries.next() else { return Ok((page, None)) };
        let entry = entry.map_err(failed(at))?;
        let status = match entry.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            metadata => status::from(&metadata.map_err(failed(at))?),
        };
        page.push(match entry.file_name().into_string() {
            Ok(name) => Ok(Entry { name, status }),
            Err(name) => Err(Error::name_not_utf8(at, Some(&name))),
        });
    }
    Ok((page, Some(entries)))
}

struct LocalFile {
    file: Arc<File>,
    status: Status,
    at: Location,
}

#[async_trait]
impl FileReader for LocalFile {
    fn status(&self) -> &Status {
        &self.status
    }

    fn read(self: Arc<Self>, range: Range<u64>) -> ByteStream {
        read_range(self.file.clone(), range, self.at.to_string().into())
    }

    async fn check_unchanged(&self) -> Result<()> {
        let now = status::from(&Metadata::from_file(&self.file).map_err(failed(&self.at))?);
        let is_unchanged = (now.length, now.modified) == (self.status.length, self.status.modified);
        if is_unchanged { Ok(()) } else { Err(Error::being_written(&self.at)) }
    }
}

/// Streams a range of an open file. Errors name `what`.
pub fn read_range(file: Arc<File>, range: Range<u64>, what: Arc<str>) -> ByteStream {
    let end = range.end;
    let chunks = stream::iter(range.step_by(READ_CHUNK as usize)).then(move |offset| {
        let (file, what) = (file.clone(), what.clone());
        async move {
            tokio::task::coop::consume_budget().await;
            let mut chunk = vec![0; READ_CHUNK.min(end - offset) as usize];
            let cached = read_cached(&file, &mut chunk, offset);
            if cached == chunk.len() {
                return Ok(chunk.into());
            }
            blocking(move || {
                match file.read_exact_at(&mut chunk[cached..], offset + cached as u64) {
                    Ok(()) => Ok(chunk.into()),
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                        Err(Error::being_written(what))
                    }
                    Err(error) => Err(Error::io(&error, what)),
                }
            })
            .await
        }
    });
    chunks.boxed()
}

/// Takes what the system has in memory, which costs less than the hop to a blocking thread.
#[cfg(target_os = "linux")]
fn read_cached(file: &File, chunk: &mut [u8], offset: u64) -> usize {
    let flags = rustix::io::ReadWriteFlags::NOWAIT;
    rustix::io::preadv2(file, &mut [io::IoSliceMut::new(chunk)], offset, flags).unwrap_or(0)
}

#[cfg(not(target_os = "linux"))]
fn read_cached(_: &File, _: &mut [u8], _: u64) -> usize {
    0
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::Fence;
    use crate::conformance::{self, Bench};

    #[tokio::test]
    async fn conforms() {
        let folder = tempfile::tempdir().unwrap();
        conformance::run(Arc::new(LocalDisk), Location::local(folder.path()).unwrap()).await;
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_watcher_of_the_folder_hears_of_a_small_file() {
        use rustix::fs::inotify;
        let folder = tempfile::tempdir().unwrap();
        let watcher = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
        let landed = inotify::WatchFlags::CLOSE_WRITE | inotify::WatchFlags::MOVED_TO;
        inotify::add_watch(&watcher, folder.path(), landed).unwrap();
        let bench = Bench::new(Arc::new(LocalDisk), Location::local(folder.path()).unwrap());
        bench.put("small", b"x").await;
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&watcher, &mut buffer);
        while events.next().expect("no event names it").file_name() != Some(c"small") {}
    }

    #[tokio::test]
    async fn links_stay_behind_the_fence() {
        let folder = tempfile::tempdir().unwrap();
        let bench = Bench::new(Arc::new(LocalDisk), Location::local(folder.path()).unwrap());
        bench.put("secret/key", b"secret").await;
        bench.put("grant/real/a", b"a").await;
        symlink("../secret", folder.path().join("grant/out")).unwrap();
        symlink("../secret/key", folder.path().join("grant/key")).unwrap();
        symlink("real", folder.path().join("grant/in")).unwrap();

        let depth = bench.at("grant").names().count();
        let open = async |path, fence| {
            LocalDisk.open(&bench.at(path).fenced(fence)).await.map(drop).map_err(|e| e.kind)
        };
        for path in ["grant/out/key", "grant/key"] {
            assert_eq!(open(path, Fence::None).await, Ok(()));
            assert_eq!(open(path, Fence::Beneath(depth)).await, Err(ErrorKind::Denied));
        }
        assert_eq!(open("grant/in/a", Fence::Beneath(depth)).await, Ok(()));
        assert_eq!(open("grant/in/a", Fence::NoLinksBeneath(depth)).await, Err(ErrorKind::Denied));
        assert_eq!(open("grant/real/a", Fence::NoLinksBeneath(depth)).await, Ok(()));
    }

    #[tokio::test]
    async fn an_upload_writes_through_a_link_and_never_over_a_device() {
        let folder = tempfile::tempdir().unwrap();
        let bench = Bench::new(Arc::new(LocalDisk), Location::local(folder.path()).unwrap());
        bench.put("real", b"old").await;
        symlink("real", folder.path().join("link")).unwrap();
        bench.put("link", b"new").await;
        assert_eq!(bench.get("real").await, b"new");

        let pipe = folder.path().join("pipe");
        rustix::fs::mkfifoat(rustix::fs::CWD, pipe, permission_bits(0o600)).unwrap();
        let refused = bench.start("pipe", Condition::Replace, Mode::default()).await.err().unwrap();
        assert_eq!(refused.kind, ErrorKind::Invalid);
    }
}
