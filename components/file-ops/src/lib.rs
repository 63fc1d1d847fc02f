//! File operations between any two stores.

mod read;

howdah_sdk::plugin!(read::Read);
