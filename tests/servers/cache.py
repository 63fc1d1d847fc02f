"""The folder in which `./dev` keeps what it installs and runs."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def folder() -> Path:
    try:
        return Path(os.environ["HOWDAH_DEV_CACHE"])
    except KeyError:
        raise SystemExit("HOWDAH_DEV_CACHE is not set: run this through ./dev") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other runs of `./dev` from working on `path` at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
