"""One of each server, kept in a run folder with the JSON file that describes them."""

import json
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from . import cache, hadoop, process

type Description = dict[str, str]

# Each starts its processes with `process.spawn` in the folder given, and returns when they serve.
SERVERS: dict[str, Callable[[Path], Description]] = {
    "hadoop": hadoop.start,
}

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def manifest(folder: Path) -> Path:
    """The file that HOWDAH_TEST_SERVERS names."""
    return folder / "servers.json"


def describe(folder: Path) -> dict[str, Description]:
    return dict(json.loads(manifest(folder).read_text()))


def is_running(folder: Path) -> bool:
    return (
        manifest(folder).exists()
        and describe(folder).keys() == SERVERS.keys()
        and process.all_running(folder)
    )


def start(folder: Path) -> None:
    """Start every server, or leave none running."""
    try:
        descriptions = {}
        for name, start_server in SERVERS.items():
            (folder / name).mkdir(parents=True)
            descriptions[name] = start_server(folder / name)
        manifest(folder).write_text(json.dumps(descriptions, indent=2) + "\n")
    except BaseException:
        stop(folder)
        raise


def stop(folder: Path) -> None:
    """End the servers and delete their data."""
    # A second Ctrl-C must not leave a server behind.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        process.kill_all(folder)
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def temporary() -> Iterator[Path]:
    """Fresh servers in a run folder of their own."""
    runs = cache.folder() / "runs"
    runs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=runs))
    try:
        start(folder)
        yield folder
    finally:
        stop(folder)


def unwind_on_signals() -> None:
    """Turn a request to end into an exception, so that the servers are stopped on the way out."""
    for ending in ENDING_SIGNALS:
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
