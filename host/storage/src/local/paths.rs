//! From a location to an open folder and a name in it, without crossing the location's fence.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, ReadDir};
use rustix::fs::{AtFlags, OFlags, RenameFlags};
use rustix::io::Errno;

use super::{permission_bits, status};
use crate::{Condition, Error, Fence, Location, Result, Status};

/// Linux's own limit on links in one path.
const MAX_LINKS: usize = 40;

/// A name in an open folder. Nothing done through it follows a link of that name.
pub(super) struct Slot {
    pub folder: Dir,
    pub name: OsString,
}

impl Slot {
    /// The entry itself, even if it is a link.
    pub fn exact(at: &Location, make_folders: bool) -> Result<Self> {
        Self::find(at, Path::new(at.path()), make_folders).map_err(failed(at))
    }

    /// What the entry leads to, if it is a link.
    pub fn follow(at: &Location, make_folders: bool) -> Result<Self> {
        Self::look(at, make_folders).map(|(slot, _)| slot)
    }

    /// The same, with what is there.
    pub fn look(at: &Location, make_folders: bool) -> Result<(Self, io::Result<Metadata>)> {
        let mut path = PathBuf::from(at.path());
        let is_trusted = at.names().count() <= trusted_depth(at.fence());
        let at = &if is_trusted { at.clone().fenced(Fence::None) } else { at.clone() };
        for _ in 0..MAX_LINKS {
            let slot = Self::find(at, &path, make_folders).map_err(failed(at))?;
            let found = slot.folder.symlink_metadata(&slot.name);
            let link = found.as_ref().ok().filter(|found| found.is_symlink());
            let Some(target) = link.and_then(|_| slot.folder.read_link_contents(&slot.name).ok())
            else {
                return Ok((slot, found));
            };
            match at.fence() {
                Fence::None => {}
                Fence::Beneath(_) if target.is_relative() => {}
                _ => return Err(Error::escapes(at)),
            }
            path.pop();
            path.push(target);
        }
        Err(failed(at)(Errno::LOOP.into()))
    }

    fn find(at: &Location, path: &Path, make_folders: bool) -> io::Result<Self> {
        let (parent, name) = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => (parent, name),
            _ => (path, OsStr::new(".")),
        };
        let mut components = parent.components();
        let anchor: PathBuf =
            components.by_ref().take(trusted_depth(at.fence()).saturating_add(1)).collect();
        let rest = components.as_path();

        let mut folder = open_or_make(
            make_folders,
            || Dir::open_ambient_dir(&anchor, ambient_authority()),
            || std::fs::create_dir_all(&anchor),
        )?;
        if let Fence::NoLinksBeneath(_) = at.fence() {
            for name in rest {
                let open = || open_folder_unless_link(&folder, name);
                folder = open_or_make(make_folders, open, || folder.create_dir(name))?;
            }
        } else if !rest.as_os_str().is_empty() {
            folder = open_or_make(
                make_folders,
                || folder.open_dir(rest),
                || folder.create_dir_all(rest),
            )?;
        }
        Ok(Self { folder, name: name.to_owned() })
    }

    pub fn status(&self) -> io::Result<Status> {
        Ok(status::from(&self.folder.symlink_metadata(&self.name)?))
    }

    pub fn entries(&self) -> io::Result<ReadDir> {
        open_folder_unless_link(&self.folder, &self.name)?.entries()
    }

    pub fn open(&self, flags: OFlags, mode: u16) -> io::Result<File> {
        open_in(&self.folder, &self.name, flags, mode)
    }

    /// Makes the names in the folder durable.
    pub fn sync_folder(&self) -> io::Result<()> {
        open_in(&self.folder, ".".as_ref(), OFlags::RDONLY, 0)?.sync_all()
    }

    /// Renames `name` in `folder` to this slot.
    pub fn take_from(&self, folder: &Dir, name: &OsStr, condition: Condition) -> io::Result<()> {
        if condition == Condition::Replace {
            return Ok(rustix::fs::renameat(folder, name, &self.folder, &self.name)?);
        }
        let flags = RenameFlags::NOREPLACE;
        match rustix::fs::renameat_with(folder, name, &self.folder, &self.name, flags) {
            // NFS has no such rename, but a hard link is just as exclusive.
            Err(Errno::INVAL) if !folder.symlink_metadata(name)?.is_dir() => {
                rustix::fs::linkat(folder, name, &self.folder, &self.name, AtFlags::empty())?;
                folder.remove_file(name)
            }
            renamed => Ok(renamed?),
        }
    }
}

pub(super) fn open_in(folder: &Dir, name: &OsStr, flags: OFlags, mode: u16) -> io::Result<File> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, permission_bits(mode))?.into())
}

fn open_folder_unless_link(folder: &Dir, name: &OsStr) -> io::Result<Dir> {
    match open_in(folder, name, OFlags::RDONLY | OFlags::DIRECTORY, 0) {
        Err(_) if folder.symlink_metadata(name).is_ok_and(|entry| entry.is_symlink()) => {
            Err(io::ErrorKind::PermissionDenied.into())
        }
        opened => opened.map(Dir::from_std_file),
    }
}

fn open_or_make(
    make_if_missing: bool,
    open: impl Fn() -> io::Result<Dir>,
    make: impl FnOnce() -> io::Result<()>,
) -> io::Result<Dir> {
    match open() {
        Err(error) if make_if_missing && error.kind() == io::ErrorKind::NotFound => match make() {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => open(),
        },
        opened => opened,
    }
}

fn trusted_depth(fence: Fence) -> usize {
    match fence {
        Fence::None => usize::MAX,
        Fence::Beneath(depth) | Fence::NoLinksBeneath(depth) => depth,
    }
}

pub(super) fn failed(at: &Location) -> impl Fn(io::Error) -> Error {
    move |error| {
        // cap-std reports an escape as a refusal that did not come from the system.
        if error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none() {
            return Error::escapes(at);
        }
        Error::io(&error, at)
    }
}
