//! Write Howdah plugins in Rust.
//!
//! Implement [`Operation`] for each thing that the plugin does and list them in [`plugin!`].
//! The settings' schema, and with it help texts and forms, comes from the `Settings` type and its
//! doc comments.

pub mod charset;
pub mod destination;
mod error;
pub mod files;
pub mod filter;
pub mod io;
pub mod messages;
pub mod operation;
pub mod permissions;
mod status;
pub mod tasks;
pub mod units;

/// The WIT, as generated.
pub mod bindings {
    wit_bindgen::generate!({
        world: "plugin",
        path: "wit",
        pub_export_macro: true,
        default_bindings_module: "howdah_sdk::bindings",
    });
}

pub use bindings::exports::howdah::plugin::operations::OperationKind;
pub use bindings::howdah::plugin::streams::{Body, Source, Spool, pipe, same_bytes};
pub use bindings::howdah::plugin::types::{Error, ErrorKind, Verb};
pub use bindings::howdah::plugin::{job, storage};
pub use error::{OrMissing, Result};
pub use operation::Operation;
