//! The generated bindings, and conversions between their types and the host's.

use howdah_storage::{Attributes, EntryKind, Error, ErrorKind, Mode, Status};

use crate::Verb;
use crate::gate::{Condition, Impersonation, NewFile, Place};
use crate::job::Receipt;

pub const PACKAGE: &str = "howdah:plugin@0.1.0";

wasmtime::component::bindgen!({
    world: "plugin",
    path: "wit",
    imports: { default: async | trappable },
    exports: { default: async },
    with: {
        "howdah:plugin/messages.ticket": super::messages::Ticket,
        "howdah:plugin/storage.appender": crate::gate::Appender,
        "howdah:plugin/storage.file": crate::gate::File,
        "howdah:plugin/storage.listing": crate::gate::Listing,
        "howdah:plugin/storage.upload": crate::gate::Upload,
        "howdah:plugin/streams.body": crate::body::Body,
        "howdah:plugin/streams.source": crate::body::Source,
        "howdah:plugin/streams.spool": crate::body::Spool,
        "howdah:plugin/tasks.task": super::tasks::Task,
    },
});

pub use self::exports::howdah::plugin::operations;
pub use self::howdah::plugin::{job, messages, storage, streams, tasks, types};

/// Conversions, both ways, between two enums with the same variants.
macro_rules! same_variants {
    ($ours:ty, $theirs:ty: $($variant:ident),+) => {
        impl From<$ours> for $theirs {
            fn from(value: $ours) -> Self {
                match value { $(<$ours>::$variant => Self::$variant),+ }
            }
        }

        impl From<$theirs> for $ours {
            fn from(value: $theirs) -> Self {
                match value { $(<$theirs>::$variant => Self::$variant),+ }
            }
        }
    };
}

same_variants!(ErrorKind, types::ErrorKind: NotFound, AlreadyExists, Denied, Forbidden, Unauthenticated,
    Unavailable, Busy, Unsupported, Invalid, Corrupt, Limit, PluginFailed, Cancelled, Other);
same_variants!(Verb, types::Verb: Read, List, Create, Overwrite, Append, Delete, Chmod, Chown);
same_variants!(EntryKind, storage::EntryKind: File, Directory, Other);
same_variants!(Condition, storage::Condition: IfAbsent, Replace, ReplaceOthers);

impl From<Error> for types::Error {
    fn from(Error { kind, message, resolution }: Error) -> Self {
        Self { kind: kind.into(), message, resolution }
    }
}

impl From<types::Error> for Error {
    fn from(types::Error { kind, message, resolution }: types::Error) -> Self {
        /// The host keeps errors without metering them.
        const MAX_CHARACTERS: usize = 8192;
        let cut = |text: String| text.chars().take(MAX_CHARACTERS).collect();
        Self { kind: kind.into(), message: cut(message), resolution: cut(resolution) }
    }
}

impl From<Receipt> for messages::Receipt {
    fn from(Receipt { sender, sequence }: Receipt) -> Self {
        Self { sender, sequence }
    }
}

impl From<messages::Receipt> for Receipt {
    fn from(messages::Receipt { sender, sequence }: messages::Receipt) -> Self {
        Self { sender, sequence }
    }
}

impl From<storage::Place> for Place {
    fn from(storage::Place { location, access }: storage::Place) -> Self {
        let impersonate = access.impersonate.map(|whom| match whom {
            storage::Impersonation::JobUser => Impersonation::JobUser,
            storage::Impersonation::User(name) => Impersonation::User(name),
        });
        Self {
            location,
            store: access.store,
            impersonate,
            ssl_config: access.ssl_config,
            query: access.query,
        }
    }
}

impl From<Status> for storage::Status {
    fn from(status: Status) -> Self {
        let Status {
            kind,
            length,
            mode,
            owner,
            group,
            modified,
            accessed,
            created,
            replication,
            block_size,
        } = status;
        Self {
            kind: kind.into(),
            length,
            mode,
            owner,
            group,
            modified,
            accessed,
            created,
            replication,
            block_size,
        }
    }
}

impl From<storage::NewMode> for Mode {
    fn from(mode: storage::NewMode) -> Self {
        match mode {
            storage::NewMode::Usual => Self::default(),
            storage::NewMode::Exact(bits) => Self::Exact(bits),
            storage::NewMode::AtMost(bits) => Self::AtMost(bits),
        }
    }
}

impl From<storage::UploadOptions> for NewFile {
    fn from(options: storage::UploadOptions) -> Self {
        let storage::UploadOptions { condition, mode, durable, block_size, replication } = options;
        Self {
            condition: condition.into(),
            mode: mode.into(),
            is_durable: durable,
            block_size,
            replication,
        }
    }
}

impl From<storage::Attributes> for Attributes {
    fn from(attributes: storage::Attributes) -> Self {
        let storage::Attributes { mode, owner, group, modified, accessed, replication } =
            attributes;
        Self { mode, owner, group, modified, accessed, replication }
    }
}
