//! Work that outlives a caller who is cancelled.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Handle;

/// Runs in its caller's task, which saves two wake-ups, and gets a task of its own if it is dropped.
pub(super) struct Shielded<'a, T: Send + 'static> {
    pub work: Option<BoxFuture<'static, T>>,
    pub runtime: &'a Handle,
}

impl<T: Send> Future for Shielded<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        let output = ready!(self.work.as_mut().expect("it has not ended").poll_unpin(context));
        self.work = None;
        Poll::Ready(output)
    }
}

impl<T: Send> Drop for Shielded<'_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.runtime.spawn(work.map(drop));
        }
    }
}
