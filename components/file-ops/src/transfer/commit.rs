//! Committing: adding the tallies up and, if all went well, finishing the target.

use howdah_sdk::files::{self, Access};
use howdah_sdk::io::Sink;
use howdah_sdk::storage::{self, Condition, NewMode, Upload, UploadOptions};
use howdah_sdk::{Error, ErrorKind, OrMissing, Result, Source, Spool, job, messages};
use serde::{Deserialize, Serialize};

use super::file::preserve;
use super::lines::for_each_line;
use super::manifest::{Counts, Ending, Event, Fate, Finishing, Piece, Rules, Tally};
use crate::chores::{AT_ONCE, Chore, Chores};

/// What is told of each file.
#[derive(Default)]
pub struct Report {
    pub emits_events: bool,
    /// Gets a log with Hadoop's lines.
    pub log_folder: Option<(Access, String)>,
    pub is_verbose: bool,
}

impl Report {
    pub fn wants_events(&self) -> bool {
        self.emits_events || self.log_folder.is_some()
    }
}

pub struct Commit {
    report: Report,
    log: Spool,
    counts: Counts,
    is_spoilt: bool,
    batches: u64,
    end: Option<(Ending, Spool)>,
}

impl Commit {
    pub fn new(report: Report) -> Self {
        Self {
            report,
            log: Spool::new(),
            counts: Counts::default(),
            is_spoilt: false,
            batches: 0,
            end: None,
        }
    }

    /// Pieces may come in any order.
    pub fn take(&mut self, piece: Piece, body: Option<Source>) -> Result<()> {
        match piece {
            Piece::Batch { .. } => Err(Error::invalid(
                "a batch reached the commit without being copied",
                "Put distcp-batch before distcp-commit.",
            )),
            Piece::Tally(tally) => {
                self.batches += 1;
                self.add(tally)
            }
            Piece::End(mut ending) => {
                let mut finishing = Spool::new();
                body.iter().try_for_each(|body| finishing.take_all(body).map(drop))?;
                self.add(std::mem::take(&mut ending.tally))?;
                self.end = Some((ending, finishing));
                Ok(())
            }
        }
    }

    pub fn finish(mut self) -> Result<Counts> {
        let incomplete = |what| {
            Error::invalid(
                format!("the commit has {what}, so nothing is deleted or published"),
                "Run the copy again.",
            )
        };
        let (ending, finishing) =
            self.end.take().ok_or_else(|| incomplete("no end of a plan".into()))?;
        if self.batches != ending.batches {
            return Err(incomplete(format!(
                "the results of {} batches out of {}",
                self.batches, ending.batches
            )));
        }
        let rules = &ending.rules;
        let finished =
            if self.is_spoilt { Ok(()) } else { self.finish_target(&ending, &finishing) };
        if let Some((access, folder)) =
            self.report.log_folder.as_ref().filter(|_| !rules.is_dry_run)
        {
            let time = jiff::Timestamp::from_millisecond(job::now_ms()).map_err(Error::bug)?;
            let url =
                files::join(folder, &format!("distcp-{}.log", time.strftime("%Y%m%dT%H%M%S%3fZ")));
            let mut upload = Upload::open(
                &access.place(&url),
                UploadOptions::new(Condition::IfAbsent, NewMode::Usual),
            )?;
            upload.take_all(&self.log.read_all())?;
            Upload::commit(upload)?;
        }
        finished.map(|()| self.counts)
    }

    fn finish_target(&mut self, ending: &Ending, finishing: &Spool) -> Result<()> {
        let (rules, mut doomed) = (&ending.rules, None);
        for_each_line(&finishing.read_all(), |line| {
            if let Finishing::Delete(_, files) = line {
                *doomed.get_or_insert(0) += files;
            }
            Ok(())
        })?;
        if doomed.is_some() && ending.is_incomplete {
            job::log(
                job::Level::Warning,
                "nothing is deleted, because part of the source could not be listed",
            );
        } else if let Some((files, most)) =
            doomed.zip(ending.max_delete).filter(|(files, most)| files > most)
        {
            let message = format!(
                "{files} files would be deleted, which is more than the max-delete of {most}, so none is"
            );
            return Err(Error::new(
                ErrorKind::Limit,
                message,
                "Check the source with a dry run, or raise max-delete.",
            ));
        }
        let feed = |chores: &mut Chores<Finish>| {
            for_each_line(&finishing.read_all(), |line| match &line {
                Finishing::Delete(..) if ending.is_incomplete => Ok(()),
                Finishing::Delete(url, _) => chores.add(url.clone(), line),
                Finishing::Folder(item) => chores.add(item.target.clone(), line),
            })
        };
        Finish { rules: rules.clone(), workers: ending.maps.unwrap_or(AT_ONCE) }.spread(
            feed,
            |_, line, finished| match (finished?, line) {
                ((), Finishing::Delete(url, files)) => self.note_deleted(url, files),
                ((), Finishing::Folder(_)) => Ok(()),
            },
        )?;
        ending
            .staged_folder
            .iter()
            .try_for_each(|url| storage::publish_folder(&rules.access.place(url)))
    }

    fn note_deleted(&mut self, url: String, files: u64) -> Result<()> {
        self.counts.deleted += files;
        self.tell(&Event {
            result: Fate::Deleted,
            source: None,
            target: url,
            bytes: 0,
            message: None,
        })
    }

    fn add(&mut self, tally: Tally) -> Result<()> {
        let (all, Counts { copied, skipped, deleted, failed, bytes }) =
            (&mut self.counts, tally.counts);
        *all = Counts {
            copied: all.copied + copied,
            skipped: all.skipped + skipped,
            deleted: all.deleted + deleted,
            failed: all.failed + failed,
            bytes: all.bytes + bytes,
        };
        self.is_spoilt |= tally.is_spoilt;
        tally.events.iter().try_for_each(|event| self.tell(event))
    }

    fn tell(&mut self, event: &Event) -> Result<()> {
        if self.report.log_folder.is_some() {
            self.log.put(log_lines(event, self.report.is_verbose).as_bytes())?;
        }
        if self.report.emits_events { messages::emit(event, None) } else { Ok(()) }
    }
}

/// Doing one line of what is left.
#[derive(Deserialize, Serialize)]
pub struct Finish {
    rules: Rules,
    workers: u32,
}

impl Chore for Finish {
    type Item = Finishing;
    type Outcome = ();

    fn run(&self, _: &str, line: &Finishing) -> Result<()> {
        let rules = &self.rules;
        let delete = |url, is_recursive, to_trash| {
            storage::delete(&rules.access.place(url), is_recursive, to_trash).or_missing().map(drop)
        };
        match line {
            _ if rules.is_dry_run => Ok(()),
            Finishing::Delete(url, _) => delete(url, true, !rules.skips_trash),
            Finishing::Folder(item) => {
                preserve(rules, item, false)?;
                // Not recursive: whatever was not moved stays, and says so.
                if rules.is_move { delete(&item.source, false, false) } else { Ok(()) }
            }
        }
    }

    fn has_changed((): &()) -> bool {
        true
    }

    fn workers(&self) -> u32 {
        self.workers
    }
}

fn log_lines(event: &Event, is_verbose: bool) -> String {
    // A name must not pass for another line, nor steer the terminal that shows the log.
    let plain = |text: &str| -> String {
        let spell = |c: char| match c {
            '\'' | '"' | '\\' => c.to_string(),
            // After a letter, a combining mark is left as it is.
            _ => format!("a{c}").escape_debug().skip(1).collect(),
        };
        text.chars().map(spell).collect()
    };
    let (source, target, bytes) =
        (plain(event.source.as_deref().unwrap_or_default()), plain(&event.target), event.bytes);
    let details = |label| {
        if is_verbose {
            format!("{label}: source={source}, size={bytes} --> target={target}, size={bytes}\n")
        } else {
            String::new()
        }
    };
    match event.result {
        Fate::Copied => details("FILE_COPIED"),
        Fate::Skipped => format!("SKIP: {source}\n{}", details("FILE_SKIPPED")),
        Fate::Deleted => format!("DELETE: {target}\n"),
        Fate::Failed => {
            format!("FAIL: {source} - {}\n", plain(event.message.as_deref().unwrap_or_default()))
        }
    }
}
