"""`transfer.py write FILE URL` or `transfer.py read URL`: one stream through the Python binding."""

import shutil
import sys
from pathlib import Path

import howdah

CHUNK_BYTES = 1 << 20


def main(arguments: list[str]) -> None:
    with howdah.Host() as host:
        match arguments:
            case ["write", file, url]:
                with Path(file).open("rb") as source, host.open(url, "wb") as target:
                    shutil.copyfileobj(source, target, CHUNK_BYTES)
            case ["read", url]:
                with host.open(url, "rb") as source:
                    shutil.copyfileobj(source, sys.stdout.buffer, CHUNK_BYTES)
            case _:
                sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
