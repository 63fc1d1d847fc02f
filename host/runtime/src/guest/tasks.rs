//! The `tasks` interface.

use std::task::{Context, Poll, ready};

use futures::FutureExt;
use tokio::sync::oneshot;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::messages::only_in_run;
use super::wit::tasks;
use super::{Answer, Guest, answer};
use crate::Source;
use crate::body::Body;
use crate::job::{Reply, Work, Workers, cancelled};

/// A spawned task, and its reply once that has come.
pub struct Task {
    receiver: oneshot::Receiver<Reply>,
    reply: Option<Reply>,
}

impl Task {
    pub(super) async fn ended(&mut self) {
        std::future::poll_fn(|context| self.poll_ended(context)).await;
    }

    fn poll_ended(&mut self, context: &mut Context) -> Poll<()> {
        if self.reply.is_none() {
            self.reply = Some(
                ready!(self.receiver.poll_unpin(context)).unwrap_or_else(|_| Err(cancelled())),
            );
        }
        Poll::Ready(())
    }
}

impl tasks::Host for Guest {
    async fn set_workers(&mut self, count: u32) -> Result<u32> {
        Ok(self.step.workers.set_wanted(count))
    }

    async fn wait_any(&mut self, tasks: Vec<Resource<Task>>) -> Result<u32> {
        wasmtime::ensure!(!tasks.is_empty(), "wait-any was given no task");
        let first_ended = |context: &mut Context| {
            for (position, task) in (0..).zip(&tasks) {
                if self.table.get_mut(task)?.poll_ended(context).is_ready() {
                    return Poll::Ready(Ok(position));
                }
            }
            Poll::Pending
        };
        std::future::poll_fn(first_ended).await
    }

    async fn spawn(
        &mut self,
        request: Vec<u8>,
        input: Option<Resource<Source>>,
        outputs: Vec<Resource<Body>>,
    ) -> Answer<Resource<Task>> {
        let input = input.map(|input| self.take(input)).transpose()?;
        let outputs = outputs.into_iter().map(|body| self.take(body)).collect::<Result<_>>()?;
        if self.inbox.is_none() {
            return answer(Err(only_in_run()));
        }
        let receiver = Workers::spawn(&self.step, Work { request, input, outputs }).await;
        self.give_if_ok(receiver.map(|receiver| Task { receiver, reply: None }))
    }
}

impl tasks::HostTask for Guest {
    async fn join(&mut self, task: Resource<Task>) -> Answer<Vec<u8>> {
        let mut task = self.take(task)?;
        task.ended().await;
        answer(task.reply.unwrap_or_else(|| Err(cancelled())).map(|(bytes, _)| bytes))
    }

    async fn drop(&mut self, task: Resource<Task>) -> Result<()> {
        let Task { mut receiver, reply } = self.take(task)?;
        receiver.close();
        if let Some(Err(error)) = reply.or_else(|| receiver.try_recv().ok()) {
            self.step.fail(error);
        }
        Ok(())
    }
}
