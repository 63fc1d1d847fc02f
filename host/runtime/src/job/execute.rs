//! Running a plan's chains, for real or as a preview.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use howdah_storage::{Error, ErrorKind, Result};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::output::Discard;
use super::{
    Chain, ErrorDocument, Inbox, JobContext, Message, Outbox, Output, Receiver, Sender, cancelled,
    channel, fairly, mailbox,
};
use crate::OperationKind;
use crate::pipeline::{Plan, PlannedChain, PlannedStep};

/// How long a failed job waits for its output to take what was sent before.
const LAST_OUTPUT_TIME: Duration = Duration::from_secs(2);

type Input = BoxStream<'static, Result<Message>>;

fn only(header: String) -> Input {
    futures::stream::iter([Ok(Message::new(header, None))]).boxed()
}

pub(super) async fn execute(
    job: &JobContext,
    plan: Plan,
    input: Input,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    // What follows may remove the source, so the files must not be only in a cache by then.
    job.wants_durable_files.store(!plan.on_success.steps.is_empty(), Relaxed);
    let is_cut_short = plan.main.has_disabled_step && !plan.on_success.steps.is_empty();
    job.sightings.record(!plan.on_success.steps.is_empty());
    let outcome = run_chain(plan.main, input, output).await;
    job.sightings.record(false);
    job.settle(outcome.is_err()).await;
    let summary = job.summary.lock().clone();
    match outcome {
        Ok(()) if summary.routed + summary.discarded > 0 => Ok(()),
        Ok(()) if is_cut_short => {
            tracing::warn!("on-success does not run, because a step is disabled");
            Ok(())
        }
        Ok(()) => {
            job.sightings.note_success();
            run_chain(plan.on_success, only("{}".into()), &mut Discard).await
        }
        Err(failure) if job.cancel.is_cancelled() => Err(failure),
        Err(mut failure) => {
            let header = serde_json::to_string(&failure).unwrap_or_default();
            if let Err(second) = run_chain(plan.on_failure, only(header), &mut Discard).await {
                failure.error.message += &format!(" (on-failure failed too: {second})");
            }
            Err(failure)
        }
    }
}

pub(super) async fn validate(
    job: &JobContext,
    mut plan: Plan,
    input: Input,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    job.is_validating.store(true, Relaxed);
    for planned in [&mut plan.main, &mut plan.on_success, &mut plan.on_failure] {
        let (chain, mut steps) = (planned.chain.clone(), std::mem::take(&mut planned.steps));
        let checking = async move {
            for step in &mut steps {
                let checked = chain.within_wall_time(step.check()).await;
                checked.unwrap_or_else(|error| step.context.fail(error));
            }
            steps
        };
        planned.steps = fairly(job.account.share.clone(), checking).await;
        planned.chain.failure().map_or(Ok(()), Err)?;
    }
    // A step after one that does not run would get no input.
    let previewed = plan.main.steps.iter().take_while(|step| step.runs_in_validation).count();
    plan.main.steps.truncate(previewed);
    let input = input.take(mailbox::PREVIEW_MESSAGES as usize).map_ok(|message| Message {
        body: message.body.map(|body| body.take(mailbox::PREVIEW_BODY_BYTES)),
        ..message
    });
    let input = input.boxed();
    match run_chain(plan.main, input, output).await {
        // The preview has read all that it may.
        Err(failure)
            if failure.error.kind == ErrorKind::Cancelled && !job.cancel.is_cancelled() =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

async fn run_chain(
    planned: PlannedChain,
    input: Input,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    let Some(first) = planned.steps.first() else { return Ok(()) };
    let needs_no_input = first.kind == OperationKind::Source && planned.source_runs_once;
    let mut input = if needs_no_input { only("{}".into()) } else { input };
    let (chain, (sender, receiver)) = (planned.chain.clone(), channel());
    let feed = async {
        while let Some(message) = input.next().await {
            match message {
                Ok(message) => drop(sender.send(Some(message)).await),
                Err(error) => chain.fail(error.into()),
            }
        }
        drop(sender.send(None).await);
        std::future::pending().await
    };
    let run = async {
        tokio::select! {
            outcome = run_steps(planned, receiver, None, output) => outcome,
            never = feed => never,
        }
    };
    chain.within_wall_time(run).await
}

pub(super) async fn run_steps(
    planned: PlannedChain,
    mut input: Receiver,
    mut on_listening: Option<oneshot::Sender<()>>,
    output: &mut dyn Output,
) -> Result<(), ErrorDocument> {
    let (chain, mut running) = (planned.chain, JoinSet::new());
    for step in planned.steps {
        let (sender, receiver) = channel();
        let step =
            run_step(step, std::mem::replace(&mut input, receiver), on_listening.take(), sender);
        running.spawn(fairly(chain.job.account.share.clone(), step));
    }
    let too_late = async {
        chain.stopped.cancelled().await;
        drop(tokio::time::timeout(LAST_OUTPUT_TIME, chain.job.cancel.cancelled()).await);
    };
    tokio::select! {
        biased;
        () = too_late => {}
        delivered = deliver(&chain, input, output) => {
            delivered.unwrap_or_else(|error| chain.fail(error.into()));
        }
    }
    while let Some(ended) = running.join_next().await {
        ended.unwrap_or_else(|panic| {
            chain.fail(Error::new(ErrorKind::Other, panic.to_string()).into())
        });
    }
    chain.failure().map_or(Ok(()), Err)
}

async fn run_step(
    step: PlannedStep,
    input: Receiver,
    on_listening: Option<oneshot::Sender<()>>,
    output: Sender,
) {
    let PlannedStep { context, mut instance, settings, .. } = step;
    let mut inbox = Inbox::new(context.clone(), input, settings);
    inbox.on_listening = on_listening;
    let (outcome, mut outbox) = instance.run(inbox, Outbox::new(context.clone(), output)).await;
    // The failure comes first, so that what dropping the instance breaks is not taken for the cause.
    outcome.unwrap_or_else(|error| context.fail(error));
    drop(instance);
    if let Some(outbox) = &mut outbox {
        context.chain.stopped.run_until_cancelled(outbox.end()).await;
    }
    context.workers.finish().await;
}

/// Headers that were sent before a failure still arrive, since they may tell of files that are gone.
async fn deliver(chain: &Chain, mut messages: Receiver, output: &mut dyn Output) -> Result<()> {
    while let Some(message) = messages.recv().await.ok_or_else(cancelled)? {
        let has_body = message.body.is_some();
        let delivering = output.message_as_json(&message.header, message.body);
        let delivered = match has_body {
            true => chain.stopped.run_until_cancelled(delivering).await.ok_or_else(cancelled)?,
            false => delivering.await,
        };
        match delivered {
            Err(_) if message.has_failed.load(Relaxed) => chain.ensure_running()?,
            delivered => delivered?,
        }
    }
    chain.stopped.run_until_cancelled(output.end()).await.ok_or_else(cancelled)?
}
