//! What the instances of one step share.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use howdah_storage::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::{Chain, ErrorDocument, Workers, cancelled};
use crate::body::Buffers;
use crate::gate::Gate;
use crate::guest::Code;
use crate::{OnError, Verb};

/// A body's failure travels down a chain quickly, so only recent ones need remembering.
const REMEMBERED_FAILURES: usize = 4096;
/// A plugin writes an error's text, so it needs a bound.
const MAX_ERROR_TEXT: usize = 32 * 1024;

pub(crate) struct StepContext {
    pub chain: Arc<Chain>,
    pub label: String,
    pub operation: String,
    pub on_error: OnError,
    pub code: Code,
    pub gate: Arc<Gate>,
    pub buffers: Buffers,
    pub workers: Workers,
    /// Set once nobody takes this step's output, which makes `cancelled` no error.
    pub is_unwanted: AtomicBool,
    /// The errors of bodies that this step received, which were reported under their producers.
    pub failed_inputs: Mutex<VecDeque<String>>,
}

impl StepContext {
    /// A step that stops at any error and may do nothing to storage.
    pub fn new(chain: Arc<Chain>, label: &str, code: Code) -> Self {
        let budget = &chain.job.budget;
        Self {
            label: label.into(),
            operation: String::new(),
            on_error: OnError::Stop,
            code,
            gate: Gate::new(chain.clone(), label, false, &[] as &[Verb]),
            buffers: Buffers::new(budget.memory.clone()),
            workers: Workers::new(budget.workers),
            is_unwanted: AtomicBool::new(false),
            failed_inputs: Mutex::default(),
            chain,
        }
    }

    /// Ends the job, whatever the step's policy.
    pub fn fail(&self, error: Error) {
        if !self.is_moot(&error) {
            self.chain.fail(self.document(error, None));
        }
    }

    /// Applies `on-error`. Answers an error if the step is to stop.
    pub fn report(&self, error: Error, original: Option<&str>) -> Result<()> {
        self.chain.ensure_running()?;
        if self.is_moot(&error) {
            return Err(error);
        }
        let (job, document) = (&self.chain.job, self.document(error, original));
        let failure = match self.on_error {
            OnError::Stop => document,
            OnError::Discard => {
                job.summary.lock().discarded += 1;
                return Ok(());
            }
            OnError::Route => {
                job.summary.lock().routed += 1;
                let view = job.error_view.lock().clone();
                match view.map(|view| view(&document)) {
                    Some(Err(error)) => error.into(),
                    _ => return Ok(()),
                }
            }
        };
        self.chain.fail(failure);
        Err(cancelled())
    }

    /// Reports the failure of a body that this step emitted, unless the step only passed on a
    /// failure that was reported before it.
    pub fn report_body(&self, error: &Error, original: &str) {
        if !self.settle_failed_input(error) {
            // If this stops the chain, the reader hears of it in its next call.
            let _ = self.report(error.clone(), Some(original));
        }
    }

    pub fn note_failed_input(&self, error: &Error) {
        let mut failed = self.failed_inputs.lock();
        if failed.len() == REMEMBERED_FAILURES {
            failed.pop_front();
        }
        failed.push_back(error.message.clone());
    }

    /// Whether `error` is that of an input. Each input's failure can be passed on once.
    pub fn settle_failed_input(&self, error: &Error) -> bool {
        let mut failed = self.failed_inputs.lock();
        let position = failed.iter().position(|message| *message == error.message);
        position.and_then(|position| failed.remove(position)).is_some()
    }

    fn is_moot(&self, error: &Error) -> bool {
        error.kind == ErrorKind::Cancelled && self.is_unwanted.load(Relaxed)
    }

    fn document(&self, error: Error, original: Option<&str>) -> ErrorDocument {
        let job = &self.chain.job;
        let mut error = job.redact_error(error);
        for text in [&mut error.message, &mut error.resolution] {
            text.truncate(text.floor_char_boundary(MAX_ERROR_TEXT));
        }
        let original =
            original.and_then(|header| serde_json::from_str(header).ok()).unwrap_or_default();
        ErrorDocument { error, step: Some(self.label.clone()), original }
    }
}
