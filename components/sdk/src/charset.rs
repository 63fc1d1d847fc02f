//! Character sets by their IANA names.
//!
//! `encoding_rs` follows the web's rules, which read several names as a larger set and cannot
//! write UTF-16. A file's reader expects the set that was named, so those are put right here.

use encoding_rs::{EncoderResult, Encoding};
use oem_cp::code_table::{DECODING_TABLE_CP_MAP, ENCODING_TABLE_CP_MAP};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Utf8,
    Ascii,
    Utf16 {
        is_little: bool,
    },
    Utf32 {
        is_little: bool,
    },
    /// A DOS code page.
    Oem(u16),
    /// An ISO set, by way of the Windows set that also fills 0x80 to 0x9F.
    WithoutC1(&'static Encoding),
    /// An EUC set, by way of the Windows set that also uses bytes below 0xA1.
    Euc(&'static Encoding),
    Web(&'static Encoding),
}

/// The IANA name of a character set.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Charset {
    name: String,
    form: Form,
    has_mark: bool,
}

impl TryFrom<String> for Charset {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let label = name.trim().to_lowercase();
        let bare = label.replace(['-', '_'], "");
        let code_page =
            ["cp", "ibm"].iter().find_map(|prefix| bare.strip_prefix(prefix)?.parse().ok());
        let form = match (bare.as_str(), code_page) {
            ("utf8", _) => Some(Form::Utf8),
            ("usascii" | "ascii" | "ansix3.41968", _) => Some(Form::Ascii),
            ("utf16" | "utf16be" | "utf16le", _) => {
                Some(Form::Utf16 { is_little: bare == "utf16le" })
            }
            ("utf32" | "utf32be" | "utf32le", _) => {
                Some(Form::Utf32 { is_little: bare == "utf32le" })
            }
            ("latin1", _) => Some(Form::WithoutC1(encoding_rs::WINDOWS_1252)),
            ("gb2312", _) => Some(Form::Euc(encoding_rs::GBK)),
            ("euckr", _) => Some(Form::Euc(encoding_rs::EUC_KR)),
            (_, Some(932)) => Some(Form::Web(encoding_rs::SHIFT_JIS)),
            (_, Some(936)) => Some(Form::Web(encoding_rs::GBK)),
            (_, Some(949)) => Some(Form::Web(encoding_rs::EUC_KR)),
            (_, Some(950)) => Some(Form::Web(encoding_rs::BIG5)),
            (_, Some(page)) if DECODING_TABLE_CP_MAP.contains_key(&page) => Some(Form::Oem(page)),
            _ => web_form(&label),
        };
        let form = form.ok_or(format!(
            "`{name}` is not a known character set such as UTF-8, UTF-16LE or ISO-8859-1"
        ))?;
        Ok(Self { has_mark: matches!(bare.as_str(), "utf16" | "utf32"), name, form })
    }
}

fn web_form(label: &str) -> Option<Form> {
    let encoding = Encoding::for_label_no_replacement(label.as_bytes())?;
    let is_stand_in = encoding.name().strip_prefix("windows-").is_some_and(|n| !label.contains(n));
    let form = if is_stand_in { Form::WithoutC1(encoding) } else { Form::Web(encoding) };
    (encoding.output_encoding() == encoding).then_some(form)
}

impl From<Charset> for String {
    fn from(charset: Charset) -> Self {
        charset.name
    }
}

impl Charset {
    /// The set of ZIP names that declare none.
    pub fn cp437() -> Self {
        Self { name: "cp437".into(), form: Form::Oem(437), has_mark: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What a file in this set starts with: a big-endian byte order mark for `UTF-16` and `UTF-32`.
    pub fn mark(&self) -> &'static [u8] {
        match self.form {
            Form::Utf16 { .. } if self.has_mark => &[0xFE, 0xFF],
            Form::Utf32 { .. } if self.has_mark => &[0, 0, 0xFE, 0xFF],
            _ => &[],
        }
    }

    /// The set for adding to a file that starts with these bytes, whose mark tells its byte order.
    pub fn continuing(&self, start: &[u8]) -> Self {
        let is_little = self.has_mark && start.starts_with(&[0xFF, 0xFE]);
        let form = match self.form {
            Form::Utf16 { .. } if is_little => Form::Utf16 { is_little },
            Form::Utf32 { .. } if is_little => Form::Utf32 { is_little },
            _ => return self.clone(),
        };
        Self { name: self.name.clone(), form, has_mark: false }
    }

    /// Decodes a name. `None` if the bytes are not valid in this set.
    pub fn decode(&self, bytes: &[u8]) -> Option<String> {
        let encoding = match self.form {
            Form::Oem(page) => {
                return DECODING_TABLE_CP_MAP.get(&page)?.decode_string_checked(bytes);
            }
            Form::Utf32 { .. } => return None,
            Form::Utf8 | Form::Ascii => encoding_rs::UTF_8,
            Form::Utf16 { is_little: true } => encoding_rs::UTF_16LE,
            Form::Utf16 { is_little: false } => encoding_rs::UTF_16BE,
            Form::WithoutC1(encoding) | Form::Euc(encoding) | Form::Web(encoding) => encoding,
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
    }

    /// Adds `text` to `out`, or answers the first character that does not fit.
    fn encode(&self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        match self.form {
            Form::Utf8 => out.extend(text.as_bytes()),
            Form::Utf16 { is_little } => out.extend(text.encode_utf16().flat_map(if is_little {
                u16::to_le_bytes
            } else {
                u16::to_be_bytes
            })),
            Form::Utf32 { is_little } => {
                out.extend(text.chars().map(u32::from).flat_map(if is_little {
                    u32::to_le_bytes
                } else {
                    u32::to_be_bytes
                }))
            }
            Form::Web(encoding) => encode_web(encoding, text, out)?,
            _ => {
                for c in text.chars() {
                    if c.is_ascii() {
                        out.push(c as u8)
                    } else {
                        self.encode_other(c, out).ok_or(c)?
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds a character beyond ASCII, for the sets that are checked one character at a time.
    fn encode_other(&self, c: char, out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        let (encoding, lowest_byte) = match self.form {
            Form::Oem(page) => {
                out.push(*ENCODING_TABLE_CP_MAP.get(&page)?.get(&c)?);
                return Some(());
            }
            Form::WithoutC1(_) if c < '\u{A0}' => {
                out.push(c as u8);
                return Some(());
            }
            Form::WithoutC1(encoding) => (encoding, 0xA0),
            Form::Euc(encoding) => (encoding, 0xA1),
            _ => return None,
        };
        encode_web(encoding, c.encode_utf8(&mut [0; 4]), out).ok()?;
        out[start..].iter().all(|byte| *byte >= lowest_byte).then_some(())
    }
}

fn encode_web(encoding: &'static Encoding, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
    let mut encoder = encoding.new_encoder();
    let (start, room) =
        (out.len(), encoder.max_buffer_length_from_utf8_without_replacement(text.len()));
    out.resize(start + room.unwrap_or_default(), 0);
    let (result, _, written) =
        encoder.encode_from_utf8_without_replacement(text, &mut out[start..], true);
    out.truncate(start + written);
    match result {
        EncoderResult::Unmappable(c) => Err(c),
        _ => Ok(()),
    }
}

/// Turns UTF-8 that comes in chunks into another set. It writes no [`Charset::mark`].
pub struct Transcoder<'a> {
    charset: &'a Charset,
    /// The start of a character that the last chunk cut.
    pending: Vec<u8>,
    offset: usize,
}

impl<'a> Transcoder<'a> {
    pub fn new(charset: &'a Charset) -> Self {
        Self { charset, pending: Vec::new(), offset: 0 }
    }

    /// The next part of the output.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>> {
        self.pending.extend(chunk);
        let whole = match std::str::from_utf8(&self.pending) {
            Err(fault) if fault.error_len().is_some() => {
                return Err(self.not_utf8(fault.valid_up_to()));
            }
            Err(fault) => {
                std::str::from_utf8(&self.pending[..fault.valid_up_to()]).unwrap_or_default()
            }
            Ok(whole) => whole,
        };
        // A UTF-8 byte order mark says how the input is encoded and is no part of its text.
        let drops_mark = self.offset == 0 && self.charset.form != Form::Utf8;
        let text = whole.strip_prefix('\u{FEFF}').filter(|_| drops_mark).unwrap_or(whole);
        let mut out = Vec::with_capacity(text.len());
        self.charset.encode(text, &mut out).map_err(|c| {
            let (code, name) = (u32::from(c), &self.charset.name);
            Error::invalid(
                format!("the character {c:?} (U+{code:04X}) does not fit in {name}"),
                "Choose an encoding that has it, such as UTF-8, or remove it from the data.",
            )
        })?;
        let used = whole.len();
        self.pending.drain(..used);
        self.offset += used;
        Ok(out)
    }

    /// Checks that the input did not end inside a character.
    pub fn finish(self) -> Result<()> {
        if self.pending.is_empty() { Ok(()) } else { Err(self.not_utf8(0)) }
    }

    fn not_utf8(&self, position: usize) -> Error {
        Error::invalid(
            format!("the body is not UTF-8 text at byte {}", self.offset + position),
            "Send UTF-8, or leave `encoding` out to write the bytes as they are.",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds one byte at a time, so that every character is cut.
    fn encode(name: &str, text: &[u8]) -> Result<Vec<u8>> {
        let charset = Charset::try_from(name.to_owned()).unwrap();
        let (mut transcoder, mut out) = (Transcoder::new(&charset), charset.mark().to_vec());
        for byte in text {
            out.extend(transcoder.push(&[*byte])?);
        }
        transcoder.finish().map(|()| out)
    }

    #[test]
    fn writes_the_set_that_was_named() {
        let cases: &[(&str, &str, &[u8])] = &[
            ("ISO-8859-1", "\u{FEFF}é\u{80}", b"\xE9\x80"),
            ("windows-1252", "€", b"\x80"),
            ("UTF-16", "a🐘", b"\xFE\xFF\0a\xD8\x3D\xDC\x18"),
            ("utf-16le", "a", b"a\0"),
            ("UTF-32BE", "a", b"\0\0\0a"),
            ("Shift_JIS", "表", b"\x95\x5C"),
            ("IBM850", "ø", b"\x9B"),
            ("GB2312", "中", b"\xD6\xD0"),
        ];
        for (name, text, bytes) in cases {
            assert_eq!(encode(name, text.as_bytes()).unwrap(), *bytes, "{name}");
        }
    }

    #[test]
    fn refuses_what_does_not_fit() {
        for (name, text) in
            [("ISO-8859-1", "€"), ("latin5", "€"), ("US-ASCII", "é"), ("GB2312", "國")]
        {
            assert!(encode(name, text.as_bytes()).unwrap_err().message.contains(text), "{name}");
        }
        assert!(encode("UTF-8", b"ab\xFF").unwrap_err().message.contains("byte 2"));
        assert!(encode("UTF-16", b"a\xC3").unwrap_err().message.contains("byte 1"));
        assert!(Charset::try_from("klingon".to_owned()).unwrap_err().contains("klingon"));
    }
}
