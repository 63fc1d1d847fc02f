//! Arguments that several commands take.

use clap::Args;
use howdah_runtime::{
    Error, JobBuilder, Location, OnError, PathGrant, Pipeline, Result, Step, Verb,
};
use serde_json::Value;

use crate::paths::Source;
use crate::session::Session;

/// The settings that every storage step takes.
#[derive(Args)]
pub(super) struct Access {
    /// The configured store to use, where a URL names no host or several stores hold it
    #[arg(long, value_name = "NAME")]
    pub store: Option<String>,
    /// Act as this user, as a Hadoop proxy user does
    #[arg(long, value_name = "USER")]
    impersonate: Option<String>,
}

impl Access {
    pub fn step(&self, uses: &str, mut settings: Value) -> Step {
        settings["store"] = self.store.clone().into();
        settings["impersonate"] = self.impersonate.clone().into();
        Step::new(uses, settings)
    }

    /// `rm --store partner a.csv` must not remove a local file.
    pub fn check_used<'a>(&self, typed: impl IntoIterator<Item = &'a String>) -> Result<()> {
        match &self.store {
            Some(store) if !typed.into_iter().any(|path| Location::is_url(path)) => {
                Err(Error::invalid(format!("a path with no scheme is local, and not in the store {store}"))
                    .fix("Write it as a URL. With --store the host can be left out, as in sftp:///drop/a.csv."))
            }
            _ => Ok(()),
        }
    }

    /// A step in which one path's failure leaves the others their turn.
    pub fn lenient_step(&self, uses: &str, settings: Value) -> Step {
        let mut step = self.step(uses, settings);
        step.on_error = OnError::Route;
        step
    }

    /// A job whose plugins get just the paths that were typed.
    pub fn command(
        &self,
        session: &Session,
        steps: impl IntoIterator<Item = Step>,
        grants: impl IntoIterator<Item = PathGrant>,
    ) -> JobBuilder {
        let grants =
            grants.into_iter().map(|grant| PathGrant { store: self.store.clone(), ..grant });
        grants.fold(session.job(Pipeline::of(steps)).confined(), JobBuilder::grant)
    }
}

#[derive(Args)]
pub(super) struct Dates {
    /// Only files from this date on: 20270131, ISO 8601, or an age such as 30d
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Only files from before this date
    #[arg(long, value_name = "DATE")]
    before: Option<String>,
    /// The time that the dates are about: write, access or create [default: write]
    #[arg(long, value_name = "TYPE")]
    date_type: Option<String>,
}

impl Dates {
    pub fn add_to(self, mut settings: Value) -> Value {
        settings["since"] = self.since.into();
        settings["before"] = self.before.into();
        settings["date-type"] = self.date_type.into();
        settings
    }
}

pub(super) struct Sources(Vec<Source>);

impl Sources {
    pub fn new(typed: &[String]) -> Result<Self> {
        if typed.is_empty() {
            return Err(Error::invalid("the list of sources is empty").fix("Name at least one."));
        }
        typed.iter().map(|typed| Source::new(typed)).collect::<Result<_>>().map(Self)
    }

    pub fn urls(&self) -> Vec<String> {
        self.0.iter().map(Source::url).collect()
    }

    pub fn grants(&self, verbs: &[Verb], is_tree: bool) -> Vec<PathGrant> {
        self.0.iter().map(|source| source.grant(verbs, is_tree)).collect()
    }
}

/// What a file operation works on.
#[derive(Args)]
pub(super) struct Targets {
    /// Files, folders or patterns
    #[arg(required = true, value_name = "URL")]
    urls: Vec<String>,
    /// Let a pattern match nothing
    #[arg(long)]
    pub allow_empty: bool,
    #[command(flatten)]
    access: Access,
}

impl Targets {
    pub fn job(
        &self,
        session: &Session,
        operation: &str,
        mut settings: Value,
        verbs: &[Verb],
    ) -> Result<JobBuilder> {
        self.urls.iter().try_for_each(|url| self.access.check_used([url]))?;
        let sources = Sources::new(&self.urls)?;
        settings["path"] = sources.urls().into();
        settings["allow-empty"] = self.allow_empty.into();
        let step = self.access.lenient_step(&format!("file-ops.{operation}"), settings);
        Ok(self.access.command(session, [step], sources.grants(verbs, true)))
    }
}
