//! TOML as JSON values.

use howdah_storage::{Error, Result};
use serde_json::{Map, Number, Value};
use toml::de::{DeTable, DeValue};

use super::{Document, child};

pub(super) fn read(text: &str, document: &mut Document) -> Result<Value> {
    // The parser's full report would quote the line, which may hold a secret.
    let table = DeTable::parse(text).map_err(|fault| {
        let error = Error::invalid(fault.message().trim()).fix(match fault.message() {
            cause if cause.contains("recurs") => "Nest it less deeply.",
            _ => "Correct the TOML there. Look for text without straight quotes, and for stray or invisible characters.",
        });
        document.at_offset(fault.span().map_or(0, |span| span.start), error)
    })?;
    convert(&DeValue::Table(table.into_inner()), "", document)
}

fn convert(value: &DeValue, pointer: &str, document: &mut Document) -> Result<Value> {
    let number = match value {
        DeValue::String(text) => return Ok(text.as_ref().into()),
        DeValue::Boolean(truth) => return Ok((*truth).into()),
        DeValue::Datetime(time) => return Ok(time.to_string().into()),
        // As a number 0o640 would be 416, which reads as another mode.
        DeValue::Integer(integer) if integer.radix() == 8 => {
            return Ok(format!("{:0>3}", integer.as_str()).into());
        }
        DeValue::Integer(integer) => {
            i64::from_str_radix(integer.as_str(), integer.radix()).ok().map(Number::from)
        }
        DeValue::Float(float) => float.as_str().parse().ok().and_then(Number::from_f64),
        DeValue::Array(items) => {
            let items = items.iter().enumerate().map(|(index, item)| {
                let pointer = child(pointer, &index.to_string());
                document.place(&pointer, item.span().start)?;
                convert(item.get_ref(), &pointer, document)
            });
            return items.collect();
        }
        DeValue::Table(table) => {
            let mut object = Map::new();
            for (key, item) in table {
                let pointer = child(pointer, key.get_ref());
                document.place(&pointer, key.span().start)?;
                object.insert(
                    key.get_ref().to_string(),
                    convert(item.get_ref(), &pointer, document)?,
                );
            }
            return Ok(object.into());
        }
    };
    number
        .map(Value::Number)
        .ok_or_else(|| document.at(pointer, Error::invalid("the number is out of range")))
}
