//! The open file of `roll`, and the names that it is closed under.

use howdah_sdk::destination::{FileAction, Outcome, Written};
use howdah_sdk::messages::{self, Header, Message, Receipt, Ticket};
use howdah_sdk::storage::{Appender, Condition, Place};
use howdah_sdk::{Error, ErrorKind, Result, Spool, files, io, job};

use super::Settings;
use super::record::{self, WriteAs};
use crate::retry::Retries;
use crate::text;

/// Bounds on one sync, so that a steady stream is still acknowledged and its spools are freed.
const BATCH_MESSAGES: usize = 1000;
const BATCH_BYTES: u64 = 4 << 20;
/// An open file outlives many a passing fault, and has no other chance to ride one out.
const RETRIES: Retries = Retries { left: 3, interval_ms: 1000 };

pub struct RollingFile<'a> {
    at: Place,
    settings: &'a Settings,
    appender: Appender,
    /// The length of an existing file that was adopted.
    adopted_length: Option<u64>,
    synced_length: u64,
    first_message_ms: Option<i64>,
    mode: Option<u16>,
    needs_line_end: bool,
    last_name_ms: i64,
    last_header: Header,
    unsynced: Vec<Ticket>,
    receipt: Option<Receipt>,
}

impl<'a> RollingFile<'a> {
    pub fn open(at: Place, settings: &'a Settings, adopt: bool) -> Result<Self> {
        let appender = Appender::open_staged(&at, adopt)?;
        let length = appender.length();
        let mut file = Self {
            adopted_length: (length > 0 && !appender.recovered()).then_some(length),
            synced_length: length,
            first_message_ms: None,
            mode: None,
            needs_line_end: appender.ends_mid_line(),
            last_name_ms: 0,
            last_header: Header::new(),
            unsynced: Vec::new(),
            receipt: appender.last_receipt(),
            at,
            settings,
            appender,
        };
        if file.appender.recovered() {
            job::count("files-recovered", 1);
        }
        file.set_mode(settings.destination.mode())?;
        if settings.rolls_over() && length > 0 {
            file.roll()?;
        }
        Ok(file)
    }

    pub fn is_adopted(&self) -> bool {
        self.adopted_length.is_some()
    }

    /// Whether a message that is delivered again is in a file already.
    pub fn has_written(&self, receipt: Option<&Receipt>) -> bool {
        self.receipt.as_ref().zip(receipt).is_some_and(|(last, this)| {
            last.sender == this.sender && this.sequence <= last.sequence
        })
    }

    /// How long the step may wait for a message before it has something else to do.
    pub fn patience_ms(&self) -> Option<u64> {
        if self.unsynced.is_empty() { self.time_left_ms() } else { Some(0) }
    }

    fn time_left_ms(&self) -> Option<u64> {
        let age = u64::try_from(job::now_ms() - self.first_message_ms?).unwrap_or(0);
        Some(self.settings.time_limit_ms()?.saturating_sub(age))
    }

    /// Starts another file if `bytes` more would not fit, since a message is never split.
    pub fn make_room(&mut self, bytes: u64) -> Result<()> {
        let length = self.appender.length();
        let overflows = self.settings.size_limit().is_some_and(|limit| length + bytes > limit);
        if length > 0 && overflows { self.roll() } else { self.roll_if_due() }
    }

    /// Queues a record. `settings` are the message's own.
    pub fn add(&mut self, record: &Spool, settings: &Settings) -> Result<()> {
        if record.length() == 0 {
            return Ok(());
        }
        let charset = settings.encoding.as_ref();
        let before = match self.appender.length() {
            0 => text::mark(charset).to_vec(),
            _ if self.needs_line_end && settings.write_as != WriteAs::Binary => {
                record::encode(b"\n", charset)?
            }
            _ => Vec::new(),
        };
        if !before.is_empty() {
            self.appender.add(&io::spool_of(&before)?, 0, before.len() as u64)?;
        }
        self.needs_line_end = false;
        self.appender.add(record, 0, record.length())?;
        self.first_message_ms.get_or_insert_with(job::now_ms);
        Ok(())
    }

    /// Keeps a message whose record was added until that is synced.
    pub fn hold(&mut self, message: Message) -> Result<()> {
        self.unsynced.push(message.ticket);
        self.receipt = message.receipt.or(self.receipt.take());
        self.last_header = message.header;
        let unsynced_bytes = self.appender.length() - self.synced_length;
        if self.unsynced.len() >= BATCH_MESSAGES || unsynced_bytes >= BATCH_BYTES {
            self.sync()?;
        }
        self.roll_if_due()
    }

    pub fn sync(&mut self) -> Result<()> {
        if !self.unsynced.is_empty() {
            { RETRIES }.run(|| self.appender.sync(None, self.receipt.as_ref()))?;
            self.synced_length = self.appender.length();
            self.unsynced.drain(..).for_each(Ticket::done);
        }
        Ok(())
    }

    pub fn roll_if_due(&mut self) -> Result<()> {
        let is_full =
            self.settings.size_limit().is_some_and(|limit| self.appender.length() >= limit);
        if is_full || self.time_left_ms() == Some(0) { self.roll() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.sync()?;
        if self.appender.length() > 0 { self.publish() } else { Appender::close(self.appender) }
    }

    pub fn set_mode(&mut self, mode: Option<u16>) -> Result<()> {
        if let Some(mode) = mode.filter(|mode| self.mode != Some(*mode)) {
            self.appender.set_mode(mode)?;
            self.mode = Some(mode);
        }
        Ok(())
    }

    fn roll(&mut self) -> Result<()> {
        self.sync()?;
        self.publish()?;
        self.appender = { RETRIES }.run(|| Appender::open_staged(&self.at, false))?;
        (self.synced_length, self.first_message_ms, self.mode) = (0, None, None);
        self.needs_line_end = false;
        self.set_mode(self.settings.destination.mode())
    }

    /// If the real name was taken in the meantime, the messages go to a rolled name: they are
    /// acknowledged, so they must land somewhere.
    fn publish(&mut self) -> Result<()> {
        let url = self.at.location.clone();
        let real_name = files::base_name(&url);
        let replaces =
            self.settings.file_action == FileAction::Overwrite && !self.settings.rolls_over();
        let condition = if replaces { Condition::Replace } else { Condition::IfAbsent };
        let mut name = if self.settings.rolls_over() {
            self.rolled_name(real_name)?
        } else {
            real_name.into()
        };
        while let Err(error) = self.appender.publish(&name, condition) {
            if error.kind != ErrorKind::AlreadyExists {
                return Err(error);
            }
            if name == real_name {
                job::log(
                    job::Level::Warning,
                    &format!("{url} exists, so the file gets another name"),
                );
            }
            name = self.rolled_name(real_name)?;
        }
        let outcome = match self.adopted_length {
            Some(_) => Outcome::Appended,
            None if replaces => Outcome::Overwritten,
            None => Outcome::Created,
        };
        let bytes = self.synced_length - self.adopted_length.unwrap_or(0);
        let url = [&url[..url.len() - real_name.len()], &name].concat();
        let original = std::mem::take(&mut self.last_header);
        messages::emit(&Written::new(url, (outcome, bytes), original), None)
    }

    /// `{name}_{hostname}_{datetime}.{extension}`, later than any name before it.
    fn rolled_name(&mut self, real_name: &str) -> Result<String> {
        self.last_name_ms = job::now_ms().max(self.last_name_ms + 1);
        let time = jiff::Timestamp::from_millisecond(self.last_name_ms).map_err(Error::bug)?;
        let dot = real_name.rfind('.').filter(|dot| *dot > 0).unwrap_or(real_name.len());
        let (stem, extension) = real_name.split_at(dot);
        Ok(format!("{stem}_{}_{}{extension}", job::host_name(), time.strftime("%Y%m%dT%H%M%S%3fZ")))
    }
}
