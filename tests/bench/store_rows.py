"""One large file and many small ones, to and from S3 and the file servers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import stores
from .data import MIB
from .harness import HOWDAH, Contender, Row
from .http_rows import CURL
from .stage import Stage
from .stores import Store

# rclone is spared its temporary names and its second reading of each file.
RCLONE = ("rclone", "copyto", "--no-check-dest", "--ignore-checksum", "--inplace")
# Which of these wins depends on the protocol and on the cores that are free.
STREAMS: Mapping[str, Sequence[str]] = {
    "rclone, 1 stream": ("--multi-thread-streams=0", "--s3-upload-cutoff=5G"),
    "rclone, 4 streams": (
        *("--multi-thread-cutoff=1M", "--multi-thread-write-buffer-size=1M"),
        "--s3-chunk-size=64M",
    ),
}


@dataclass(frozen=True)
class Protocol:
    store: Callable[[Stage], Store]
    # Small files at once. For rclone, the best of 2, 4, 8, 16 and 64 on two cores.
    transfers: int
    # Whether rclone can write one file in several streams.
    splits_uploads: bool = False


S3 = Protocol(stores.s3, 8, splits_uploads=True)
SFTP = Protocol(stores.sftp, 4)
FTP = Protocol(stores.ftp, 8)
SMB = Protocol(stores.smb, 16, splits_uploads=True)
HTTP = Protocol(stores.http, 4)


def put_large(stage: Stage, protocol: Protocol) -> Row:
    store, file = protocol.store(stage), stage.data.medium_file
    url = f"{store.url}/out/file"
    if protocol is HTTP:
        peers = [Contender("curl -T", [*CURL, "-T", file.path, url])]
    else:
        peers = _in_streams(file.path, f"{store.remote}/out/file")
        peers = peers if protocol.splits_uploads else peers[:1]
    return Row(
        [Contender(HOWDAH, [*store.howdah, "put", file.path, url]), *peers],
        work=(file.size / MIB, "MiB"),
        check=lambda: store.check("out", {"file": file.sha256}),
        max_rounds=3,
    )


def get_large(stage: Stage, protocol: Protocol) -> Row:
    store, file = protocol.store(stage), stage.data.medium_file
    path, target = store.offer(file.path), stage.local_out / "file"
    return Row(
        [
            Contender(HOWDAH, [*store.howdah, "get", f"{store.url}/{path}", target]),
            *_in_streams(f"{store.remote}/{path}", target),
        ],
        work=(file.size / MIB, "MiB"),
        check=lambda: stage.check_local_folder(stage.local_out, {"file": file.sha256}),
        max_rounds=3,
    )


def put_small(stage: Stage, protocol: Protocol) -> Row:
    store, tree = protocol.store(stage), stage.data.thousand_tree
    url = f"{store.url}/out/tree"
    if protocol is HTTP:
        uploads = [
            w for name, file in tree.files.items() for w in ("-T", file.path, f"{url}/{name}")
        ]
        parallel = ("--parallel", "--parallel-immediate", f"--parallel-max={protocol.transfers}")
        peer = Contender(f"curl -T, {protocol.transfers} at once", [*CURL, *parallel, *uploads])
    else:
        peer = _side_by_side(protocol, tree.folder, f"{store.remote}/out/tree")
    return Row(
        [Contender(HOWDAH, [*store.howdah, "put", tree.folder, url]), peer],
        work=(len(tree.files), "files"),
        check=lambda: store.check("out/tree", tree.digests),
        max_rounds=3,
    )


def get_small(stage: Stage, protocol: Protocol) -> Row:
    """Over FTP rclone takes about 11 ms a file, with 2 transfers or with 64."""
    store, tree = protocol.store(stage), stage.data.thousand_tree
    path, target = store.offer(tree.folder), stage.local_out / "tree"
    return Row(
        [
            Contender(HOWDAH, [*store.howdah, "get", f"{store.url}/{path}", target]),
            _side_by_side(protocol, f"{store.remote}/{path}", target),
        ],
        work=(len(tree.files), "files"),
        check=lambda: stage.check_local_folder(target, tree.digests),
        max_rounds=3,
    )


def _in_streams(source: str | Path, target: str | Path) -> list[Contender]:
    return [Contender(name, [*RCLONE, *flags, source, target]) for name, flags in STREAMS.items()]


def _side_by_side(protocol: Protocol, source: str | Path, target: str | Path) -> Contender:
    flags = (f"--transfers={protocol.transfers}", f"--checkers={protocol.transfers}")
    return Contender(f"rclone --transfers {protocol.transfers}", [*RCLONE, *flags, source, target])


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
