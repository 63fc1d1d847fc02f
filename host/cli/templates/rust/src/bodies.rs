//! The host's streams as `std::io`.

use std::cell::OnceCell;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use crate::howdah::plugin::job;
use crate::howdah::plugin::streams::{Body, Source};
use crate::howdah::plugin::types::{Error, ErrorKind};

const CHUNK_BYTES: usize = 256 * 1024;
/// A validation run cuts a body off here, which is no fault of the file's.
const PREVIEW_BYTES: u64 = 1 << 20;

/// Runs `work` from `source` to `body`, and answers how the body is to end.
pub fn convert(
    name: &str,
    source: Option<Source>,
    body: &Body,
    work: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let failure = &HostFailure::default();
    let input = Input { source, failure, length: 0, has_ended: false };
    let mut input = BufReader::with_capacity(CHUNK_BYTES, input);
    let mut output = BufWriter::with_capacity(CHUNK_BYTES, Output { body, failure });
    let outcome = work(&mut input, &mut output).and_then(|()| {
        // Only its end tells whether the input was sound.
        io::copy(&mut input, &mut io::sink())?;
        output.flush()
    });
    // Passed on unchanged, so that the host knows it and does not report it a second time.
    if let Some(error) = failure.0.get() {
        return Err(error.clone());
    }
    match outcome {
        Err(error) if !input.get_ref().was_cut() => Err(Error {
            kind: ErrorKind::Invalid,
            message: format!("{name}: {error}"),
            resolution: "Correct the file, or keep it from this step with `when`.".into(),
        }),
        _ => Ok(()),
    }
}

/// The host's first error, kept here in case the transform swallows or rewords it.
#[derive(Default)]
struct HostFailure(OnceCell<Error>);

impl HostFailure {
    fn keep(&self, error: Error) -> io::Error {
        io::Error::other(self.0.get_or_init(|| error).message.clone())
    }
}

struct Input<'a> {
    source: Option<Source>,
    failure: &'a HostFailure,
    length: u64,
    has_ended: bool,
}

impl Input<'_> {
    fn was_cut(&self) -> bool {
        self.has_ended && self.length >= PREVIEW_BYTES && job::validating()
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(source) = self.source.as_ref().filter(|_| !buffer.is_empty()) else {
            return Ok(0);
        };
        let chunk = source.read(buffer.len() as u32).map_err(|error| self.failure.keep(error))?;
        buffer[..chunk.len()].copy_from_slice(&chunk);
        self.length += chunk.len() as u64;
        self.has_ended = chunk.is_empty();
        Ok(chunk.len())
    }
}

struct Output<'a> {
    body: &'a Body,
    failure: &'a HostFailure,
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.body.write(chunk).map_err(|error| self.failure.keep(error))?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
