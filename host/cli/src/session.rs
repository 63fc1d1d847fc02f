//! What every command shares: the host, the tenant, the output style and Ctrl-C.

use howdah_runtime::{
    CancellationToken, Config, Error, Host, JobBuilder, Output, PathGrant, Pipeline, Step, Summary,
};
use tokio::signal::unix::{SignalKind, signal};

use crate::Options;
use crate::failure::Failure;
use crate::print::{Format, Printer, complain, json_lines};

pub struct Session {
    pub host: Host,
    pub tenant: Option<String>,
    pub is_json: bool,
    cancel: CancellationToken,
}

impl Session {
    pub fn start(options: Options) -> Result<Self, Error> {
        let config = options.config.as_deref().map(Config::load).transpose()?;
        let cancel = CancellationToken::new();
        cancel_on_signal(cancel.clone())
            .map_err(|error| Error::io(&error, "cannot watch for signals"))?;
        Ok(Self {
            host: Host::new(config.unwrap_or_default())?,
            tenant: options.tenant,
            is_json: options.json,
            cancel,
        })
    }

    pub fn job(&self, pipeline: Pipeline) -> JobBuilder {
        self.host.job(pipeline).tenant(self.tenant.as_deref()).cancel_on(&self.cancel)
    }

    /// A job whose plugins get just the paths that were typed.
    pub fn command(
        &self,
        steps: impl IntoIterator<Item = Step>,
        grants: impl IntoIterator<Item = PathGrant>,
    ) -> JobBuilder {
        grants.into_iter().fold(self.job(Pipeline::of(steps)).confined(), JobBuilder::grant)
    }

    /// Runs a command's job, showing its output by `format` or as JSON.
    pub async fn show(&self, job: JobBuilder, format: Format) -> Result<(), Failure> {
        let printer = Printer::new(if self.is_json { json_lines() } else { format }, true);
        self.run(job, printer).await.map_err(Failure::without_step)
    }

    pub async fn run(&self, job: JobBuilder, mut printer: Printer) -> Result<(), Failure> {
        match job.prepare().await?.run(&mut printer).await {
            Ok(summary) => {
                self.summarise(&summary);
                Ok(())
            }
            Err(document) if printer.is_unread => Err(Failure::of_job(document).silenced()),
            Err(document) => {
                // What came before the failure is still shown, unless the user wants out now.
                self.cancel.run_until_cancelled(printer.end()).await;
                Err(Failure::of_job(document))
            }
        }
    }

    /// Prints lines that no job made.
    pub async fn print(&self, lines: impl IntoIterator<Item = String>) -> Result<(), Failure> {
        let mut printer = Printer::new(json_lines(), false);
        let printing = async {
            for line in lines {
                printer.line(line).await?;
            }
            printer.end().await
        };
        printing.await.map_err(|error| Failure::of_job(error.into()))
    }

    fn summarise(&self, summary: &Summary) {
        let errors = [
            ("errors routed".to_owned(), summary.routed),
            ("errors discarded".to_owned(), summary.discarded),
        ];
        let counts = summary
            .counts
            .iter()
            .map(|(name, count)| (crate::print::printable(name).replace('-', " "), *count));
        let figures: Vec<_> = errors
            .into_iter()
            .chain(counts)
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| format!("{name}: {count}"))
            .collect();
        match self.is_json {
            _ if figures.is_empty() => {}
            true => complain(&serde_json::to_string(summary).unwrap_or_default()),
            false => complain(&format!("howdah: {}", figures.join(", "))),
        }
    }
}

/// The first signal cancels the job, which cleans up. The second ends the process.
fn cancel_on_signal(cancel: CancellationToken) -> std::io::Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if cancel.is_cancelled() {
                std::process::exit(1);
            }
            cancel.cancel();
        }
    });
    Ok(())
}
