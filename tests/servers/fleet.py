"""The servers of a run folder, and the JSON file that describes them."""

import json
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from . import (
    adls,
    azurite,
    cache,
    gcs,
    hadoop,
    httpfs,
    minio,
    nginx,
    process,
    pyftpdlib,
    samba,
    secure_hadoop,
    sftp,
    vsftpd,
)

type Description = Mapping[str, Any]

# Each starts its processes with `process.spawn` in the folder given, and returns when they serve.
SERVERS: dict[str, Callable[..., Description]] = {
    "hadoop": hadoop.start,
    "secure_hadoop": secure_hadoop.start,
    "fragile_hadoop": hadoop.start_fragile,
    "httpfs": httpfs.start,
    "azurite": azurite.start,
    "adls": adls.start,
    "minio": minio.start,
    "gcs": gcs.start,
    "sftp": sftp.start,
    "vsftpd": vsftpd.start,
    "pyftpdlib": pyftpdlib.start,
    "samba": samba.start,
    "nginx": nginx.start,
}
# A gateway is also given the description of the server behind it, which is listed earlier above.
BEHIND = {"httpfs": "hadoop", "gcs": "minio"}

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def manifest(folder: Path) -> Path:
    """The file that HOWDAH_TEST_SERVERS names."""
    return folder / "servers.json"


def describe(folder: Path) -> dict[str, Description]:
    return dict(json.loads(manifest(folder).read_text())) if manifest(folder).exists() else {}


def start(folder: Path, names: Collection[str]) -> None:
    """Start, side by side, those of `names` that are not running: all of them, or none."""
    wanted = {*names, *(BEHIND[name] for name in names if name in BEHIND)}
    stop(folder, wanted - {n for n in describe(folder) if process.all_running(folder / n)})
    running = describe(folder)
    missing = [name for name in SERVERS if name in wanted and name not in running]
    starts: dict[str, Future[Description]] = {}

    def described(name: str) -> Description:
        return running[name] if name in running else starts[name].result()

    def start_one(name: str) -> Description:
        (folder / name).mkdir(parents=True)
        behind = [described(BEHIND[name])] if name in BEHIND else []
        return SERVERS[name](folder / name, *behind)

    pool = ThreadPoolExecutor(len(SERVERS))
    try:
        for name in missing:
            starts[name] = pool.submit(start_one, name)
        for started in as_completed(starts.values()):
            started.result()
        _publish(folder, running | {name: described(name) for name in missing})
    except BaseException:
        with _uninterrupted():
            process.abandoned.set()
            pool.shutdown()
            stop(folder, missing)
        raise
    # Idle threads would take the signals that `_uninterrupted` holds back.
    pool.shutdown()


def stop(folder: Path, names: Collection[str]) -> None:
    """End these servers and the gateways in front of them, and delete their data."""
    ending = {*names, *(gateway for gateway, behind in BEHIND.items() if behind in names)}
    with _uninterrupted():
        _publish(folder, {n: d for n, d in describe(folder).items() if n not in ending})
        for name in ending:
            process.kill_all(folder / name)
            shutil.rmtree(folder / name, ignore_errors=True)


@contextmanager
def temporary() -> Iterator[Path]:
    """A run folder of its own, whose servers are stopped at the end."""
    runs = cache.folder() / "runs"
    runs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=runs))
    try:
        yield folder
    finally:
        with _uninterrupted():
            stop(folder, SERVERS)
            shutil.rmtree(folder, ignore_errors=True)


def unwind_on_signals() -> None:
    """Turn a request to end into an exception, so that the servers are stopped on the way out."""

    def unwind(number: int, _frame: object) -> None:
        # A second Ctrl-C must not leave a server behind.
        for ending in ENDING_SIGNALS:
            signal.signal(ending, signal.SIG_IGN)
        sys.exit(128 + number)

    for ending in ENDING_SIGNALS:
        signal.signal(ending, unwind)


def _publish(folder: Path, descriptions: Mapping[str, Description]) -> None:
    """Replace the manifest in one step, since tests may be reading it."""
    folder.mkdir(exist_ok=True)
    partial = manifest(folder).with_suffix(".partial")
    partial.write_text(json.dumps(descriptions, indent=2) + "\n")
    partial.replace(manifest(folder))


@contextmanager
def _uninterrupted() -> Iterator[None]:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
