//! The WebAssembly components that ship with Howdah, built from `components/` by
//! `./dev components`. They are stored here so that building Howdah needs no wasm target.

/// A built component.
#[derive(Clone, Copy)]
pub struct Component {
    /// Its bytes.
    pub wasm: &'static [u8],
    /// Their SHA-256, in hexadecimal.
    pub sha256: &'static str,
}

macro_rules! component {
    ($file:literal) => {
        Component { wasm: include_bytes!(concat!("../wasm/", $file)), sha256: env!($file) }
    };
}

/// The bundled plugins, by name.
pub static PLUGINS: [(&str, Component); 4] = [
    ("file-ops", component!("file-ops.wasm")),
    ("writer", component!("writer.wasm")),
    ("zip-reader", component!("zip-reader.wasm")),
    ("zip-writer", component!("zip-writer.wasm")),
];

/// The JavaScript engine behind expressions.
pub static EXPRESSION: Component = component!("expression.wasm");
