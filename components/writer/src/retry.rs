//! Trying again after a lost connection.

use howdah_sdk::{ErrorKind, Result, job};
use serde::{Deserialize, Serialize};

/// The tries that are left for one piece of work.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Retries {
    pub left: u32,
    pub interval_ms: u64,
}

impl Retries {
    pub fn run<T>(&mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Err(error) if error.kind == ErrorKind::Unavailable && self.left > 0 => {
                    self.left -= 1;
                    job::count("retries", 1);
                    job::log(job::Level::Info, &format!("trying again: {}", error.message));
                    job::sleep(self.interval_ms);
                }
                outcome => return outcome,
            }
        }
    }
}
