"""`transfer.py write FILE URL` or `transfer.py read URL`: one stream through the Python binding.

`transfer.py timed` takes a request on each line of standard input, with tabs between its words:
`run PIPELINE_JSON`, `write FILE URL` or `read URL [FILE]`. It answers each with its seconds, and
its count of outputs or of bytes.
"""

import os
import sys
import time
from pathlib import Path
from typing import BinaryIO

import howdah

CHUNK_BYTES = 1 << 20


def copy(source: BinaryIO, target: BinaryIO) -> int:
    total = 0
    while chunk := source.read(CHUNK_BYTES):
        total += target.write(chunk)
    return total


def perform(host: howdah.Host, words: list[str]) -> int:
    match words:
        case ["run", pipeline]:
            return len(host.run(pipeline).outputs)
        case ["write", file, url]:
            with Path(file).open("rb") as source, host.open(url, "wb") as target:
                return copy(source, target)
        case ["read", url]:
            return perform(host, [*words, os.devnull])
        case ["read", url, file]:
            with host.open(url, "rb") as source, Path(file).open("wb") as sink:
                return copy(source, sink)
        case _:
            sys.exit(__doc__)


def main(arguments: list[str]) -> None:
    with howdah.Host() as host:
        match arguments:
            case ["timed"]:
                for line in sys.stdin:
                    started = time.perf_counter()
                    count = perform(host, line.removesuffix("\n").split("\t"))
                    print(time.perf_counter() - started, count, flush=True)
            case ["read", url]:
                with host.open(url, "rb") as source:
                    copy(source, sys.stdout.buffer)
            case _:
                perform(host, arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
