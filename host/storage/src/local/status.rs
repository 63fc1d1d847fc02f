//! A file's metadata as a [`Status`].

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::UNIX_EPOCH;

use cap_std::fs::{Metadata, MetadataExt};
use parking_lot::Mutex;

use crate::{EntryKind, Status};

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
