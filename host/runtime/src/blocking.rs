//! The same API for programs that have no async runtime. Do not call it from async code.

use std::sync::Arc;

use howdah_storage::{Error, Result};
use tokio::runtime::Runtime;

use crate::{
    ErrorDocument, Event, HandleBuilder, Header, JobBuilder, Progress, Summary, Write, WriteReply,
};

/// A [`crate::Host`], whose other methods it has too, with threads of its own.
#[derive(Clone)]
pub struct Host {
    host: crate::Host,
    runtime: Arc<Runtime>,
}

impl std::ops::Deref for Host {
    type Target = crate::Host;

    fn deref(&self) -> &crate::Host {
        &self.host
    }
}

impl Host {
    /// Starts the threads.
    pub fn new(host: crate::Host) -> Result<Self> {
        let runtime = Runtime::new().map_err(|error| Error::io(&error, "cannot start threads"))?;
        Ok(Self { host, runtime: Arc::new(runtime) })
    }

    /// Runs a job to its end, and answers the headers of its output.
    pub fn run(&self, job: JobBuilder) -> Result<(Vec<Header>, Summary), Box<ErrorDocument>> {
        self.wait(async { job.prepare().await?.collect().await }).map_err(Box::new)
    }

    /// Starts a job, whose events are then iterated over.
    pub fn start(&self, job: JobBuilder) -> Result<Running> {
        let running = self.wait(async { job.prepare().await.map(crate::Job::spawn) })?;
        Ok(Running { running, host: self.clone() })
    }

    /// Opens a handle.
    pub fn open(&self, handle: HandleBuilder) -> Result<Handle> {
        Ok(Handle { handle: self.wait(handle.open())?, host: self.clone() })
    }

    /// Waits for any other call of the async API, such as [`JobBuilder::suggest`].
    pub fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        self.runtime.block_on(call)
    }
}

/// A job in the background. Dropping it cancels the job, and waits until that has cleaned up.
pub struct Running {
    running: crate::Running,
    host: Host,
}

impl Running {
    /// How far the job is.
    pub fn progress(&self) -> Progress {
        self.running.progress()
    }
}

impl Iterator for Running {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.host.wait(self.running.next())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.running.cancel();
        self.for_each(drop);
    }
}

/// An open rolling file. Dropping it closes the file; [`Handle::close`] also tells how that went.
pub struct Handle {
    handle: crate::Handle,
    host: Host,
}

impl Handle {
    /// Adds one message to the file.
    pub fn write(&self, write: Write) -> WriteReply {
        self.host.wait(self.handle.write(write))
    }

    /// Writes what was submitted, makes the callbacks, and gives the file its real name.
    pub fn close(&self) -> Result<()> {
        self.host.wait(self.handle.close())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // It fails above all because the handle is closed already.
        let _ = self.close();
    }
}
