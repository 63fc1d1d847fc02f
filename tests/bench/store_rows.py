"""One large file and many small ones, to and from S3 and the file servers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import stores
from .data import MIB, File, Tree
from .harness import HOWDAH, Contender, Row
from .http_rows import CURL
from .stage import Stage
from .stores import Store

# rclone is spared its temporary names and its second reading of each file.
RCLONE = ("rclone", "copyto", "--no-check-dest", "--ignore-checksum", "--inplace")


@dataclass(frozen=True)
class Protocol:
    store: Callable[[Stage], Store]
    # Small files at once. For rclone, the best of 2, 4, 8, 16 and 64 on two cores.
    transfers: int
    # Whether rclone can write one file in several streams.
    splits_uploads: bool = False
    # Behind a proxy the inputs are smaller, and rclone is also tried with four times the transfers.
    far: bool = False
    # Whether rclone takes so long over small files that it runs once.
    slow_puts: bool = False
    slow_gets: bool = False

    def file(self, stage: Stage) -> File:
        return stage.data.modest_file if self.far else stage.data.medium_file

    def tree(self, stage: Stage) -> Tree:
        return stage.data.hundred_tree if self.far else stage.data.thousand_tree


S3 = Protocol(stores.s3, 8, splits_uploads=True)
SFTP = Protocol(stores.sftp, 4)
FTP = Protocol(stores.ftp, 8, slow_gets=True)
SMB = Protocol(stores.smb, 16, splits_uploads=True)
HTTP = Protocol(stores.http, 4)


def put_large(stage: Stage, protocol: Protocol) -> Row:
    store, file = protocol.store(stage), protocol.file(stage)
    store.empty_each_run()
    url = f"{store.url}/out/file"
    if protocol is HTTP:
        peers = [Contender("curl -T", [*CURL, "-T", file.path, url])]
    else:
        peers = _in_streams(file, file.path, f"{store.remote}/out/file")
        peers = peers if protocol.splits_uploads else peers[:1]
    return Row(
        [Contender(HOWDAH, [*store.howdah, "put", file.path, url]), *peers],
        work=(file.size / MIB, "MiB"),
        check=lambda: store.check("out", {"file": file.sha256}),
        max_rounds=3,
        repeats=1 if protocol.far else 2,
        traffic=store.traffic,
    )


def get_large(stage: Stage, protocol: Protocol) -> Row:
    store, file = protocol.store(stage), protocol.file(stage)
    path, target = store.offer(file.path), stage.local_out / "file"
    return Row(
        [
            Contender(HOWDAH, [*store.howdah, "get", f"{store.url}/{path}", target]),
            *_in_streams(file, f"{store.remote}/{path}", target),
        ],
        work=(file.size / MIB, "MiB"),
        check=lambda: stage.check_local_folder(stage.local_out, {"file": file.sha256}),
        prepare=partial(stage.warm_pages, file.size),
        max_rounds=3,
        repeats=1 if protocol.far else 3,
        traffic=store.traffic,
    )


def put_small(stage: Stage, protocol: Protocol) -> Row:
    store, tree = protocol.store(stage), protocol.tree(stage)
    store.empty_each_run()
    url = f"{store.url}/out/tree"
    if protocol is HTTP:
        uploads = [
            w for name, file in tree.files.items() for w in ("-T", file.path, f"{url}/{name}")
        ]
        parallel = ("--parallel", "--parallel-immediate", f"--parallel-max={protocol.transfers}")
        peers = [Contender(f"curl -T, {protocol.transfers} at once", [*CURL, *parallel, *uploads])]
    else:
        peers = _side_by_side(
            protocol, tree.folder, f"{store.remote}/out/tree", slow=protocol.slow_puts
        )
    return Row(
        [Contender(HOWDAH, [*store.howdah, "put", tree.folder, url]), *peers],
        work=(len(tree.files), "files"),
        check=lambda: store.check("out/tree", tree.digests),
        max_rounds=3,
        traffic=store.traffic,
    )


def get_small(stage: Stage, protocol: Protocol) -> Row:
    """Over FTP rclone takes about 11 ms a file, with 2 transfers or with 64."""
    store, tree = protocol.store(stage), protocol.tree(stage)
    path, target = store.offer(tree.folder), stage.local_out / "tree"
    return Row(
        [
            Contender(HOWDAH, [*store.howdah, "get", f"{store.url}/{path}", target]),
            *_side_by_side(protocol, f"{store.remote}/{path}", target, slow=protocol.slow_gets),
        ],
        work=(len(tree.files), "files"),
        check=lambda: stage.check_local_folder(target, tree.digests),
        max_rounds=3,
        traffic=store.traffic,
    )


def _in_streams(file: File, source: str | Path, target: str | Path) -> list[Contender]:
    """Which of these wins depends on the protocol and on the cores that are free."""
    part = f"{max(5, file.size // MIB // 4)}M"
    one = ("--multi-thread-streams=0", "--s3-upload-cutoff=5G")
    four = (
        *("--multi-thread-cutoff=1M", "--multi-thread-write-buffer-size=1M"),
        *(f"--multi-thread-chunk-size={part}", f"--s3-chunk-size={part}"),
    )
    return [
        Contender("rclone, 1 stream", [*RCLONE, *one, source, target]),
        Contender("rclone, 4 streams", [*RCLONE, *four, source, target]),
    ]


def _side_by_side(
    protocol: Protocol, source: str | Path, target: str | Path, *, slow: bool
) -> list[Contender]:
    return [
        Contender(
            f"rclone --transfers {count}",
            [*RCLONE, f"--transfers={count}", f"--checkers={count}", source, target],
            slow_rounds=1 if slow else None,
        )
        for count in [protocol.transfers, *([4 * protocol.transfers] if protocol.far else [])]
    ]


ROWS: dict[str, Callable[[Stage], Row]] = {
    f"{name}: {title}": partial(row, protocol=protocol)
    for name, protocol in {"S3": S3, "SFTP": SFTP, "FTP": FTP, "SMB": SMB, "HTTP": HTTP}.items()
    for title, row in {
        "put 256 MiB": put_large,
        "get 256 MiB": get_large,
        "put 1,000 small files": put_small,
        "get 1,000 small files": get_small,
    }.items()
    if (protocol, row) != (HTTP, get_small)  # HTTP cannot list.
}
