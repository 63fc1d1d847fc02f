#!/bin/sh
# usage: mirror.sh [FLAG...] SOURCE_URL DESTINATION_URL
# Makes the destination equal to the source. If over 1,000 files would be deleted, none is.
set -eu
cd "$(dirname "$0")"

exec howdah --config howdah.toml distcp -update -delete --max-delete 1000 "$@"
