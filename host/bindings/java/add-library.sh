#!/bin/sh
# add-library.sh FOLDER: copy the native library there, building it unless HOWDAH_LIBRARY names one.
set -eu

case $(uname) in
Darwin) name=libhowdah.dylib ;;
*) name=libhowdah.so ;;
esac

library=${HOWDAH_LIBRARY:-}
if [ -z "$library" ]; then
    cd "$(dirname "$0")/../../.."
    target=${CARGO_TARGET_DIR:-target}
    cargo build --locked --release -p howdah-c --target-dir "$target"
    library=$target/release/$name
fi
mkdir -p "$1"
cp "$library" "$1/$name"
