//! Putting deflated entries into an upload in order, and closing it with their directory.

use std::collections::HashSet;

use howdah_sdk::io::{CHUNK, Reader, Sink};
use howdah_sdk::messages::{Message, Ticket};
use howdah_sdk::storage::{File, Upload};
use howdah_sdk::tasks::{self, InFlight, Task};
use howdah_sdk::{Error, ErrorKind, Result, Source, files, job, pipe};
use zip_format::directory::Directory;
use zip_format::entry::{Entries, Layout};
use zip_format::write::{NewEntry, end_records};

use crate::deflate::{Packing, Request};
use crate::parts;

/// Below this, not even incompressible data grows past 4 GiB.
const SURELY_UNDER_4_GIB: u64 = 4_000_000_000;

/// Small files take longer to fetch than to deflate, so they need more workers than cores.
const SMALL_AT_ONCE: u32 = 16;

struct Deflating {
    request: Request,
    bytes: Source,
    ticket: Ticket,
}

pub struct Archive<'a> {
    pub upload: &'a mut Upload,
    level: u32,
    /// Where the next record goes, as the archive's own offsets count.
    offset: u64,
    /// The directory of an archive that is being added to.
    old_directory: Option<Source>,
    directory: Vec<u8>,
    entries: u64,
    names: HashSet<String>,
    deflating: InFlight<Deflating>,
}

impl<'a> Archive<'a> {
    pub fn start(upload: &'a mut Upload, old: Option<&File>, level: u32) -> Result<Self> {
        let mut archive = Self {
            upload,
            level,
            offset: 0,
            old_directory: None,
            directory: Vec::new(),
            entries: 0,
            names: HashSet::new(),
            deflating: InFlight::new(job::cores()),
        };
        if let Some(old) = old {
            archive.keep(old)?;
        }
        Ok(archive)
    }

    /// Carries an archive's entries and directory over as they are.
    fn keep(&mut self, old: &File) -> Result<()> {
        let directory = Directory::find(old)?;
        let records = old.read(directory.start, directory.length);
        let mut entries = Entries::new(Reader::new(&records), directory.base, None);
        while let Some(entry) = entries.read()? {
            self.names.extend(entry.name);
            self.entries += 1;
        }
        directory.check_count(self.entries)?;
        self.offset = self.upload.take_all(&old.read(0, directory.start))? - directory.base;
        self.old_directory = Some(old.read(directory.start, directory.length));
        Ok(())
    }

    pub fn add(&mut self, message: Message, base_directory: &str) -> Result<()> {
        message.ensure_body()?;
        let name = match entry_name(&message, base_directory) {
            Ok(name) => name,
            Err(error) => return message.ticket.report(&error),
        };
        // Another archive's duplicates are carried over, but two files must not become one name.
        if !self.names.insert(name.clone()) {
            if let Some(url) =
                message.text("content-location").filter(|location| files::is_url(location))
            {
                let resolution = "Pack their folders instead, or give a base-directory.";
                return message.ticket.report(&Error::new(
                    ErrorKind::AlreadyExists,
                    format!("{url} would be a second entry called {name}"),
                    resolution,
                ));
            }
            job::count("duplicate-names", 1);
        }
        let modified =
            message.text("last-modified").and_then(|text| text.parse::<jiff::Timestamp>().ok());
        let request = Request {
            name,
            modified: modified.map_or_else(|| job::now_ms() / 1000, |time| time.as_second()),
            mode: message.permission().unwrap_or(0o644),
            may_be_huge: message.content_length().is_none_or(|length| length > SURELY_UNDER_4_GIB),
            level: self.level,
        };
        let is_large = self.level > 0 && message.content_length() >= Some(parts::LARGE_BYTES);
        if let Some(body) = message.body.as_ref().filter(|_| is_large) {
            self.put_all()?;
            let (layout, written) = parts::write_entry(&request, body, self.upload)?;
            self.list(request.entry(layout, request.may_be_huge), written, message.ticket);
            return Ok(());
        }
        if self.entries > 0 && message.content_length().is_some_and(|length| length < CHUNK as u64)
        {
            self.deflating.widen(SMALL_AT_ONCE);
        }
        let (body, bytes) = pipe();
        let task = tasks::spawn(&Packing::Entry(&request), message.body, vec![body])?;
        self.deflating.push(Deflating { request, bytes, ticket: message.ticket }, task);
        // The next message may not come until a body is taken, so wait for one only when idle.
        while let Some(oldest) = self.deflating.pop_unless_input_waits() {
            self.put(oldest)?;
        }
        Ok(())
    }

    fn put(&mut self, (entry, task): (Deflating, Task)) -> Result<()> {
        let written = self.upload.take_all(&entry.bytes)?;
        let (layout, is_zip64): (Layout, bool) = tasks::join(task)?;
        self.list(entry.request.entry(layout, is_zip64), written, entry.ticket);
        Ok(())
    }

    fn put_all(&mut self) -> Result<()> {
        while let Some(oldest) = self.deflating.pop() {
            self.put(oldest)?;
        }
        Ok(())
    }

    /// Adds the entry that the last `written` bytes hold to the directory.
    fn list(&mut self, mut entry: NewEntry, written: u64, ticket: Ticket) {
        entry.layout.offset = self.offset;
        entry.put_central_header(&mut self.directory);
        self.offset += written;
        self.entries += 1;
        Ticket::done(ticket);
    }

    pub fn finish(mut self) -> Result<()> {
        self.put_all()?;
        let old_length = self.old_directory.map_or(Ok(0), |old| self.upload.take_all(&old))?;
        self.upload.put(&self.directory)?;
        self.upload.put(&end_records(
            self.entries,
            self.offset,
            old_length + self.directory.len() as u64,
        ))
    }
}

fn entry_name(message: &Message, base_directory: &str) -> Result<String> {
    let name = files::relative_path(&files::join(
        base_directory.trim_start_matches('/'),
        &message.relative_name()?,
    ))?;
    if name.len() > usize::from(u16::MAX) {
        return Err(Error::invalid("an entry's name is longer than 65,535 bytes", "Shorten it."));
    }
    Ok(name)
}
