//! Writing one body to one file.

use howdah_sdk::charset::Charset;
use howdah_sdk::destination::{FileAction, Outcome};
use howdah_sdk::files::{self, Access};
use howdah_sdk::io::{self, CHUNK, Sink};
use howdah_sdk::storage::{Appender, Condition, NewMode, Place, Upload};
use howdah_sdk::{Error, ErrorKind, Result, Source, Spool};
use serde::{Deserialize, Serialize};

use crate::retry::Retries;
use crate::text;

#[derive(Deserialize, Serialize)]
pub struct Request {
    pub url: String,
    pub access: Access,
    pub action: FileAction,
    pub mode: Option<u16>,
    pub source_mode: Option<u16>,
    /// 0 flushes after every chunk.
    pub flush_bytes: Option<u64>,
    pub retries: Retries,
    pub writes_empty: bool,
    pub replaces_own: bool,
    pub charset: Option<Charset>,
}

impl Request {
    pub fn write(&self, body: &Source) -> Result<(Outcome, u64)> {
        if !self.writes_empty && body.at_end()? {
            return Ok((Outcome::Skipped, 0));
        }
        let (at, mut retries) = (self.access.place(&self.url), self.retries);
        let appends = self.action == FileAction::Append;
        if retries.left == 0 && !appends {
            return self.upload(&at, body, self.charset.as_ref());
        }

        let mut spool = Spool::new();
        let start = if appends { text::start_of(&at, self.charset.as_ref()) } else { Vec::new() };
        text::copy(
            body,
            self.charset.as_ref().map(|charset| charset.continuing(&start)).as_ref(),
            &mut spool,
        )?;
        if !(appends && retries.run(|| files::exists(&at))?) {
            let uploaded = retries.run(|| self.upload(&at, &spool.read_all(), None))?;
            // Unless another writer made the file in the meantime.
            if !appends || uploaded.0 == Outcome::Created {
                return Ok(uploaded);
            }
        }
        self.append(&at, &spool, retries)
    }

    fn upload(
        &self,
        at: &Place,
        body: &Source,
        charset: Option<&Charset>,
    ) -> Result<(Outcome, u64)> {
        let replace = if self.replaces_own { Condition::Replace } else { Condition::ReplaceOthers };
        self.action.upload(at, replace, NewMode::choose(self.mode, self.source_mode), |upload| {
            upload.put(text::mark(self.charset.as_ref()))?;
            match self.flush_bytes {
                None => text::copy(body, charset, upload),
                Some(every) => {
                    text::copy(body, charset, &mut Flushing { upload, every, unflushed: 0 })
                }
            }
        })
    }

    fn append(&self, at: &Place, spool: &Spool, mut retries: Retries) -> Result<(Outcome, u64)> {
        let appender = retries.run(|| Appender::open(at))?;
        if let Some(mode) = self.mode {
            retries.run(|| appender.set_mode(mode))?;
        }
        let (start, length) = (appender.length(), spool.length());
        if start == 0 {
            let mark = io::spool_of(text::mark(self.charset.as_ref()))?;
            appender.add(&mark, 0, mark.length())?;
        }
        appender.add(spool, 0, length)?;
        let total = appender.length() - start;
        let flush_bytes =
            self.flush_bytes.map(|every| if every == 0 { CHUNK as u64 } else { every });
        if let Err(error) = retries.run(|| appender.sync(flush_bytes, None)) {
            let landed = appender.landed().map(|length| length.saturating_sub(start));
            if landed.as_ref().ok() != Some(&total) {
                return Err(with_amount_landed(error, landed.ok(), start, total));
            }
        }
        Appender::close(appender)
            .map_err(|error| with_amount_landed(error, Some(total), start, total))?;
        Ok((Outcome::Appended, total))
    }
}

fn with_amount_landed(mut error: Error, landed: Option<u64>, start: u64, total: u64) -> Error {
    let amount = landed.map_or("an unknown number".into(), |landed| landed.to_string());
    error.message += &format!("; {amount} of the {total} bytes landed after the file's {start}");
    if landed != Some(0) && error.kind == ErrorKind::Unavailable {
        error.resolution =
            "Send only what is missing. With `retries` set, the step does that itself.".into();
    }
    error
}

/// An upload that is flushed at an interval.
struct Flushing<'a> {
    upload: &'a mut Upload,
    every: u64,
    unflushed: u64,
}

impl Sink for Flushing<'_> {
    fn put(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let room = if self.every == 0 { u64::MAX } else { self.every - self.unflushed };
            let (now, later) = bytes.split_at(room.min(bytes.len() as u64) as usize);
            self.upload.put(now)?;
            self.unflushed += now.len() as u64;
            if self.unflushed >= self.every {
                self.upload.flush()?;
                self.unflushed = 0;
            }
            bytes = later;
        }
        Ok(())
    }
}
