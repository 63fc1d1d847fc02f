//! Archives made byte by byte, so that each field can be wrong.

use std::io::Write;

#[derive(Clone, Default)]
pub struct Entry {
    pub name: Vec<u8>,
    pub data: Vec<u8>,
    pub method: u16,
    pub flags: u16,
    pub crc32: u32,
    pub length: u64,
    pub unix_mode: u32,
    pub extra: Vec<u8>,
    /// Puts the lengths and the offset in a zip64 field.
    pub is_zip64: bool,
    /// Points the directory at this offset, and writes no data of its own.
    pub alias_of: Option<u64>,
}

impl Entry {
    pub fn stored(name: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Self {
        let data = content.as_ref().to_vec();
        let (crc32, length) = (crc32fast::hash(&data), data.len() as u64);
        Self {
            name: name.as_ref().into(),
            data,
            crc32,
            length,
            unix_mode: 0o100_644,
            ..Self::default()
        }
    }

    pub fn deflated(name: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Self {
        let mut encoder =
            flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(content.as_ref()).unwrap();
        Self { data: encoder.finish().unwrap(), method: 8, ..Self::stored(name, content) }
    }

    /// `mib` MiB of zeros, made by repeating one flushed block.
    pub fn zeros(name: &str, mib: usize) -> Self {
        let (zeros, mut block) = (vec![0; 1 << 20], Vec::with_capacity(1 << 16));
        let mut compress = flate2::Compress::new(flate2::Compression::best(), false);
        compress.compress_vec(&zeros, &mut block, flate2::FlushCompress::Full).unwrap();
        let (mut crc, mut one) = (crc32fast::Hasher::new(), crc32fast::Hasher::new());
        one.update(&zeros);
        (0..mib).for_each(|_| crc.combine(&one));
        let data = [block.repeat(mib), vec![3, 0]].concat();
        Self {
            data,
            method: 8,
            crc32: crc.finalize(),
            length: (mib as u64) << 20,
            is_zip64: true,
            ..Self::stored(name, "")
        }
    }

    pub fn damaged(self) -> Self {
        Self { crc32: self.crc32 ^ 1, ..self }
    }
}

macro_rules! le {
    ($($field:expr),+) => { [$(&$field.to_le_bytes()[..]),+].concat() };
}

/// An archive with zip64 end records only if it needs them.
pub fn archive(entries: &[Entry]) -> Vec<u8> {
    build(entries, (entries.len() >= 0xFFFF).then_some(1))
}

/// With `zip64_disks`, writes zip64 end records whose locator has that count of disks.
pub fn build(entries: &[Entry], zip64_disks: Option<u32>) -> Vec<u8> {
    let (mut out, mut directory) = (Vec::new(), Vec::new());
    for entry in entries {
        let (offset, packed) =
            (entry.alias_of.unwrap_or(out.len() as u64), entry.data.len() as u64);
        let narrow = |value: u64| if entry.is_zip64 { u32::MAX } else { value as u32 };
        let start = le!(45u16, entry.flags, entry.method, 0x6000u16, 0x5E21u16);
        let sizes = le!(entry.crc32, narrow(packed), narrow(entry.length));
        if entry.alias_of.is_none() {
            let has_descriptor = entry.flags & 8 != 0;
            let local_sizes = if has_descriptor { vec![0; 12] } else { sizes.clone() };
            out.extend(
                [
                    b"PK\x03\x04",
                    &start[..],
                    &local_sizes,
                    &le!(entry.name.len() as u16, 0u16),
                    &entry.name,
                    &entry.data,
                ]
                .concat(),
            );
            out.extend(if has_descriptor {
                [b"PK\x07\x08", &sizes[..]].concat()
            } else {
                Default::default()
            });
        }
        let zip64 = entry.is_zip64.then(|| le!(1u16, 24u16, entry.length, packed, offset));
        let extra = [zip64.unwrap_or_default(), entry.extra.clone()].concat();
        let rest = le!(
            entry.name.len() as u16,
            extra.len() as u16,
            0u16,
            0u32,
            entry.unix_mode << 16,
            narrow(offset)
        );
        directory.extend(
            [b"PK\x01\x02\x2D\x03", &start[..], &sizes, &rest, &entry.name, &extra].concat(),
        );
    }
    let (count, start, length) = (entries.len() as u64, out.len() as u64, directory.len() as u64);
    out.extend(directory);
    if let Some(disks) = zip64_disks {
        out.extend(
            [b"PK\x06\x06", &le!(44u64, 45u16, 45u16, 0u64, count, count, length, start)[..]]
                .concat(),
        );
        out.extend([b"PK\x06\x07", &le!(0u32, start + length, disks)[..]].concat());
    }
    let count = if zip64_disks.is_some() { u16::MAX } else { count as u16 };
    out.extend(
        [b"PK\x05\x06", &le!(0u32, count, count, length as u32, start as u32, 0u16)[..]].concat(),
    );
    out
}

/// Deflated entries from names and contents.
pub fn of(files: &[(&str, &str)]) -> Vec<u8> {
    archive(&files.iter().map(|(name, content)| Entry::deflated(name, content)).collect::<Vec<_>>())
}

/// `count` small entries, each of which holds its own number.
pub fn numbered(count: usize) -> Vec<Entry> {
    (0..count)
        .map(|number| {
            Entry::stored(format!("{}/{number}.txt", number / 1000), format!("{number}\n"))
        })
        .collect()
}
