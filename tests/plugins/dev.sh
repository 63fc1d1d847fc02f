# shellcheck shell=bash
# Sourced by ./dev: lints and tests for the plugin templates, the example plugins and the Node host.

# Only for subshells, since it puts the pinned Rust first on PATH.
use_plugin_tools() {
    use_tools
    provide node "${NODE_PACKAGES[@]}"
    expose node node npm npx
    provide "rust-$WASM_RUST" "rust=$WASM_RUST" "rust-std-$WASM_TARGET=$WASM_RUST"
    install_once plugin-npm from_npm_project tests/plugins/npm \
        "$(cksum <tests/plugins/npm/package-lock.json)"
    export PATH=$CACHE/rust-$WASM_RUST/bin:$CACHE/plugin-npm/node_modules/.bin:$PATH
    export CARGO_TARGET_DIR=$CACHE/target-plugins CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
    # The projects' own installs then come from what the one above has fetched.
    export npm_config_prefer_offline=true
}

# from_npm_project PREFIX FOLDER CHECKSUM: the checksum is there for install_once's stamp.
from_npm_project() {
    cp -R "$2" "$1"
    (cd "$1" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
}

# lay_out_plugin FOLDER LANGUAGE [EXAMPLE]: as `howdah plugin new` does, which lints cannot wait for.
lay_out_plugin() {
    cp -R "host/cli/templates/$2" "$1"
    cp -R wit "$1/wit"
    if [[ $2 == rust ]]; then
        mv "$1/Cargo.toml.in" "$1/Cargo.toml"
        cp examples/plugins/gzip/Cargo.lock "$1"
    fi
    [[ -z ${3:-} ]] || cp -R "examples/plugins/$3/." "$1"
}

lint_rust_plugin() (
    cd "$1" || exit
    cargo fmt --check
    # The release profile, so that the tests' builds find the macros compiled.
    cargo clippy --quiet --release --target "$WASM_TARGET" "${@:2}" -- -D warnings
)

lint_python_plugin() (
    cd "$1" || exit
    "$CACHE/plugin-python/bin/componentize-py" --quiet --wit-path wit --world plugin bindings bindings
    MYPYPATH=bindings mypy --strict --follow-imports silent --cache-dir .mypy_cache src
)

lint_javascript_plugin() (
    cd "$1" || exit
    jco guest-types wit --world-name plugin --out-dir bindings --quiet
    tsc --project jsconfig.json
)

lint_plugins() (
    use_plugin_tools
    install_once plugin-python from_pypi "$(grep -v '^#' host/cli/templates/python/requirements.txt)"
    shellcheck tests/plugins/dev.sh host/cli/templates/*/build
    ruff check --quiet host/cli/templates examples/plugins tests/plugins
    ruff format --quiet --check host/cli/templates examples/plugins tests/plugins
    mypy --package plugins

    # Copies, since the checks need generated bindings. In this folder they also find node_modules.
    copies=$(mktemp -d "$CACHE/plugin-npm/lint.XXXXXX")
    trap 'rm -rf "$copies"' EXIT
    cp rustfmt.toml tests/plugins/npm/eslint.config.js "$copies"
    cp -R tests/plugins/node-host "$copies"
    for pair in rust:gzip python:mask-csv javascript:csv-to-jsonl; do
        language=${pair%:*} example=${pair#*:}
        lay_out_plugin "$copies/$language" "$language"
        lay_out_plugin "$copies/$example" "$language" "$example"
        "lint_${language}_plugin" "$copies/$language"
        "lint_${language}_plugin" "$copies/$example" --locked
    done
    jco transpile host/bundled/wasm/writer.wasm --instantiation sync --quiet \
        --out-dir "$copies/node-host/writer"
    tsc --project "$copies/node-host/jsconfig.json"
    cd "$copies" && eslint --max-warnings 0 .
)

# test_plugins [TEST...]: all of them, or those named as in plugins.test_examples.Gzip.
test_plugins() (
    [[ -x ${HOWDAH_BIN:-} ]] || die "HOWDAH_BIN must name a built howdah"
    use_plugin_tools
    (($#)) || set -- discover --start-directory tests/plugins --top-level-directory tests
    HOWDAH_BIN=$HOWDAH_BIN PYTHONPATH=tests python3 -m unittest "$@"
)
