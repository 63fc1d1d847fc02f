//! A status as JSON, for tasks to pass on.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::storage::{EntryKind, Status};

#[derive(Deserialize, Serialize)]
#[serde(remote = "EntryKind")]
enum Kind {
    File,
    Directory,
    Other,
}

#[derive(Deserialize, Serialize)]
#[serde(remote = "Status")]
struct Fields {
    kind: EntryKind,
    length: u64,
    mode: Option<u16>,
    owner: Option<String>,
    group: Option<String>,
    modified: Option<i64>,
    accessed: Option<i64>,
    created: Option<i64>,
    replication: Option<u32>,
    block_size: Option<u64>,
}

macro_rules! by_way_of {
    ($($twin:ty => $type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$twin>::serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$twin>::deserialize(deserializer)
            }
        }
    )*};
}

by_way_of!(Kind => EntryKind, Fields => Status);
