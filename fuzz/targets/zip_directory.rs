//! The end records and the central directory of a ZIP archive.
#![no_main]

use zip_format::directory::{Directory, RandomAccess};
use zip_format::entry::Entries;

struct Archive<'a>(&'a [u8]);

impl RandomAccess for Archive<'_> {
    fn length(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, length: u64) -> howdah_sdk::Result<Vec<u8>> {
        let rest = &self.0[offset.min(self.length()) as usize..];
        Ok(rest[..length.min(rest.len() as u64) as usize].to_vec())
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(directory) = Directory::find(&Archive(bytes)) else { return };
    let records = &bytes[directory.start as usize..][..directory.length as usize];
    let mut entries = Entries::new(records, directory.base, None);
    let count = std::iter::from_fn(|| entries.read().ok()?).count();
    assert!(count * 46 <= records.len());
    drop(directory.check_count(count as u64));
});
