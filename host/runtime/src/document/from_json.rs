//! JSON, with the position of each value and no key twice.

use std::fmt;

use howdah_storage::{Error, Result};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Document, child};

pub(super) fn read(text: &str, document: &mut Document) -> Result<Value> {
    let value = serde_json::from_str(text).map_err(|fault| {
        let message = fault.to_string();
        let cause = message.split(" at line ").next().unwrap_or_default();
        document.at_line(fault.line(), Error::invalid(cause).fix("Correct the JSON there."))
    })?;
    locate(text.trim_start(), "", text, document)?;
    Ok(value)
}

/// Notes where the members of `part`, a valid value within `whole`, stand.
fn locate(part: &str, pointer: &str, whole: &str, document: &mut Document) -> Result<()> {
    let members = match part.bytes().next() {
        Some(b'{') => serde_json::from_str(part).map(|Members(members)| members),
        Some(b'[') => serde_json::from_str::<Vec<_>>(part)
            .map(|items| (0..).map(|n: u64| n.to_string()).zip(items).collect()),
        _ => return Ok(()),
    };
    for (key, member) in members.unwrap_or_default() {
        let (pointer, offset) =
            (child(pointer, &key), member.get().as_ptr().addr() - whole.as_ptr().addr());
        if !document.place(&pointer, offset)? {
            return Err(document.at_offset(
                offset,
                Error::invalid(format!("duplicate key `{key}`")).fix("Remove one of the two."),
            ));
        }
        locate(member.get(), &pointer, whole, document)?;
    }
    Ok(())
}

/// An object's members, with duplicates kept.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
