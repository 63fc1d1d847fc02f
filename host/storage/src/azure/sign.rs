//! Shared Key signatures.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::Mac;

use crate::http::Call;

pub(super) type Key = hmac::Hmac<sha2::Sha256>;

/// The standard headers, in the order in which they are signed. `content-length` is third.
const STANDARD_HEADERS: [&str; 11] = [
    "content-encoding",
    "content-language",
    "content-length",
    "content-md5",
    "content-type",
    "date",
    "if-modified-since",
    "if-match",
    "if-none-match",
    "if-unmodified-since",
    "range",
];

/// The value of the `Authorization` header.
pub(super) fn authorization(key: &Key, account: &str, call: &Call) -> String {
    let value = |name: &str| {
        call.headers
            .get(name)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned())
            .unwrap_or_default()
    };
    let mut text = format!("{}\n", call.method);
    for name in STANDARD_HEADERS {
        let length =
            Some(call.body_length()).filter(|length| name == "content-length" && *length > 0);
        text += &(length.map_or_else(|| value(name), |length| length.to_string()) + "\n");
    }
    let mut own: Vec<_> = call
        .headers
        .keys()
        .map(|name| name.as_str())
        .filter(|name| name.starts_with("x-ms-"))
        .collect();
    // The service sorts as .NET does, with `_` before the digits.
    own.sort_by_cached_key(|name| name.replace('_', "/"));
    for name in own {
        text += &format!("{name}:{}\n", value(name));
    }
    text += &format!("/{account}{}", call.url.path());
    for (name, value) in call
        .url
        .query_pairs()
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect::<BTreeMap<_, _>>()
    {
        text += &format!("\n{name}:{value}");
    }
    format!(
        "SharedKey {account}:{}",
        STANDARD.encode(key.clone().chain_update(text).finalize().into_bytes())
    )
}
