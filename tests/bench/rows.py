"""The work that is timed, and how each tool does it best."""

from collections.abc import Callable
from functools import partial

from . import (
    binding_rows,
    far_rows,
    file_rows,
    first_rows,
    http_rows,
    operation_rows,
    store_rows,
    sweep_rows,
)
from .data import MIB, File
from .harness import HOWDAH, Arguments, Command, Contender, Row
from .stage import Stage

LINE_BYTES = 100


def write(stage: Stage, file: File, *, peers: bool = True) -> Row:
    url = f"{stage.hdfs_out}/file"
    rclone = ("rclone", "copyto", "--no-check-dest", file.path, stage.remote(url))
    contenders = [
        Contender(
            HOWDAH,
            Command([stage.howdah, "write", url], stdin=file.path),
            slow_rounds=None if peers else 1,
        ),
        Contender("hadoop fs -put", stage.bulk_fs("-put", "-f", file.path, url)),
        Contender("rclone copyto", rclone),
    ]
    return Row(
        contenders if peers else contenders[:1],
        work=(file.size / MIB, "MiB") if file.size >= MIB else None,
        check=lambda: stage.check_hdfs_file(url, file),
        repeats=1 if file.size >= MIB else 3,
    )


def read(stage: Stage, file: File, *, peers: bool = True) -> Row:
    url = stage.on_hdfs(file.path)
    contenders = [
        Contender(HOWDAH, [stage.howdah, "cat", url]),
        Contender("hadoop fs -cat", stage.bulk_fs("-cat", url)),
        Contender("rclone cat", ["rclone", "cat", "--buffer-size=0", stage.remote(url)]),
    ]
    return Row(
        contenders if peers else contenders[:1],
        work=(file.size / MIB, "MiB"),
        stdout=file.sha256,
        max_rounds=None if peers else 1,
        repeats=3 if peers else 1,
    )


def inflate(stage: Stage) -> Row:
    archive = stage.data.csv_zip
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", archive.path, "--test"]),
            Contender("bsdtar -xO", ["bsdtar", "-xOf", archive.path]),
        ],
        work=(archive.unpacked_size / MIB, "MiB"),
        stdout=archive.sha256_of_all(),
        silent=[HOWDAH],
    )


def unzip_within_hdfs(stage: Stage) -> Row:
    archive = stage.data.csv_zip
    source, target = stage.on_hdfs(archive.path), f"{stage.hdfs_out}/files"
    copy, unpacked = stage.local_out / "copy.zip", stage.local_out / "files"

    def by_way_of_disk(name: str, *unpack: Arguments) -> Contender:
        return Contender(
            f"hadoop fs -get, {name}, -put -t 32",
            stage.bulk_fs("-get", source, copy),
            *unpack,
            stage.bulk_fs("-put", "-t", "32", unpacked, target),
        )

    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", source, "--to", target]),
            by_way_of_disk("unzip", ["unzip", "-q", copy, "-d", unpacked]),
            by_way_of_disk("bsdtar", ["mkdir", unpacked], ["bsdtar", "-xf", copy, "-C", unpacked]),
        ],
        work=(archive.unpacked_size / MIB, "MiB"),
        check=lambda: stage.check_hdfs_folder(target, archive.digests),
    )


def small_files(stage: Stage) -> Row:
    archive = stage.data.stored_zip
    target = f"{stage.hdfs_out}/files"
    put = (stage.hadoop, "fs", "-put", "-t")
    rclone = ("rclone", "copy", "--no-check-dest", "--transfers", "128")
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", archive.path, "--to", target]),
            Contender("hadoop fs -put -t 64", [*put, "64", archive.folder, target], slow_rounds=2),
            Contender(
                "hadoop fs -put -t 128", [*put, "128", archive.folder, target], slow_rounds=2
            ),
            # It takes most of a minute, with 64 transfers or with 256.
            Contender(
                "rclone --transfers 128",
                [*rclone, archive.folder, stage.remote(target)],
                slow_rounds=1,
                long=True,
            ),
        ],
        work=(len(archive.entries), "files"),
        check=lambda: stage.check_hdfs_folder(target, archive.digests),
        max_rounds=3,
    )


def one_entry_from_hdfs(stage: Stage) -> Row:
    path, wanted = stage.data.large_zip
    url, copy, name = stage.on_hdfs(path), stage.local_out / "copy.zip", wanted.path.name
    get = stage.bulk_fs("-get", url, copy)
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", url, "--filter", name]),
            Contender("hadoop fs -get, unzip -p", get, ["unzip", "-p", copy, name]),
        ],
        stdout=wanted.sha256,
    )


def one_entry_from_disk(stage: Stage) -> Row:
    path, wanted = stage.data.large_zip
    name = wanted.path.name
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", path, "--filter", name]),
            Contender("bsdtar -xO", ["bsdtar", "--fast-read", "-xOf", path, name]),
            Contender("unzip -p", ["unzip", "-p", path, name]),
        ],
        stdout=wanted.sha256,
    )


def handle_writes(stage: Stage, *, mode: str, hdfs: bool) -> Row:
    folder = stage.hdfs_out if hdfs else stage.local_out.as_uri()
    log = f"{folder}/events.log"
    count = stage.data.scaled(5000 if mode == "sync" else 20_000)
    contenders = [Contender(HOWDAH, [stage.handle_writes, folder, str(count), mode])]
    if hdfs and mode == "sync":
        synced_writes = [stage.hadoop, stage.java("SyncedWrites"), log, str(count)]
        contenders.append(Contender("Java client, hsync", synced_writes))
    return Row(
        contenders,
        work=(count, "writes"),
        check=lambda: stage.check_lines(log, count, LINE_BYTES),
    )


# By the name of their table in docs/performance.md.
TABLES: dict[str, dict[str, Callable[[Stage], Row]]] = {
    "hdfs": {
        "write 1 GiB to HDFS": lambda stage: write(stage, stage.data.large_file),
        "read 1 GiB from HDFS": lambda stage: read(stage, stage.data.large_file),
        "write 4 KiB to HDFS": lambda stage: write(stage, stage.data.small_file),
        "2,000 files of 4 KiB to HDFS": small_files,
        "handle writes to disk, sync": partial(handle_writes, mode="sync", hdfs=False),
        "handle writes to disk, async": partial(handle_writes, mode="async", hdfs=False),
        "handle writes to HDFS, sync": partial(handle_writes, mode="sync", hdfs=True),
        "handle writes to HDFS, async": partial(handle_writes, mode="async", hdfs=True),
        **file_rows.ROWS,
    },
    "zip": {
        "unzip 32 CSV files: inflate and check": inflate,
        "unzip 32 CSV files to disk": lambda stage: sweep_rows.unzip(stage, stage.data.csv_zip),
        "unzip 32 CSV files from HDFS to HDFS": unzip_within_hdfs,
        "unzip 10,000 small entries to disk": lambda stage: sweep_rows.unzip(
            stage, stage.data.many_zip
        ),
        "one entry of a 1 GiB ZIP on HDFS": one_entry_from_hdfs,
        "one entry of a 1 GiB ZIP on disk": one_entry_from_disk,
    },
    "stores": http_rows.ROWS | store_rows.ROWS,
    "delay": far_rows.ROWS,
    "bindings": binding_rows.ROWS,
    "first-run": first_rows.ROWS,
    "operations": operation_rows.ROWS,
    "sweep": sweep_rows.ROWS,
    "memory": {
        "memory: write 5 GiB to HDFS": lambda stage: write(
            stage, stage.data.huge_file, peers=False
        ),
        "memory: read 5 GiB from HDFS": lambda stage: read(
            stage, stage.data.huge_file, peers=False
        ),
        **file_rows.MEMORY_ROWS,
    },
}
# These take minutes, so they need `--long`.
LONG = [title for title in file_rows.MEMORY_ROWS if "1,000,000" in title]
