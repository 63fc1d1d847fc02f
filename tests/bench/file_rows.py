"""File operations on whole trees: put, get, distcp and listings."""

from collections.abc import Callable
from functools import partial

from .data import MIB, Tree
from .harness import HOWDAH, Contender, Listing, Row
from .stage import Stage

THREADS = "64"
RCLONE_THREADS = ("--transfers", THREADS, "--checkers", THREADS)


def work(tree: Tree) -> tuple[float, str]:
    count = len(tree.files)
    return (tree.size / MIB, "MiB") if tree.size / count > MIB / 4 else (count, "files")


def put(stage: Stage, tree: Tree, *, long: bool = False) -> Row:
    target = f"{stage.hdfs_out}/tree"
    hadoop = (stage.hadoop, "fs", "-put", "-d", "-t", THREADS, tree.folder, target)
    rclone = ("rclone", "copy", "--no-check-dest", *RCLONE_THREADS, tree.folder)
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "put", tree.folder, target]),
            Contender(f"hadoop fs -put -d -t {THREADS}", hadoop, slow_rounds=2),
            Contender("rclone copy", [*rclone, stage.remote(target)], slow_rounds=1, long=long),
        ],
        work=work(tree),
        check=lambda: stage.check_hdfs_folder(target, tree.digests),
        max_rounds=3,
    )


def get(stage: Stage, tree: Tree) -> Row:
    source, target = stage.on_hdfs(tree.folder), stage.local_out / "tree"
    hadoop = (stage.hadoop, "fs", "-get", "-t", THREADS, source, target)
    rclone = ("rclone", "copy", "--no-check-dest", *RCLONE_THREADS, stage.remote(source), target)
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "get", source, target]),
            Contender(f"hadoop fs -get -t {THREADS}", hadoop, slow_rounds=2),
            Contender("rclone copy", rclone),
        ],
        work=work(tree),
        check=lambda: stage.check_local_folder(target, tree.digests),
        prepare=partial(stage.warm_pages, tree.size),
        max_rounds=3,
        repeats=3,
    )


def _hadoop_distcp(stage: Stage, *arguments: str) -> Contender:
    # With no YARN, DistCp runs its maps as threads: by default, one at a time.
    maps = (
        f"-Dmapreduce.local.map.tasks.maximum={THREADS}",
        f"-Ddistcp.uniformsize.strategy.impl={stage.java('ManyMaps')}",
    )
    hadoop = (stage.hadoop, "distcp", *maps, "-direct", *arguments)
    return Contender(f"hadoop distcp -direct, {THREADS} maps", hadoop, slow_rounds=2)


def distcp(stage: Stage, tree: Tree, *, long: bool = False) -> Row:
    source, target = stage.on_hdfs(tree.folder), f"{stage.hdfs_out}/tree"
    rclone = ("rclone", "sync", *RCLONE_THREADS, stage.remote(source), stage.remote(target))
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "distcp", "-update", source, target]),
            _hadoop_distcp(stage, "-update", source, target),
            Contender("rclone sync", rclone, slow_rounds=1, long=long),
        ],
        work=work(tree),
        check=lambda: stage.check_hdfs_folder(target, tree.digests),
        max_rounds=3,
    )


def comparison(*, content: bool) -> tuple[list[str], list[str]]:
    """DistCp's flags and rclone's command, to compare content or else sizes and times."""
    if content:
        return ["-update"], ["rclone", "check", "--download"]
    return ["-update", "-skipcrccheck"], ["rclone", "sync"]


def distcp_unchanged(stage: Stage, *, content: bool) -> Row:
    tree = stage.data.small_tree
    source, target = stage.on_hdfs(tree.folder), stage.on_hdfs(tree.folder, "-again")
    before = stage.file_ids(target)
    flags, rclone = comparison(content=content)
    remotes = (stage.remote(source), stage.remote(target))
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "distcp", *flags, source, target]),
            _hadoop_distcp(stage, *flags, source, target),
            Contender(" ".join(rclone), [*rclone, *RCLONE_THREADS, *remotes]),
        ],
        work=work(tree),
        check=lambda: stage.check_untouched(target, before),
        max_rounds=3,
        repeats=3,
    )


def list_hdfs(stage: Stage) -> Row:
    entries = stage.data.scaled(100_000)
    url = stage.wide_tree_on_hdfs(entries)
    rclone = ("rclone", "lsf", "-R", "--format", "pst", "--checkers", THREADS, stage.remote(url))
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "ls", "-R", url]),
            Contender("hadoop fs -ls -R", [stage.hadoop, "fs", "-ls", "-R", url]),
            Contender("rclone lsf -R", rclone),
        ],
        work=(entries, "entries"),
        stdout=Listing(entries),
        max_rounds=3,
        repeats=5,
    )


def stat(stage: Stage) -> Row:
    url = stage.on_hdfs(stage.data.small_file.path)
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "stat", url]),
            Contender("hadoop fs -stat", [stage.hadoop, "fs", "-stat", "%b %a %u %g %y", url]),
            Contender("rclone lsjson --stat", ["rclone", "lsjson", "--stat", stage.remote(url)]),
        ],
        repeats=5,
    )


def list_disk(stage: Stage, *, entries: int) -> Row:
    entries = stage.data.scaled(entries)
    return Row(
        [Contender(HOWDAH, [stage.howdah, "ls", "-R", stage.data.wide_tree(entries)])],
        work=(entries, "entries"),
        stdout=Listing(entries),
        max_rounds=1,
    )


def distcp_disk(stage: Stage, *, entries: int) -> Row:
    entries = stage.data.scaled(entries)
    source, target = stage.data.wide_tree(entries), stage.local_out / "tree"
    return Row(
        [Contender(HOWDAH, [stage.howdah, "distcp", "-update", source, target], slow_rounds=1)],
        work=(entries, "entries"),
        check=lambda: stage.check_local_count(target, entries),
    )


def distcp_capped(stage: Stage) -> Row:
    """The best rate here is the one nearest to the cap."""
    tree, target = stage.data.bulky_tree, stage.local_out / "tree"
    howdah = (stage.howdah, "distcp", "-m", "1", "-bandwidth", "20", tree.folder, target)
    rclone = ("rclone", "copy", "--transfers=1", "--bwlimit=20M", tree.folder, target)
    return Row(
        [
            Contender(HOWDAH, howdah, slow_rounds=1),
            Contender("rclone copy --bwlimit", rclone, slow_rounds=1),
        ],
        work=work(tree),
        check=lambda: stage.check_local_folder(target, tree.digests),
    )


ROWS: dict[str, Callable[[Stage], Row]] = {
    "put 2,000 small files": lambda stage: put(stage, stage.data.small_tree),
    "get 2,000 small files": lambda stage: get(stage, stage.data.small_tree),
    "distcp 2,000 small files": lambda stage: distcp(stage, stage.data.small_tree, long=True),
    "distcp 2,000 unchanged files, by content": partial(distcp_unchanged, content=True),
    "distcp 2,000 unchanged files, by size and time": partial(distcp_unchanged, content=False),
    "put a mixed tree": lambda stage: put(stage, stage.data.mixed_tree),
    "get a mixed tree": lambda stage: get(stage, stage.data.mixed_tree),
    "distcp a mixed tree": lambda stage: distcp(stage, stage.data.mixed_tree),
    "ls -R of 100,000 entries on HDFS": list_hdfs,
    "stat one file on HDFS": stat,
}
MEMORY_ROWS: dict[str, Callable[[Stage], Row]] = {
    "bandwidth: distcp 200 MiB on disk at 20 MiB/s": distcp_capped,
    "memory: ls -R of 100,000 entries on disk": partial(list_disk, entries=100_000),
    "memory: ls -R of 1,000,000 entries on disk": partial(list_disk, entries=1_000_000),
    "memory: distcp 100,000 entries on disk": partial(distcp_disk, entries=100_000),
    "memory: distcp 1,000,000 entries on disk": partial(distcp_disk, entries=1_000_000),
}
