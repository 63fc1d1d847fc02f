//! What stores know about their entries.

/// What an entry is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EntryKind {
    /// A regular file.
    #[default]
    File,
    /// A folder.
    Directory,
    /// A symbolic link, device or pipe.
    Other,
}

/// What a store knows about an entry. Times are in milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// File, folder or neither.
    pub kind: EntryKind,
    /// In bytes; 0 for a folder.
    pub length: u64,
    /// Permission bits, with the sticky bit.
    pub mode: Option<u16>,
    /// The owning user.
    pub owner: Option<String>,
    /// The owning group.
    pub group: Option<String>,
    /// Last written.
    pub modified: Option<i64>,
    /// Last read.
    pub accessed: Option<i64>,
    /// Made.
    pub created: Option<i64>,
    /// How many copies the store keeps.
    pub replication: Option<u32>,
    /// In bytes.
    pub block_size: Option<u64>,
}

/// One entry of a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The name within the folder.
    pub name: String,
    /// Of the entry itself, not of what a link leads to.
    pub status: Status,
}

impl Status {
    /// A folder about which nothing else is known.
    pub fn folder() -> Self {
        Self { kind: EntryKind::Directory, ..Self::default() }
    }
}

/// Changes to an entry's metadata. `None` leaves a value as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// Exact permission bits.
    pub mode: Option<u16>,
    /// The owning user.
    pub owner: Option<String>,
    /// The owning group.
    pub group: Option<String>,
    /// Last written, in milliseconds since 1970.
    pub modified: Option<i64>,
    /// Last read, in milliseconds since 1970.
    pub accessed: Option<i64>,
    /// Ignored by a store that has no such thing.
    pub replication: Option<u32>,
}

impl Attributes {
    /// Only the mode.
    pub fn of_mode(mode: u16) -> Self {
        Self { mode: Some(mode), ..Self::default() }
    }

    /// Whether the owner or the group changes.
    pub fn has_ownership(&self) -> bool {
        self.owner.is_some() || self.group.is_some()
    }

    /// Whether either time changes.
    pub fn has_times(&self) -> bool {
        self.modified.is_some() || self.accessed.is_some()
    }
}

/// The mode of something new.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// These bits, whatever the umask.
    Exact(u16),
    /// What the store would give, or what a replaced file had, less any bit not among these.
    AtMost(u16),
}

impl Default for Mode {
    fn default() -> Self {
        Self::AtMost(0o1777)
    }
}

impl Mode {
    /// The bits, if no umask may touch them.
    pub fn exact(self) -> Option<u16> {
        match self {
            Self::Exact(bits) => Some(bits),
            Self::AtMost(_) => None,
        }
    }

    /// A file's bits under `umask`.
    pub fn for_file(self, umask: u16) -> u16 {
        self.within(0o666 & !umask)
    }

    /// A folder's bits under `umask`.
    pub fn for_folder(self, umask: u16) -> u16 {
        self.within(0o777 & !umask)
    }

    pub(crate) fn within(self, usual: u16) -> u16 {
        match self {
            Self::Exact(bits) => bits,
            Self::AtMost(bits) => bits & usual,
        }
    }
}

/// What a tree holds, the top folder included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Folders.
    pub directories: u64,
    /// Files.
    pub files: u64,
    /// Bytes in the files.
    pub length: u64,
    /// The most entries allowed.
    pub quota: Option<u64>,
    /// Bytes, with every replica counted.
    pub space_consumed: u64,
    /// The most `space_consumed` allowed.
    pub space_quota: Option<u64>,
}

/// A file's checksum, as its server gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    /// Two checksums can be compared only if this is equal.
    pub algorithm: String,
    /// The digest.
    pub bytes: Vec<u8>,
}

/// Hadoop's ACL and extended attributes of an entry. `None` is not asked for, or not to change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extended {
    /// Whole, with the owner's, the group's and others' entries, each as `[default:]TYPE:NAME:rwx`.
    pub acl: Option<Vec<String>>,
    /// Names, with their namespace, and values.
    pub xattrs: Option<Vec<(String, Vec<u8>)>>,
}

/// Who a store takes its client for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    /// The user, principal, account or application.
    pub user: String,
    /// How that was proved, such as `kerberos` or `key`.
    pub authentication: &'static str,
}
