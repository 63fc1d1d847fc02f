#!/usr/bin/env bash
# usage: partner-zip.sh FOLDER_URL
# Loads each archive that waits in the partner's folder. A bad one stays, and holds up no other.
set -euo pipefail
cd "$(dirname "$0")"

howdah --config howdah.toml ls -C --allow-empty "$1/*.zip" | {
    status=0
    while IFS= read -r url; do
        name=$(basename "$url" .zip)
        howdah --config howdah.toml run partner-zip.toml -p "name=$name" </dev/null || status=$?
    done
    exit "$status"
}
