//! Pipelines and configurations, in TOML and JSON.
#![no_main]

#[expect(dead_code, reason = "only its parser is used")]
#[path = "../../host/runtime/src/document/mod.rs"]
mod document;

use std::collections::BTreeMap;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match document::Document::parse("typed", text) {
        Ok(document) => {
            assert!(document.value.is_object());
            if let Err(error) = document.typed::<BTreeMap<String, Vec<BTreeMap<String, u32>>>>() {
                assert!(error.message.starts_with("typed"), "{error}");
            }
        }
        Err(error) => assert!(error.message.starts_with("typed"), "{error}"),
    }
});
