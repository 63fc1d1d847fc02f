//! The compression methods.

use std::io::{self, BufRead, Read};

use howdah_sdk::{Error, ErrorKind, Result};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use zip_format::entry::Layout;
use zip_format::{DEFLATED, STORED, corrupt};

const DEFLATE64: u16 = 9;
const BZIP2: u16 = 12;
const LZMA: u16 = 14;
/// The number that Zstandard had at first.
const OLD_ZSTD: u16 = 20;
const ZSTD: u16 = 93;
const XZ: u16 = 95;
const PPMD: u16 = 98;

/// More than any preset of 7-Zip or xz asks for. The archive chooses, so it needs a bound.
const MAX_XZ_MEMORY_KIB: u32 = 512 * 1024;

pub fn method_name(method: u16) -> Option<&'static str> {
    Some(match method {
        STORED => "stored",
        DEFLATED => "deflate",
        DEFLATE64 => "deflate64",
        BZIP2 => "bzip2",
        LZMA => "lzma",
        OLD_ZSTD | ZSTD => "zstd",
        XZ => "xz",
        PPMD => "ppmd",
        _ => return None,
    })
}

pub fn open<'a>(mut data: impl BufRead + 'a, layout: &Layout) -> Result<Box<dyn Read + 'a>> {
    // Tools disagree on how these methods encode nothing, and some write no stream at all.
    if layout.length == 0 && (matches!(layout.method, LZMA | PPMD) || data.fill_buf()?.is_empty()) {
        return Ok(Box::new(io::empty()));
    }
    Ok(match layout.method {
        STORED => Box::new(data),
        DEFLATED => Box::new(flate2::bufread::DeflateDecoder::new(data)),
        DEFLATE64 => Box::new(deflate64::Deflate64Decoder::with_buffer(data)),
        BZIP2 => Box::new(bzip2::bufread::MultiBzDecoder::new(data)),
        LZMA => {
            let mut header = [0; 9];
            data.read_exact(&mut header)?;
            let [_, _, _, _, properties, dictionary @ ..] = header;
            let dictionary = u32::from_le_bytes(dictionary);
            Box::new(lzma_rust2::LzmaReader::new_with_props(
                data,
                layout.length,
                properties,
                dictionary,
                None,
            )?)
        }
        OLD_ZSTD | ZSTD => Box::new(ZstdFrames { next: Some(data), frame: None }),
        XZ => Box::new(lzma_rust2::XzReader::new_mem_limit(data, true, MAX_XZ_MEMORY_KIB)),
        PPMD => {
            let mut header = [0; 2];
            data.read_exact(&mut header)?;
            let parameters = u16::from_le_bytes(header);
            let (order, mebibytes) =
                (u32::from(parameters & 0xF) + 1, u32::from(parameters >> 4 & 0xFF) + 1);
            let decoder = ppmd_rust::Ppmd8Decoder::new(
                data,
                order,
                mebibytes << 20,
                (parameters >> 12).into(),
            );
            Box::new(
                decoder
                    .map_err(|fault| corrupt(format!("its PPMd header is damaged: {fault}")))?
                    .take(layout.length),
            )
        }
        other => {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!("compression method {other} is not supported"),
                "Make the archive again with deflate, deflate64, bzip2, lzma, xz, zstd or PPMd.",
            ));
        }
    })
}

/// One frame after another: the decoder alone stops at the end of the first.
struct ZstdFrames<R: BufRead> {
    next: Option<R>,
    frame: Option<StreamingDecoder<R, FrameDecoder>>,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(mut data) = self.next.take()
                && !data.fill_buf()?.is_empty()
            {
                self.frame = Some(StreamingDecoder::new(data).map_err(io::Error::other)?);
            }
            let Some(frame) = &mut self.frame else { return Ok(0) };
            match frame.read(buffer)? {
                0 if !buffer.is_empty() => {
                    self.next = self.frame.take().map(StreamingDecoder::into_inner)
                }
                length => return Ok(length),
            }
        }
    }
}
