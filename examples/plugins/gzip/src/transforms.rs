//! Compresses and decompresses gzip files.

use std::io::{self, BufRead, Write};

use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::Transform;

const DEFAULT_LEVEL: u32 = 6;

pub const ALL: &[Transform] = &[
    Transform {
        name: "compress",
        summary: "Compresses each body, and adds `.gz` to its name",
        settings_schema: || {
            json!({
                "type": "object",
                "properties": {
                    "level": {
                        "type": "integer",
                        "minimum": 1,
                        "maximum": 9,
                        "default": DEFAULT_LEVEL,
                        "description": "From 1, the fastest, to 9, the smallest.",
                    },
                },
                "additionalProperties": false,
            })
        },
        rename: |name| format!("{name}.gz"),
        convert: compress,
    },
    Transform {
        name: "decompress",
        summary: "Decompresses each body, and takes `.gz` off its name",
        settings_schema: || json!({"type": "object", "additionalProperties": false}),
        rename: |name| name.strip_suffix(".gz").unwrap_or(name).to_owned(),
        convert: decompress,
    },
];

fn compress(settings: &Value, input: &mut dyn BufRead, output: &mut dyn Write) -> io::Result<()> {
    // To JSON Schema, 9.0 is an integer too.
    let level = settings["level"].as_f64().map_or(DEFAULT_LEVEL, |level| level as u32);
    let mut encoder = GzEncoder::new(output, Compression::new(level));
    io::copy(input, &mut encoder)?;
    encoder.try_finish()
}

fn decompress(_: &Value, input: &mut dyn BufRead, output: &mut dyn Write) -> io::Result<()> {
    // Joined gzip files are a gzip file too, and the plain decoder would stop after the first.
    io::copy(&mut MultiGzDecoder::new(input), output).map(drop)
}
