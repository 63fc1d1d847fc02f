//! Copying a body in another character set.

use howdah_sdk::charset::{Charset, Transcoder};
use howdah_sdk::io::{CHUNK, Sink};
use howdah_sdk::storage::{File, Place};
use howdah_sdk::{Result, Source};

/// Copies `body`, which is UTF-8 text if there is a `charset`. Writes no byte order mark.
pub fn copy(body: &Source, charset: Option<&Charset>, sink: &mut impl Sink) -> Result<()> {
    let Some(charset) = charset else { return sink.take_all(body).map(drop) };
    let mut transcoder = Transcoder::new(charset);
    loop {
        let chunk = body.read(CHUNK as u32)?;
        if chunk.is_empty() {
            return transcoder.finish();
        }
        sink.put(&transcoder.push(&chunk)?)?;
    }
}

/// What a new file starts with.
pub fn mark(charset: Option<&Charset>) -> &'static [u8] {
    charset.map_or(&[], Charset::mark)
}

/// The first bytes of a file that text is to be added to, where its byte order is in doubt. A
/// file that cannot be read is taken to be as the step would have made it.
pub fn start_of(at: &Place, charset: Option<&Charset>) -> Vec<u8> {
    let read = || File::open(at)?.read(0, 2).read(2);
    if mark(charset).is_empty() { Vec::new() } else { read().unwrap_or_default() }
}
