//! Listing folders and trees.

use std::collections::BTreeMap;

use super::{Access, join};
use crate::storage::{self, Entry, EntryKind, Listing, Status};
use crate::{OrMissing, Result};

/// A folder with up to this many entries comes sorted. A larger one comes in sorted runs, which
/// keeps memory flat.
const SORTED_ENTRIES: usize = 100_000;
const AHEAD_IN_A_FOLDER: usize = 32;
const AHEAD_IN_ALL: usize = 96;
/// Large folders take long enough to visit that a few hide the wait, and more only cost memory.
const AHEAD_IF_LARGE: usize = 6;
const LARGE_ENTRIES: usize = 500;

/// An entry of a tree.
pub struct Found<'a> {
    pub url: &'a str,
    /// The path from the top of the tree.
    pub relative: &'a str,
    pub status: &'a Status,
}

/// The entries of one folder, by name.
pub struct Entries {
    /// `None` once it is read to its end.
    listing: Option<Listing>,
    run: std::vec::IntoIter<Entry>,
}

impl Entries {
    pub fn open(access: &Access, url: &str) -> Result<Self> {
        Listing::open(&access.place(url)).map(Self::of)
    }

    pub fn of(listing: Listing) -> Self {
        Self { listing: Some(listing), run: Vec::new().into_iter() }
    }

    /// Some of the folders that come next.
    pub fn next_folders(&self) -> impl Iterator<Item = &Entry> {
        let soon = self.run.as_slice().iter().take(8 * AHEAD_IN_A_FOLDER);
        let folders = soon.filter(|entry| entry.status.kind == EntryKind::Directory);
        folders.take(AHEAD_IN_A_FOLDER)
    }

    pub fn read(&mut self) -> Result<Option<Entry>> {
        if self.run.len() == 0 {
            let mut run = Vec::new();
            self.run = Vec::new().into_iter();
            while let Some(listing) = self.listing.as_ref().filter(|_| run.len() <= SORTED_ENTRIES)
            {
                match listing.next_page()? {
                    page if page.is_empty() => self.listing = None,
                    page if run.is_empty() => run = page,
                    page => run.extend(page),
                }
            }
            run.sort_unstable_by(|a: &Entry, b| a.name.cmp(&b.name));
            self.run = run.into_iter();
        }
        Ok(self.run.next())
    }
}

/// Listings that are on their way while a walk is busy with earlier folders.
#[derive(Default)]
pub struct Ahead(BTreeMap<String, Listing>);

impl Ahead {
    pub fn fetch(&mut self, access: &Access, url: String) {
        if self.0.len() < AHEAD_IN_ALL {
            self.0.entry(url).or_insert_with_key(|url| Listing::open_ahead(&access.place(url)));
        }
    }

    pub fn forget(&mut self, url: &str) {
        self.0.remove(url);
    }

    /// An error may also come from its first page.
    pub fn open(&mut self, access: &Access, url: &str) -> Result<Listing> {
        self.0.remove(url).map_or_else(|| Listing::open(&access.place(url)), Ok)
    }
}

/// Visits a tree by name, each folder before its contents. `visit` answers whether to enter.
pub fn walk(
    access: &Access,
    top: &str,
    visit: &mut dyn FnMut(Found) -> Result<bool>,
) -> Result<()> {
    let mut url = join(top, "");
    let top_length = url.len();
    // Each open folder, with how much of `url` is its own.
    let mut open = vec![(top_length, Entries::open(access, top)?)];
    let mut ahead = Ahead::default();
    // Since a folder was last entered. The first is taken to be large.
    let mut visited = LARGE_ENTRIES;
    while let Some((folder_length, entries)) = open.last_mut() {
        let Some(Entry { name, status }) = entries.read()? else {
            open.pop();
            continue;
        };
        visited += 1;
        url.truncate(*folder_length);
        url.push_str(&name);
        let enter = visit(Found { url: &url, relative: &url[top_length..], status: &status })?;
        if enter && status.kind == EntryKind::Directory {
            // First, or the walk would wait behind the folders that it needs later.
            ahead.fetch(access, url.clone());
            let is_large = std::mem::take(&mut visited) >= LARGE_ENTRIES;
            let wanted = if is_large { AHEAD_IF_LARGE } else { AHEAD_IN_A_FOLDER };
            for Entry { name, .. } in entries.next_folders().take(wanted) {
                ahead.fetch(access, [&url[..*folder_length], name].concat());
            }
            open.push((url.len() + 1, Entries::of(ahead.open(access, &url)?)));
            url.push('/');
        } else if status.kind == EntryKind::Directory {
            ahead.forget(&url);
        }
    }
    Ok(())
}

impl Found<'_> {
    /// The status of a file, or of the file that a link leads to. `None` for anything else.
    pub fn file_status(&self, access: &Access) -> Result<Option<Status>> {
        let status = match self.status.kind {
            EntryKind::Other => storage::get_status(&access.place(self.url)).or_missing()?,
            _ => Some(self.status.clone()),
        };
        Ok(status.filter(|status| status.kind == EntryKind::File))
    }
}
