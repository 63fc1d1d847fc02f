//! How `status` and `list` give what they find: as a message for each entry, or as one table.

use howdah_sdk::io::{CHUNK, Sink};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{EntryKind, Status};
use howdah_sdk::{Body, ErrorKind, Result, pipe};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::paths::Paths;

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    File,
    Directory,
    /// A symbolic link, device or pipe.
    Other,
}

impl From<EntryKind> for Type {
    fn from(kind: EntryKind) -> Self {
        match kind {
            EntryKind::File => Self::File,
            EntryKind::Directory => Self::Directory,
            EntryKind::Other => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Messages,
    Csv,
}

/// The settings that `status` and `list` share.
#[derive(Deserialize, JsonSchema)]
pub struct Statuses {
    #[serde(flatten)]
    pub paths: Paths,
    /// `csv` gives one message, `listing.csv`, whose body has a row for each entry. Its columns
    /// are the fields that each entry's own message would have.
    #[serde(default)]
    format: Format,
}

/// Takes the URL and the status of an entry.
pub type Give<'a> = dyn FnMut(&str, &Status) -> Result<()> + 'a;

impl Statuses {
    /// Has `find` give the entries for each of the step's URLs.
    pub fn for_each(
        &self,
        message: &Message,
        find: impl Fn(&str, &Status, &mut Give) -> Result<()>,
    ) -> Result<()> {
        if let Format::Messages = self.format {
            let mut emit = |url: &str, status: &Status| {
                messages::emit(&Document::of(url, status, &mut [0; 4]), None)
            };
            return self.paths.for_each(message, |url, status| find(url, status, &mut emit));
        }
        let (mut body, source) = pipe();
        messages::emit(&json!({"content-location": "listing.csv"}), Some(source))?;
        let outcome = self.write_table(message, find, &mut body);
        Body::finish(body, outcome.as_ref().copied());
        outcome
    }

    fn write_table(
        &self,
        message: &Message,
        find: impl Fn(&str, &Status, &mut Give) -> Result<()>,
        body: &mut Body,
    ) -> Result<()> {
        let mut rows = (COLUMNS.join(",") + "\n").into_bytes();
        // A later step may drop the body unread, which is no fault of this one.
        let mut send = |rows: &mut Vec<u8>| match body.put(rows.drain(..).as_slice()) {
            Err(error) if error.kind == ErrorKind::Cancelled => Ok(()),
            sent => sent,
        };
        let found = self.paths.for_each(message, |url, status| {
            find(url, status, &mut |url, status| {
                Document::of(url, status, &mut [0; 4]).add_row(&mut rows);
                if rows.len() < CHUNK / 4 { Ok(()) } else { send(&mut rows) }
            })
        });
        found.and(send(&mut rows))
    }
}

/// Those of [`Document`]. Even a table with no rows has them.
const COLUMNS: [&str; 10] = [
    "path",
    "type",
    "length",
    "permission",
    "owner",
    "group",
    "modificationTime",
    "accessTime",
    "replication",
    "blockSize",
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    path: &'a str,
    r#type: Type,
    length: u64,
    permission: Option<&'a str>,
    owner: &'a Option<String>,
    group: &'a Option<String>,
    modification_time: Option<i64>,
    access_time: Option<i64>,
    replication: Option<u32>,
    block_size: Option<u64>,
}

impl<'a> Document<'a> {
    /// `digits` is room for the mode.
    fn of(path: &'a str, status: &'a Status, digits: &'a mut [u8; 4]) -> Self {
        let permission = status.mode.and_then(|mode| {
            *digits = [9, 6, 3, 0].map(|shift| b'0' + (mode >> shift & 7) as u8);
            str::from_utf8(&digits[usize::from(mode < 0o1000)..]).ok()
        });
        Self {
            path,
            r#type: status.kind.into(),
            length: status.length,
            permission,
            owner: &status.owner,
            group: &status.group,
            modification_time: status.modified,
            access_time: status.accessed,
            replication: status.replication,
            block_size: status.block_size,
        }
    }

    /// Not by the `csv` crate, which is slower in the sandbox.
    fn add_row(&self, rows: &mut Vec<u8>) {
        add_text(rows, Some(self.path));
        rows.extend(match self.r#type {
            Type::File => &b"file,"[..],
            Type::Directory => b"directory,",
            Type::Other => b"other,",
        });
        add_number(rows, Some(self.length));
        for text in [self.permission, self.owner.as_deref(), self.group.as_deref()] {
            add_text(rows, text);
        }
        add_number(rows, self.modification_time);
        add_number(rows, self.access_time);
        add_number(rows, self.replication);
        add_number(rows, self.block_size);
        rows.pop();
        rows.push(b'\n');
    }
}

fn add_text(rows: &mut Vec<u8>, text: Option<&str>) {
    let text = text.unwrap_or_default();
    // With no early end, the test takes many bytes at a time.
    let is_special = |byte| (byte == b',') | (byte == b'"') | (byte == b'\r') | (byte == b'\n');
    if text.bytes().fold(false, |so_far, byte| so_far | is_special(byte)) {
        rows.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
    } else {
        rows.extend(text.as_bytes());
    }
    rows.push(b',');
}

fn add_number(rows: &mut Vec<u8>, number: Option<impl itoa::Integer>) {
    if let Some(number) = number {
        rows.extend(itoa::Buffer::new().format(number).as_bytes());
    }
    rows.push(b',');
}
