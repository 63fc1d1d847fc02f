//! Copying the files of one batch. Running a batch again is harmless.

use std::cell::Cell;

use howdah_sdk::destination::file_exists;
use howdah_sdk::io::Sink;
use howdah_sdk::storage::{
    self, Attributes, Capabilities, Condition, File, NewMode, Place, Upload, UploadOptions,
};
use howdah_sdk::tasks::Work;
use howdah_sdk::{Error, ErrorKind, OrMissing, Result, Source, job, same_bytes};

use super::lines::for_each_line;
use super::manifest::{Event, Existing, Fate, Item, OnExisting, Preserve, Rules, Tally};

/// Hadoop's: three more tries, the first after half a second.
const RETRY_PAUSES_MS: [u64; 3] = [500, 1000, 2000];
/// The most time that a map which has been idle may make up for.
const BURST_MS: f64 = 50.0;

thread_local! {
    /// When this map's bandwidth will have covered what it has sent.
    static PAID_UNTIL_MS: Cell<f64> = const { Cell::new(0.0) };
}

pub fn copy_batch(work: Work) -> Result<Tally> {
    let (rules, mut tally): (Rules, _) = (work.request()?, Tally::default());
    for_each_line(&work.input.ok_or_else(|| Error::bug("a batch has no files"))?, |item: Item| {
        let copy = FileCopy::new(&rules, &item);
        let outcome = copy.run_and_count();
        match outcome {
            Ok((result, bytes)) => tally.note(
                &rules,
                Event {
                    result,
                    source: Some(item.source),
                    target: item.target,
                    bytes,
                    message: None,
                },
            ),
            Err(error) => tally.note_failure(
                &rules,
                &item.source,
                &item.target,
                &error,
                copy.has_source_failed.get(),
            )?,
        }
        Ok(())
    })?;
    Ok(tally)
}

/// One file, outside any plan.
pub fn copy_file(rules: &Rules, item: &Item) -> Result<()> {
    FileCopy::new(rules, item).run_and_count().map(drop)
}

fn retrying<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    RETRY_PAUSES_MS.iter().fold(attempt(), |outcome, pause| match outcome {
        Err(error) if error.kind == ErrorKind::Unavailable => {
            job::count("retries", 1);
            job::sleep(*pause);
            attempt()
        }
        settled => settled,
    })
}

struct FileCopy<'a> {
    rules: &'a Rules,
    item: &'a Item,
    source: Place,
    target: Place,
    has_source_failed: Cell<bool>,
}

impl<'a> FileCopy<'a> {
    fn new(rules: &'a Rules, item: &'a Item) -> Self {
        let (source, target) = (rules.access.place(&item.source), rules.access.place(&item.target));
        Self { rules, item, source, target, has_source_failed: Cell::new(false) }
    }

    fn run_and_count(&self) -> Result<(Fate, u64)> {
        let outcome = self.run();
        let is_counted = matches!(outcome, Ok((Fate::Copied, _)));
        job::advance(1, if is_counted { 0 } else { self.item.facts.length });
        outcome
    }

    fn run(&self) -> Result<(Fate, u64)> {
        let is_wanted = self
            .item
            .existing
            .map_or(Ok(true), |existing| retrying(|| self.must_replace(existing)))?;
        let (fate, bytes) = match is_wanted {
            true if self.rules.is_dry_run => (Fate::Copied, self.item.facts.length),
            true => match retrying(|| self.copy()) {
                Err(error)
                    if error.kind == ErrorKind::AlreadyExists
                        && self.rules.on_existing == OnExisting::Skip =>
                {
                    (Fate::Skipped, self.item.facts.length)
                }
                copied => (Fate::Copied, copied?),
            },
            false => (Fate::Skipped, self.item.facts.length),
        };
        let is_unchecked = fate == Fate::Skipped && self.rules.on_existing == OnExisting::Skip;
        if is_unchecked || self.rules.is_dry_run {
            howdah_sdk::job::keep_sources();
        }
        if self.rules.is_move && !self.rules.is_dry_run {
            retrying(|| self.verify())?;
            retrying(|| storage::delete(&self.source, false, false).or_missing())?;
        }
        if !self.rules.is_dry_run {
            retrying(|| preserve(self.rules, self.item, fate == Fate::Copied))?;
        }
        Ok((fate, bytes))
    }

    fn of_source<T>(&self, outcome: Result<T>) -> Result<T> {
        self.has_source_failed.set(outcome.is_err());
        outcome
    }

    fn must_replace(&self, existing: Existing) -> Result<bool> {
        let facts = &self.item.facts;
        let has_other_blocks =
            facts.block_size.zip(existing.block_size).is_some_and(|(ours, theirs)| ours != theirs);
        match self.rules.on_existing {
            OnExisting::Fail => Err(Error {
                resolution: "Choose another name, or set overwrite.".into(),
                ..file_exists(&self.item.target)
            }),
            OnExisting::Skip => Ok(false),
            OnExisting::Overwrite => Ok(true),
            _ if existing.length != Some(facts.length) || has_other_blocks => Ok(true),
            _ if facts.length == 0 => Ok(false),
            OnExisting::UpdateByTime => Ok(facts
                .modified
                .zip(existing.modified)
                .is_none_or(|(source, target)| source > target)),
            OnExisting::Update => self.has_same_content().map(|is_same| !is_same),
        }
    }

    /// Equal checksums from the servers settle it. Unequal ones may only mean other block sizes.
    fn has_same_content(&self) -> Result<bool> {
        if let Ok(Some(ours)) = storage::get_checksum(&self.source)
            && let Ok(Some(theirs)) = storage::get_checksum(&self.target)
            && (ours.algorithm, ours.bytes) == (theirs.algorithm, theirs.bytes)
        {
            return Ok(true);
        }
        let source = self.of_source(File::open(&self.source))?;
        match File::open(&self.target) {
            Ok(target) => same_bytes(&source.read(0, u64::MAX), &target.read(0, u64::MAX)),
            // What cannot be compared is copied.
            Err(error)
                if matches!(
                    error.kind,
                    ErrorKind::Denied | ErrorKind::Forbidden | ErrorKind::NotFound
                ) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn options(&self) -> UploadOptions {
        let (rules, facts) = (self.rules, &self.item.facts);
        let replaces = !matches!(rules.on_existing, OnExisting::Fail | OnExisting::Skip);
        UploadOptions {
            condition: if replaces { Condition::ReplaceOthers } else { Condition::IfAbsent },
            mode: NewMode::choose(
                rules.mode.or(facts.mode.filter(|_| rules.preserves(Preserve::Permission))),
                facts.mode,
            ),
            durable: rules.is_move,
            block_size: facts.block_size.or(rules.block_size),
            replication: facts.replication.or(rules.replication),
        }
    }

    fn copy(&self) -> Result<u64> {
        if self.rules.bytes_per_second.is_none()
            && let Some(length) = storage::copy(&self.source, &self.target, self.options())?
        {
            return Ok(length);
        }
        let file = self.of_source(File::open(&self.source))?;
        let (bytes, mut upload) =
            (file.read(0, u64::MAX), Upload::open(&self.target, self.options())?);
        let sent = match self.rules.bytes_per_second {
            Some(rate) => send_slowly(&bytes, &upload, rate),
            None => upload.take_all(&bytes).map(drop),
        };
        // A source keeps its failure, which tells whose a failed splice was.
        self.of_source(bytes.at_end().and_then(|_| file.check_unchanged()))?;
        sent.and_then(|()| Upload::commit(upload))
    }

    /// Also fails if the two names are one file, by way of some alias: the copy then replaced it.
    fn verify(&self) -> Result<()> {
        let (source, facts) = (File::open(&self.source)?, &self.item.facts);
        let now = source.get_status();
        let is_same = match File::open(&self.target) {
            // With no right to read the copy, its commit has to do.
            Err(error) if error.kind == ErrorKind::Denied => true,
            target => same_bytes(&source.read(0, u64::MAX), &target?.read(0, u64::MAX))?,
        };
        if is_same && (now.length, now.modified) == (facts.length, facts.modified) {
            return source.check_unchanged();
        }
        let message = format!(
            "{} changed while it was moved, or is the same file as {}, so it stays",
            self.item.source, self.item.target
        );
        Err(Error::new(
            ErrorKind::Busy,
            message,
            "Compare the two, and move it again with overwrite.",
        ))
    }
}

fn send_slowly(bytes: &Source, upload: &Upload, bytes_per_second: f64) -> Result<()> {
    let step = (bytes_per_second * BURST_MS / 1000.0).clamp(1024.0, 1e6) as u64;
    loop {
        let started = job::now_ms() as f64;
        let moved = upload.splice(bytes, step)?;
        let paid_until =
            PAID_UNTIL_MS.get().max(started - BURST_MS) + moved as f64 * 1000.0 / bytes_per_second;
        PAID_UNTIL_MS.set(paid_until);
        job::sleep((paid_until - job::now_ms() as f64) as u64);
        if moved < step {
            return Ok(());
        }
    }
}

/// Gives a target what is to be preserved of its source. One that `is_new` has its mode and its
/// replication already.
pub fn preserve(rules: &Rules, item: &Item, is_new: bool) -> Result<()> {
    let (facts, target) = (&item.facts, rules.access.place(&item.target));
    let (acl, xattrs) = (rules.preserves(Preserve::Acl), rules.preserves(Preserve::Xattr));
    if acl || xattrs {
        storage::copy_extended(&rules.access.place(&item.source), &target, acl, xattrs)?;
    }
    let attributes = Attributes {
        mode: facts.mode.filter(|_| !is_new && rules.preserves(Preserve::Permission)),
        owner: facts.owner.clone(),
        group: facts.group.clone(),
        modified: facts.modified.filter(|_| rules.preserves(Preserve::Times)),
        accessed: facts.accessed,
        replication: facts.replication.filter(|_| !is_new),
    };
    if rules.preserve.is_empty() {
        return Ok(());
    }
    match storage::set_attributes(&target, &attributes) {
        // A move keeps what it can, and has no right to more than `create` at its target.
        Err(error) if rules.is_move && error.kind == ErrorKind::Denied => Ok(()),
        set => set,
    }
}

/// What a store must be able to do for each thing to be preserved.
pub fn needed_for(what: Preserve) -> Capabilities {
    match what {
        Preserve::User | Preserve::Group => Capabilities::OWNERS,
        Preserve::Permission => Capabilities::MODES,
        Preserve::Times => Capabilities::TIMES,
        Preserve::Acl | Preserve::Xattr => Capabilities::EXTENDED,
        _ => Capabilities::empty(),
    }
}
