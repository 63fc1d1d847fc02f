//! The `messages` interface.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use howdah_storage::{Error, ErrorKind};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::tasks::Task;
use super::wit::{messages, types};
use super::{Answer, Guest, answer};
use crate::Source;
use crate::job::{Message, ReplyTo};

/// A received message, less its body.
pub struct Ticket(Message);

pub(super) fn only_in_run() -> Error {
    Error::new(ErrorKind::PluginFailed, "only `run` has messages and can spawn tasks")
}

impl messages::Host for Guest {
    async fn next(&mut self) -> Answer<Option<messages::Message>> {
        let Some(inbox) = &mut self.inbox else { return answer(Err(only_in_run())) };
        let (mut message, values) = match inbox.next().await {
            Ok(Some(next)) => next,
            end => return answer(end.map(|_| None)),
        };
        let settings = types::Settings { values, computed: inbox.settings.computed.clone() };
        Ok(Ok(Some(messages::Message {
            header: message.header.clone(),
            body: message.body.take().map(|body| self.give(body)).transpose()?,
            settings,
            receipt: message.receipt.take().map(Into::into),
            ticket: self.give(Ticket(message))?,
        })))
    }

    async fn wait(
        &mut self,
        timeout_ms: Option<u64>,
        unless: Option<Resource<Task>>,
    ) -> Result<bool> {
        let task = unless.map(|task| self.table.get_mut(&task)).transpose()?;
        let Some(inbox) = &mut self.inbox else { return Ok(true) };
        let task_ends = async {
            match task {
                Some(task) => task.ended().await,
                None => std::future::pending().await,
            }
        };
        let interruption = async {
            match timeout_ms {
                // A timer would round up to the next millisecond.
                Some(0) => {}
                Some(ms) => drop(tokio::time::timeout(Duration::from_millis(ms), task_ends).await),
                None => task_ends.await,
            }
        };
        Ok(inbox.wait(interruption).await)
    }

    async fn step_settings(&mut self) -> Answer<types::Settings> {
        let Some(inbox) = &mut self.inbox else { return answer(Err(only_in_run())) };
        let values = inbox.step_settings().await;
        answer(
            values.map(|values| types::Settings {
                values,
                computed: inbox.settings.computed.clone(),
            }),
        )
    }

    async fn emit(&mut self, header: String, body: Option<Resource<Source>>) -> Answer<()> {
        let body = body.map(|body| self.take(body)).transpose()?;
        let Some(outbox) = &mut self.outbox else { return answer(Err(only_in_run())) };
        answer(outbox.emit(header, body).await)
    }

    async fn report(&mut self, error: types::Error) -> Answer<()> {
        answer(self.step.report(error.into(), None))
    }

    async fn discard(&mut self, error: types::Error) -> Result<()> {
        self.step.chain.job.summary.lock().discarded += 1;
        super::wit::job::Host::log(self, super::wit::job::Level::Warning, error.message).await
    }
}

impl messages::HostTicket for Guest {
    async fn report(&mut self, ticket: Resource<Ticket>, error: types::Error) -> Answer<()> {
        let Ticket(message) = self.table.get_mut(&ticket)?;
        if let Some(reply) = message.reply.take() {
            return answer(reply.fail(self.step.chain.job.redact_error(error.into())).await);
        }
        if message.has_failed.load(Relaxed) {
            self.step.settle_failed_input(&error.into());
            return answer(self.step.chain.ensure_running());
        }
        answer(self.step.report(error.into(), Some(&message.header)))
    }

    async fn done(&mut self, ticket: Resource<Ticket>) -> Result<()> {
        self.take(ticket)?.0.reply.into_iter().for_each(ReplyTo::succeed);
        Ok(())
    }

    async fn drop(&mut self, ticket: Resource<Ticket>) -> Result<()> {
        self.take(ticket).map(drop)
    }
}
