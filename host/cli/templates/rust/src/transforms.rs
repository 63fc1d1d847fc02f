//! What the plugin does. Each transform is one of its operations.

use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

use crate::Transform;

pub const ALL: &[Transform] = &[Transform {
    name: "filter",
    summary: "Keeps the lines that contain a text",
    settings_schema: || {
        json!({
            "type": "object",
            "properties": {
                "containing": {"type": "string", "description": "The text to look for."},
            },
            "required": ["containing"],
            "additionalProperties": false,
        })
    },
    rename: str::to_owned,
    convert: filter,
}];

fn filter(settings: &Value, input: &mut dyn BufRead, output: &mut dyn Write) -> io::Result<()> {
    let wanted = settings["containing"].as_str().unwrap_or_default();
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        if line.contains(wanted) {
            output.write_all(line.as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}
