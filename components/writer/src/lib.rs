//! The writer: `write` makes a file of each message, `roll` adds messages to one open file.

mod retry;
mod roll;
mod text;
mod write;

howdah_sdk::plugin!(write::Write, roll::Roll);
