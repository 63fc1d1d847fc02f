"""Inputs of awkward shapes."""

from collections.abc import Callable
from functools import partial

from . import file_rows
from .data import Archive, Data
from .harness import HOWDAH, Contender, Row
from .operation_rows import pipeline, step
from .stage import Stage


def unzip(stage: Stage, archive: Archive) -> Row:
    out = stage.local_out
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", archive.path, "--to", out]),
            Contender("bsdtar -x", ["bsdtar", "-xf", archive.path, "-C", out]),
            Contender("unzip", ["unzip", "-q", archive.path, "-d", out]),
        ],
        work=file_rows.work(archive.tree),
        check=lambda: stage.check_local_folder(out, archive.digests),
    )


def pack(stage: Stage, archive: Archive) -> Row:
    """All three deflate at level 6."""
    out, folder = stage.local_out / "new.zip", archive.folder
    expected = {f"{folder.name}/{name}": digest for name, digest in archive.digests.items()}
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "zip", out, folder]),
            Contender("bsdtar -a -c", ["bsdtar", "-acf", out, "-C", folder.parent, folder.name]),
            Contender("zip -r", ["env", "-C", folder.parent, "zip", "-qr", out, folder.name]),
        ],
        work=file_rows.work(archive.tree),
        check=lambda: stage.check_zip(out, expected),
    )


def one_entry_within_hdfs(stage: Stage) -> Row:
    archive = stage.data.one_entry_zip
    source, target = stage.on_hdfs(archive.path), f"{stage.hdfs_out}/files"
    [(name, file)] = archive.entries.items()
    remotes = (stage.remote(source), stage.remote(target))
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "unzip", source, "--to", target]),
            Contender(
                "rclone archive extract", ["rclone", "archive", "extract", *remotes], slow_rounds=2
            ),
        ],
        work=file_rows.work(archive.tree),
        check=lambda: stage.check_hdfs_file(f"{target}/{name}", file),
    )


def renaming(stage: Stage, archive: Archive) -> list[str]:
    """The command that unpacks an archive, with an expression for each entry's new name."""
    writer = step("writer", directory="@out/new", file={"expr": "'new-' + $['content-location']"})
    file = pipeline(stage, [step("zip-reader", file="@zip"), writer], archive)
    return [str(stage.howdah), "run", str(file)]


def check_renamed(stage: Stage, archive: Archive) -> None:
    expected = {f"new-{name}": digest for name, digest in archive.digests.items()}
    stage.check_local_folder(stage.local_out / "new", expected)


def expressions(stage: Stage) -> Row:
    archive = stage.data.many_zip
    bsdtar = ("bsdtar", "-xf", archive.path, "-s", ",^,new/new-,", "-C", stage.local_out)
    return Row(
        [Contender(HOWDAH, renaming(stage, archive)), Contender("bsdtar -x -s", bsdtar)],
        work=file_rows.work(archive.tree),
        check=lambda: check_renamed(stage, archive),
    )


SHAPES: dict[str, Callable[[Data], Archive]] = {
    "64 MiB of incompressible data": lambda data: data.noise_zip,
    "one entry of 255 MB": lambda data: data.one_entry_zip,
    "100,000 tiny entries": lambda data: data.tiny_zip,
    "a tree 100 folders deep": lambda data: data.deep_zip,
    "2,000 long names": lambda data: data.long_names_zip,
}


def _shaped(stage: Stage, shape: str, *, packing: bool) -> Row:
    return (pack if packing else unzip)(stage, SHAPES[shape](stage.data))


ROWS: dict[str, Callable[[Stage], Row]] = {
    **{
        f"sweep: {verb} {shape}": partial(_shaped, shape=shape, packing=verb == "zip")
        for shape in SHAPES
        for verb in ("unzip", "zip")
    },
    "sweep: unzip 10,000 entries, with an expression on each": expressions,
    "sweep: unzip one entry of 255 MB from HDFS to HDFS": one_entry_within_hdfs,
    "sweep: put the deep tree to HDFS": lambda stage: file_rows.put(
        stage, stage.data.deep_zip.tree, long=True
    ),
    "sweep: get the deep tree from HDFS": lambda stage: file_rows.get(
        stage, stage.data.deep_zip.tree
    ),
}
