//! Filters, permissions, dates, sizes, durations and character sets.
#![no_main]

#[expect(dead_code, reason = "only its parser is used")]
#[path = "../../components/file-ops/src/dates.rs"]
mod dates;

use howdah_sdk::charset::{Charset, Transcoder};
use howdah_sdk::filter::Filter;
use howdah_sdk::permissions::Permissions;
use howdah_sdk::units::{Seconds, Size};
use serde_json::{from_value, json};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (setting, subject) = text.split_once('\n').unwrap_or((text, ""));
    if let Ok(filter) = from_value::<Filter>(json!(setting)) {
        let is_match = filter.matches(subject);
        assert!(Filter::literal(setting).is_none_or(|only| is_match == (only == subject)));
        // A negated pattern is only meant to reach as deep as it has names.
        let within = subject.split_once('/').filter(|(_, rest)| !rest.is_empty());
        if let Some((folder, _)) = within.filter(|_| !setting.starts_with('!')) {
            assert!(filter.may_match_within(folder) || !is_match);
        }
    }
    for typed in [json!(setting), json!({ setting: subject })] {
        assert!(from_value::<Permissions>(typed).map_or(0, |mode| mode.for_file()) <= 0o1777);
    }
    drop(from_value::<dates::Dates>(json!({ "since": setting })));
    drop((from_value::<Size>(json!(setting)), from_value::<Seconds>(json!(setting))));
    if let Ok(charset) = from_value::<Charset>(json!(setting)) {
        charset.decode(subject.as_bytes());
        let in_chunks_of = |size| {
            let mut transcoder = Transcoder::new(&charset);
            let chunks = subject.as_bytes().chunks(size).map(|chunk| transcoder.push(chunk).ok());
            chunks.collect::<Option<Vec<_>>>().map(|chunks| chunks.concat())
        };
        // ISO-2022-JP shifts back to ASCII after each chunk, which reads the same.
        if !setting.to_lowercase().contains("2022") {
            assert_eq!(in_chunks_of(1), in_chunks_of(usize::MAX));
        }
    }
});
