//! Listing folders and trees.

use super::{Access, join};
use crate::storage::{self, Entry, EntryKind, Listing, Status};
use crate::{OrMissing, Result};

/// A folder with up to this many entries comes sorted. A larger one comes in sorted runs, which
/// keeps memory flat.
const SORTED_ENTRIES: usize = 100_000;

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
        Ok(Self { listing: Some(Listing::open(&access.place(url))?), run: Vec::new().into_iter() })
    }

    pub fn read(&mut self) -> Result<Option<Entry>> {
        if self.run.len() == 0 {
            let mut run = Vec::new();
            self.run = Vec::new().into_iter();
            while let Some(listing) = self.listing.as_ref().filter(|_| run.len() <= SORTED_ENTRIES)
            {
                match listing.next_page()? {
                    page if page.is_empty() => self.listing = None,
                    page => run.extend(page),
                }
            }
            run.sort_unstable_by(|a: &Entry, b| a.name.cmp(&b.name));
            self.run = run.into_iter();
        }
        Ok(self.run.next())
    }
}

/// Visits a tree by name, each folder before its contents. `visit` answers whether to enter.
pub fn walk(
    access: &Access,
    top: &str,
    visit: &mut dyn FnMut(Found) -> Result<bool>,
) -> Result<()> {
    let mut open = vec![(String::new(), Entries::open(access, top)?)];
    while let Some((folder, entries)) = open.last_mut() {
        let Some(Entry { name, status }) = entries.read()? else {
            open.pop();
            continue;
        };
        let relative = join(folder, &name);
        let url = join(top, &relative);
        let enter = visit(Found { url: &url, relative: &relative, status: &status })?;
        if enter && status.kind == EntryKind::Directory {
            open.push((relative, Entries::open(access, &url)?));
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
