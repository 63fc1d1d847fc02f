//! Doing one small thing to many entries at once, which costs the round trips of a few.

use std::any::type_name;
use std::collections::VecDeque;

use howdah_sdk::Result;
use howdah_sdk::tasks::{self, Task, Work};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

/// Enough to hide a server's round trips, and few enough that a NameNode, which reserves a whole
/// block for each open file, still finds room.
pub const AT_ONCE: u32 = 32;

/// What is done to each entry, with the settings that all share. `lib.rs` lists every kind.
pub trait Chore: Serialize + DeserializeOwned {
    /// What is known of an entry besides its URL.
    type Item: Serialize + DeserializeOwned;
    type Outcome: Serialize + DeserializeOwned;

    fn run(&self, url: &str, item: &Self::Item) -> Result<Self::Outcome>;

    /// Whether the store is no longer as it was.
    fn has_changed(_: &Self::Outcome) -> bool {
        false
    }

    fn workers(&self) -> u32 {
        AT_ONCE
    }

    /// Runs the chore on the entries that `feed` adds. `take` gets the outcomes in that order,
    /// except that a failure, which may end the job, comes after the changes made beside it.
    fn spread(
        &self,
        feed: impl FnOnce(&mut Chores<Self>) -> Result<()>,
        mut take: impl FnMut(&str, Self::Item, Result<Self::Outcome>) -> Result<()>,
    ) -> Result<()> {
        let mut chores =
            Chores { chore: self, take: &mut take, lone: None, running: VecDeque::new() };
        let fed = feed(&mut chores);
        fed.and(chores.finish())
    }
}

type Take<'a, C> =
    dyn FnMut(&str, <C as Chore>::Item, Result<<C as Chore>::Outcome>) -> Result<()> + 'a;

pub struct Chores<'a, C: Chore> {
    chore: &'a C,
    take: &'a mut Take<'a, C>,
    /// Unless another comes it is done right here, since a second instance would cost more.
    lone: Option<(String, C::Item)>,
    running: VecDeque<(String, C::Item, Task)>,
}

impl<C: Chore> Chores<'_, C> {
    /// The entry waits for earlier ones that it is, holds or lies in.
    pub fn add(&mut self, url: String, item: C::Item) -> Result<()> {
        if self.lone.as_ref().is_some_and(|(lone, _)| are_nested(lone, &url)) {
            self.finish()?;
        }
        while self.running.iter().any(|(earlier, ..)| are_nested(earlier, &url)) {
            self.take_oldest()?;
        }
        self.add_in_any_order(url, item)
    }

    pub fn add_in_any_order(&mut self, url: String, item: C::Item) -> Result<()> {
        let workers = tasks::set_workers(self.chore.workers()) as usize;
        if workers == 1 {
            self.finish()?;
        }
        self.lone.take().map_or(Ok(()), |(url, item)| self.spawn(url, item))?;
        self.wait_for_fewer_than(2 * workers)?;
        if self.running.is_empty() {
            self.lone = Some((url, item));
            return Ok(());
        }
        self.spawn(url, item)
    }

    /// Passes on, in its turn, an outcome that needs no work.
    pub fn give(&mut self, url: &str, item: C::Item, outcome: C::Outcome) -> Result<()> {
        self.finish()?;
        (self.take)(url, item, Ok(outcome))
    }

    /// Waits for all that were added.
    pub fn finish(&mut self) -> Result<()> {
        if let Some((url, item)) = self.lone.take() {
            let outcome = self.chore.run(&url, &item);
            return (self.take)(&url, item, outcome);
        }
        self.wait_for_fewer_than(1)
    }

    pub fn wait_for_fewer_than(&mut self, count: usize) -> Result<()> {
        while self.running.len() >= count {
            self.take_oldest()?;
        }
        Ok(())
    }

    fn spawn(&mut self, url: String, item: C::Item) -> Result<()> {
        let task = tasks::spawn(&(type_name::<C>(), (self.chore, &url, &item)), None, Vec::new())?;
        self.running.push_back((url, item, task));
        Ok(())
    }

    /// After a failure it waits for all.
    fn take_oldest(&mut self) -> Result<()> {
        let (mut held_back, mut taken) = (Vec::new(), Ok(()));
        while let Some((url, item, task)) = self.running.pop_front() {
            let outcome = tasks::join(task).and_then(|outcome: Result<C::Outcome>| outcome);
            if outcome.as_ref().is_ok_and(|outcome| held_back.is_empty() || C::has_changed(outcome))
            {
                taken = taken.and_then(|()| (self.take)(&url, item, outcome));
            } else {
                held_back.push((url, item, outcome));
            }
            if held_back.is_empty() && taken.is_ok() {
                break;
            }
        }
        taken?;
        held_back.into_iter().try_for_each(|(url, item, outcome)| (self.take)(&url, item, outcome))
    }
}

/// Runs a task if it is a chore of this kind.
pub fn serve<C: Chore>(work: &Work) -> Option<Result<Value>> {
    let name = serde_json::to_string(type_name::<C>()).ok()?;
    work.request.get(1..)?.starts_with(name.as_bytes()).then(|| {
        let (IgnoredAny, (chore, url, item)): (_, (C, String, _)) = work.request()?;
        tasks::reply(chore.run(&url, &item))
    })
}

/// Whether two URLs are the same, or one lies in the other.
fn are_nested(one: &str, other: &str) -> bool {
    let (outer, inner) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    // From the end, since URLs that come together start alike.
    (outer.ends_with('/') || matches!(inner.as_bytes().get(outer.len()), None | Some(b'/')))
        && outer.bytes().rev().eq(inner.bytes().take(outer.len()).rev())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_goes_by_whole_names() {
        for inner in ["s3://b/a", "s3://b/a/x", "s3://b/"] {
            assert!(are_nested("s3://b/a", inner) && are_nested(inner, "s3://b/a"), "{inner}");
        }
        for other in ["s3://b/ab", "s3://b/c", "s3://c/a", "s3://b/c/a"] {
            assert!(!are_nested("s3://b/a", other), "{other}");
        }
    }
}
