//! WebHDFS's JSON.

use serde::Deserialize;

use crate::{EntryKind, Status, Summary};

#[derive(Deserialize)]
pub(super) struct Boolean {
    pub boolean: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FileStatus {
    pub path_suffix: String,
    #[serde(rename = "type")]
    kind: String,
    pub length: u64,
    pub file_id: Option<u64>,
    pub modification_time: Option<i64>,
    access_time: Option<i64>,
    permission: String,
    owner: Option<String>,
    group: Option<String>,
    replication: Option<u32>,
    block_size: Option<u64>,
}

impl From<FileStatus> for Status {
    fn from(status: FileStatus) -> Self {
        Self {
            kind: match status.kind.as_str() {
                "FILE" => EntryKind::File,
                "DIRECTORY" => EntryKind::Directory,
                _ => EntryKind::Other,
            },
            length: status.length,
            mode: u16::from_str_radix(&status.permission, 8).ok().map(|mode| mode & 0o1777),
            owner: status.owner,
            group: status.group,
            modified: status.modification_time,
            accessed: status.access_time,
            created: None,
            replication: status.replication,
            block_size: status.block_size,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct FileStatuses {
    #[serde(rename = "FileStatus")]
    pub entries: Vec<FileStatus>,
    /// Only from ADL.
    #[serde(rename = "continuationToken")]
    pub continuation: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct WholeListing {
    #[serde(rename = "FileStatuses")]
    pub statuses: FileStatuses,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DirectoryListing {
    pub partial_listing: WholeListing,
    pub remaining_entries: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ContentSummary {
    directory_count: u64,
    file_count: u64,
    length: u64,
    quota: Option<i64>,
    space_consumed: u64,
    space_quota: Option<i64>,
}

impl From<ContentSummary> for Summary {
    fn from(summary: ContentSummary) -> Self {
        let unless_negative = |quota: Option<i64>| quota?.try_into().ok();
        Self {
            directories: summary.directory_count,
            files: summary.file_count,
            length: summary.length,
            quota: unless_negative(summary.quota),
            space_consumed: summary.space_consumed,
            space_quota: unless_negative(summary.space_quota),
        }
    }
}

#[derive(Deserialize)]
pub(super) struct FileChecksum {
    pub algorithm: String,
    pub bytes: String,
    pub length: usize,
}

#[derive(Deserialize)]
pub(super) struct XAttr {
    pub name: String,
    pub value: Option<String>,
}
