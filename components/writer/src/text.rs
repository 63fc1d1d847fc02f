//! Copying a body in another character set.

use howdah_sdk::charset::{Charset, Transcoder};
use howdah_sdk::io::{CHUNK, Sink};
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
