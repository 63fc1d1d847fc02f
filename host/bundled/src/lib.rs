//! The WebAssembly components that ship with Howdah, built from `components/` by
//! `./dev components`. They are stored here so that building Howdah needs no wasm target.

/// The bundled plugins, by name.
pub const PLUGINS: [(&str, &[u8]); 4] = [
    ("file-ops", include_bytes!("../wasm/file-ops.wasm")),
    ("writer", include_bytes!("../wasm/writer.wasm")),
    ("zip-reader", include_bytes!("../wasm/zip-reader.wasm")),
    ("zip-writer", include_bytes!("../wasm/zip-writer.wasm")),
];

/// The JavaScript engine behind expressions.
pub const EXPRESSION: &[u8] = include_bytes!("../wasm/expression.wasm");
