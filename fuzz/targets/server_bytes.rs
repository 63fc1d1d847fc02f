//! Java key stores, and the packets of an SFTP server.
#![no_main]

#[path = "../../host/storage/src/sftp/handles.rs"]
mod handles;
#[path = "../../host/storage/src/trust/jks.rs"]
mod jks;

use futures::FutureExt;
use tokio::io::{join, sink};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let certificates = jks::trusted_certificates(bytes).unwrap_or_default();
    assert!(certificates.concat().len() <= bytes.len());

    let mut replies = handles::as_text(join(std::io::Cursor::new(bytes.to_vec()), sink()));
    let passed = tokio::io::copy(&mut replies, &mut sink()).now_or_never().expect("no waiting");
    // Only a handle grows, to twice its length.
    assert!(passed.unwrap_or(0) <= 2 * bytes.len() as u64);
});
