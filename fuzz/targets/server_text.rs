//! FTP listings and Hadoop's configuration files.
#![no_main]

#[expect(dead_code, reason = "only its parser is used")]
#[path = "../../host/storage/src/hadoop/config.rs"]
mod config;
#[path = "../../host/storage/src/ftp/listing.rs"]
mod listing;

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use howdah_storage::{Entry, EntryKind, Error, Location, OrMissing, Result, Status};
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().expect("a file"));

libfuzzer_sys::fuzz_target!(|text: &str| {
    if !text.starts_with('<') {
        for entry in [listing::from_facts(text), listing::from_long_form(text)].iter().flatten() {
            assert!(entry.status.kind != EntryKind::Directory || entry.status.length == 0);
        }
    // An include would read any file on this machine.
    } else if !text.contains("href") {
        // Emptying the file first would have the system write it to disk each time.
        FILE.as_file().write_all_at(text.as_bytes(), 0).expect("room on the disk");
        FILE.as_file().set_len(text.len() as u64).expect("a length");
        if let Ok(config) = config::HadoopConfig::load_file(FILE.path()) {
            drop((config.default_file_system(), config.name_nodes("a", "rpc-address")));
            drop((config.umask(), config.asks_for_trash()));
        }
    }
});
