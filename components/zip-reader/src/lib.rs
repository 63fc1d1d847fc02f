//! The ZIP reader: `read` emits an archive's files, `list` describes them, `test` checks them.

mod archive;
mod decompress;
mod decrypt;
mod extract;
mod operations;
mod settings;

howdah_sdk::plugin!(operations::Read, operations::List, operations::Test);
