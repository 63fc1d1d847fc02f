//! Sizes and durations as people write them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum NumberOrText {
    Number(f64),
    Text(String),
}

/// A number of bytes, or text such as `128MiB`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq, Eq)]
#[serde(try_from = "NumberOrText")]
pub struct Size(pub u64);

impl TryFrom<NumberOrText> for Size {
    type Error = String;

    fn try_from(value: NumberOrText) -> Result<Self, String> {
        let text = match value {
            NumberOrText::Number(number) => number.to_string(),
            NumberOrText::Text(text) => text,
        };
        let bytes = parse_size::parse_size(text.trim());
        bytes.map(Self).map_err(|_| format!("`{text}` is not a size such as 4096 or \"128MiB\""))
    }
}

/// A number of seconds, or text such as `5m`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(try_from = "NumberOrText")]
pub struct Seconds(pub f64);

impl Seconds {
    pub fn millis(self) -> u64 {
        (self.0 * 1000.0).ceil() as u64
    }
}

impl TryFrom<NumberOrText> for Seconds {
    type Error = String;

    fn try_from(value: NumberOrText) -> Result<Self, String> {
        let (seconds, text) = match value {
            NumberOrText::Number(number) => (Some(number), number.to_string()),
            // To the parser `M` is months, which nobody means here.
            NumberOrText::Text(text) => {
                let lower = text.trim().to_lowercase();
                let span = || Some(humantime::parse_duration(&lower).ok()?.as_secs_f64());
                (lower.parse().ok().or_else(span), text)
            }
        };
        let seconds = seconds.filter(|seconds| seconds.is_finite() && *seconds >= 0.0);
        seconds.map(Self).ok_or(format!("`{text}` is not a duration such as 30 or \"5m\""))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn sizes() {
        for (typed, bytes) in [(json!(10), 10), (json!("128MiB"), 128 << 20), (json!("1 kb"), 1000)]
        {
            assert_eq!(from_value::<Size>(typed).unwrap(), Size(bytes));
        }
        assert!(from_value::<Size>(json!(-1)).is_err());
        assert!(from_value::<Size>(json!("big")).is_err());
    }

    #[test]
    fn durations() {
        for (typed, ms) in [(json!(0.25), 250), (json!("5M"), 300_000), (json!("30"), 30_000)] {
            assert_eq!(from_value::<Seconds>(typed).unwrap().millis(), ms);
        }
        assert!(from_value::<Seconds>(json!(-1)).is_err());
        assert!(from_value::<Seconds>(json!("soon")).is_err());
    }
}
