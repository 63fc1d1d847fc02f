//! The way of an async write from the queue, through the step, to its callback.

use std::sync::Arc;

use futures::FutureExt;
use howdah_storage::Result;
use tokio::sync::{mpsc, oneshot};

use super::queue::{Queue, Submitted};
use super::{Callbacks, WriteReply};
use crate::Source;
use crate::job::{Lease, Message, Receipt, ReplyTo};

/// An async write on its way through the step.
pub(super) struct Awaited {
    submitted: Submitted,
    outcome: oneshot::Receiver<Result<()>>,
    queue: Queue,
    _held: Option<Lease>,
}

pub(super) fn id_of(receipt: &Receipt) -> String {
    format!("{}-{}", receipt.sender, receipt.sequence)
}

/// The message for a submitted write, whose outcome goes to `awaiting`. `None` if it has failed
/// before.
pub(super) fn await_outcome(
    awaiting: &mpsc::UnboundedSender<Awaited>,
    queue: &Queue,
    mut submitted: Submitted,
    body: Source,
    _held: Option<Lease>,
) -> Option<Message> {
    let (sender, outcome) = oneshot::channel();
    let (overrides, receipt) = (submitted.overrides.clone(), submitted.receipt.clone());
    let failure = submitted.failure.take();
    // If a callback has panicked, the write stays in the queue and is called back by the next open.
    let _ = awaiting.send(Awaited { submitted, outcome, queue: queue.clone(), _held });
    if let Some(failure) = failure {
        drop(sender.send(Err(failure)));
        return None;
    }
    let (queue, sequence) = (queue.clone(), receipt.sequence);
    let reply = ReplyTo {
        sender,
        keep_failure: Some(Box::new(move |error| queue.fail(sequence, error).boxed())),
    };
    let message = Message::new("{}".into(), Some(body));
    Some(Message { overrides, receipt: Some(receipt), reply: Some(reply), ..message })
}

pub(super) async fn call_back(
    mut awaited: mpsc::UnboundedReceiver<Awaited>,
    callbacks: Arc<Callbacks>,
) {
    while let Some(Awaited { submitted, outcome, queue, _held }) = awaited.recv().await {
        // With no outcome the step has stopped, and the write stays queued for the next open.
        let Ok(outcome) = outcome.await else { continue };
        let id = id_of(&submitted.receipt);
        match (submitted.callback.as_ref().and_then(|name| callbacks.get(name)), outcome) {
            (Some(callback), outcome) => {
                if let Err(error) = callback(WriteReply::ended(outcome, Some(id.clone()))).await {
                    tracing::warn!(
                        "the callback for the async write {id} waits for the next open: {error}"
                    );
                    continue;
                }
            }
            (None, Err(error)) => tracing::warn!("the async write {id} failed: {error}"),
            (None, Ok(())) => {}
        }
        queue.finish(submitted.receipt.sequence);
    }
}
