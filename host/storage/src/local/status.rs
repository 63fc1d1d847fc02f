//! Reading and changing a file's metadata.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::UNIX_EPOCH;

use cap_std::fs::{Metadata, MetadataExt};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, Gid, Timespec, Timestamps, UTIME_OMIT, Uid};

use super::paths::{Slot, failed};
use super::permission_bits;
use crate::{Attributes, EntryKind, Error, Location, Result, Status};

type NameCache = Mutex<BTreeMap<u32, String>>;

static USERS: NameCache = Mutex::new(BTreeMap::new());
static GROUPS: NameCache = Mutex::new(BTreeMap::new());

pub(super) fn from(metadata: &Metadata) -> Status {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => EntryKind::File,
        kind if kind.is_dir() => EntryKind::Directory,
        _ => EntryKind::Other,
    };
    let millis = |seconds: i64, nanos: i64| Some(seconds.saturating_mul(1000) + nanos / 1_000_000);
    let created =
        metadata.created().ok().and_then(|t| t.into_std().duration_since(UNIX_EPOCH).ok());
    let group = |id| uzers::get_group_by_gid(id).map(|group| group.name().to_owned());
    Status {
        kind,
        length: if kind == EntryKind::File { metadata.len() } else { 0 },
        mode: Some((metadata.mode() & 0o1777) as u16),
        owner: Some(user_name(metadata.uid())),
        group: Some(name_of(&GROUPS, metadata.gid(), group)),
        modified: millis(metadata.mtime(), metadata.mtime_nsec()),
        accessed: millis(metadata.atime(), metadata.atime_nsec()),
        created: created.map(|age| age.as_millis() as i64),
        ..Status::default()
    }
}

/// The owner comes first, because changing it can clear bits of the mode.
pub(super) fn change(slot: &Slot, attributes: &Attributes, at: &Location) -> Result<()> {
    let Slot { folder, name } = slot;
    let checked =
        |outcome: rustix::io::Result<()>| outcome.map_err(|errno| failed(at)(errno.into()));
    if attributes.has_ownership() {
        let id = |name: &String, found: Option<u32>| {
            let id = found.or_else(|| name.parse().ok()).filter(|id| *id != u32::MAX);
            id.ok_or_else(|| {
                Error::invalid(format!("{at}: this machine has no user or group {name}"))
            })
        };
        let owner = attributes
            .owner
            .as_ref()
            .map(|name| id(name, uzers::get_user_by_name(name).map(|user| user.uid())))
            .transpose()?;
        let group = attributes
            .group
            .as_ref()
            .map(|name| id(name, uzers::get_group_by_name(name).map(|group| group.gid())))
            .transpose()?;
        checked(rustix::fs::chownat(
            folder,
            name,
            owner.map(Uid::from_raw),
            group.map(Gid::from_raw),
            AtFlags::SYMLINK_NOFOLLOW,
        ))?;
    }
    if let Some(mode) = attributes.mode {
        checked(rustix::fs::chmodat(folder, name, permission_bits(mode), AtFlags::empty()))?;
    }
    if attributes.has_times() {
        let time = |ms: Option<i64>| match ms {
            Some(ms) => {
                Timespec { tv_sec: ms.div_euclid(1000), tv_nsec: ms.rem_euclid(1000) * 1_000_000 }
            }
            None => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        };
        let times = Timestamps {
            last_access: time(attributes.accessed),
            last_modification: time(attributes.modified),
        };
        checked(rustix::fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW))?;
    }
    Ok(())
}

/// The name of this process's user.
pub fn login_name() -> String {
    user_name(uzers::get_effective_uid())
}

fn user_name(id: u32) -> String {
    name_of(&USERS, id, |id| uzers::get_user_by_uid(id).map(|user| user.name().to_owned()))
}

/// A look-up may go to a directory server, so each id is asked for once.
fn name_of(cache: &NameCache, id: u32, look_up: impl Fn(u32) -> Option<OsString>) -> String {
    let name = || look_up(id).map_or_else(|| id.to_string(), |name| name.to_string_lossy().into());
    cache.lock().entry(id).or_insert_with(name).clone()
}
