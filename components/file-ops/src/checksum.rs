//! `checksum`: Hadoop's file checksums, from the server or from the content.

use std::io::Read;

use crc::{CRC_32_ISCSI, Crc, Table};
use howdah_sdk::Result;
use howdah_sdk::files::Access;
use howdah_sdk::io::{CHUNK, Reader, fill};
use howdah_sdk::messages::{self, Message};
use howdah_sdk::storage::{self, File};
use md5::{Digest, Md5};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::chores::Chore;
use crate::paths::{Paths, probes_its_paths};
use crate::transfer::HEAVY_BYTES;

const BYTES_PER_CRC: usize = 512;
/// For stores that have no blocks: Hadoop's default.
const BLOCK_SIZE: u64 = 128 << 20;
static CRC32C: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
enum Algorithm {
    #[default]
    #[serde(rename = "MD5MD5CRC")]
    Md5Md5Crc,
    #[serde(rename = "COMPOSITE-CRC32C")]
    CompositeCrc32c,
    #[serde(rename = "SHA-256")]
    Sha256,
}

#[derive(Deserialize, JsonSchema)]
pub struct Settings {
    #[serde(flatten)]
    paths: Paths,
    /// The default is what `hadoop fs -checksum` prints, and depends on the block size. The
    /// others depend only on the bytes.
    #[serde(default)]
    algorithm: Algorithm,
}

probes_its_paths!(Settings);

crate::operation!(
    Checksum(Settings),
    "checksum",
    "Gives each file's checksum, from its server where that can be asked",
    [Read, List],
    checksum
);

fn checksum(message: &Message, settings: &Settings) -> Result<()> {
    let summing =
        Summing { access: settings.paths.access().clone(), algorithm: settings.algorithm };
    settings.paths.spread(
        message,
        &summing,
        |chores, url, _| chores.add(url, ()),
        |url, summed| {
            let read = || summing.read(url, &File::open(&summing.access.place(url))?);
            messages::emit(&summed.map_or_else(read, Ok)?, None)
        },
    )
}

/// Getting a checksum, unless a large file must be read: many at once would need too much memory.
#[derive(Deserialize, Serialize)]
pub struct Summing {
    access: Access,
    algorithm: Algorithm,
}

impl Chore for Summing {
    type Item = ();
    type Outcome = Option<Value>;

    fn run(&self, url: &str, (): &()) -> Result<Option<Value>> {
        let at = self.access.place(url);
        if self.algorithm == Algorithm::Md5Md5Crc
            && let Some(given) = storage::get_checksum(&at)?
        {
            return Ok(Some(document(url, (given.algorithm, given.bytes), false)));
        }
        let file = File::open(&at)?;
        (file.length() < HEAVY_BYTES).then(|| self.read(url, &file)).transpose()
    }
}

impl Summing {
    fn read(&self, url: &str, file: &File) -> Result<Value> {
        let block_size =
            file.get_status().block_size.filter(|size| *size > 0).unwrap_or(BLOCK_SIZE);
        let (length, bytes) = (file.length(), file.read(0, u64::MAX));
        Ok(document(
            url,
            compute(self.algorithm, &mut Reader::new(&bytes), length, block_size)?,
            true,
        ))
    }
}

fn document(url: &str, (algorithm, bytes): (String, Vec<u8>), is_computed: bool) -> Value {
    json!({
        "path": url,
        "algorithm": algorithm,
        "bytes": hex::encode(&bytes),
        "length": bytes.len(),
        "computed": is_computed,
    })
}

fn for_each_chunk(input: &mut impl Read, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut buffer = vec![0; CHUNK];
    while let length @ 1.. = fill(input, &mut buffer)? {
        take(&buffer[..length]);
    }
    Ok(())
}

fn compute(
    algorithm: Algorithm,
    input: &mut impl Read,
    length: u64,
    block_size: u64,
) -> Result<(String, Vec<u8>)> {
    match algorithm {
        Algorithm::Sha256 => {
            let mut hash = sha2::Sha256::new();
            for_each_chunk(input, |chunk| hash.update(chunk))?;
            Ok(("SHA-256".into(), hash.finalize().to_vec()))
        }
        // Hadoop gives an empty file the MD5 form in both of its modes.
        Algorithm::CompositeCrc32c if length > 0 => {
            let mut crc = CRC32C.digest();
            for_each_chunk(input, |chunk| crc.update(chunk))?;
            Ok(("COMPOSITE-CRC32C".into(), crc.finalize().to_be_bytes().to_vec()))
        }
        _ => md5_of_block_md5s(input, length, block_size),
    }
}

fn md5_of_block_md5s(
    input: &mut impl Read,
    length: u64,
    block_size: u64,
) -> Result<(String, Vec<u8>)> {
    let (blocks, mut digests) = (length.div_ceil(block_size), Vec::new());
    for _ in 0..blocks {
        let mut block = Md5::new();
        let add = |chunk: &[u8]| {
            chunk
                .chunks(BYTES_PER_CRC)
                .for_each(|part| block.update(CRC32C.checksum(part).to_be_bytes()))
        };
        for_each_chunk(&mut input.take(block_size), add)?;
        digests.extend(block.finalize());
    }
    // Hadoop hashes the whole of a buffer that grows by doubling.
    digests.resize(digests.len().next_power_of_two().max(32), 0);
    let crcs_per_block = if blocks > 1 { block_size.div_ceil(BYTES_PER_CRC as u64) } else { 0 };
    let (bytes_per_crc, crc_name) =
        if length == 0 { (0, "CRC32") } else { (BYTES_PER_CRC as u32, "CRC32C") };
    let bytes =
        [&bytes_per_crc.to_be_bytes()[..], &crcs_per_block.to_be_bytes(), &Md5::digest(digests)]
            .concat();
    Ok((format!("MD5-of-{crcs_per_block}MD5-of-{bytes_per_crc}{crc_name}"), bytes))
}
