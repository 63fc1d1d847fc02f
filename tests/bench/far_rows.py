"""Work on servers that are 20 ms away. Inputs are laid out, and results checked, without delay."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from . import file_rows, store_rows, stores
from .harness import HOWDAH, Arguments, Command, Contender, Listing, Row
from .proxy import Network
from .stage import Stage, output


@dataclass(frozen=True)
class Cluster:
    """The NameNode and the DataNode, each behind a proxy."""

    stage: Stage
    network: Network
    namenode: str

    def url(self, url: str) -> str:
        return url.replace(self.stage.hdfs, self.namenode)

    def race(
        self, howdah: Arguments, rclone: Arguments, *operands: str | Path, slow: bool = True
    ) -> Row:
        """The two commands on the same operands, which are local paths or the cluster's URLs.

        On a tree rclone takes many seconds, so it runs once.
        """
        ours = [o if isinstance(o, Path) else self.url(o) for o in operands]
        theirs = [o if isinstance(o, Path) else self.stage.remote(o) for o in operands]
        return self.row([self.stage.howdah, *howdah, *ours], rclone, *theirs, slow=slow)

    def row(
        self,
        howdah: Command | Arguments,
        rclone: Arguments,
        *operands: str | Path,
        slow: bool = False,
    ) -> Row:
        namenode = f"RCLONE_CONFIG_CLUSTER_NAMENODE={self.namenode.removeprefix('hdfs://')}"
        peer = ["env", namenode, *rclone, *file_rows.RCLONE_THREADS, *operands]
        return Row(
            [
                Contender(HOWDAH, howdah),
                Contender(f"rclone {rclone[1]}", peer, slow_rounds=1 if slow else None),
            ],
            max_rounds=3,
            traffic=self.network.traffic,
        )


@cache
def _cluster(stage: Stage) -> Cluster:
    network = Network()
    return Cluster(stage, network, network.hdfs(stage.hdfs, stage.datanode_port))


def stat(stage: Stage) -> Row:
    url = stage.on_hdfs(stage.data.small_file.path)
    return _cluster(stage).race(["stat"], ["rclone", "lsjson", "--stat"], url, slow=False)


def write(stage: Stage) -> Row:
    cluster, file, url = _cluster(stage), stage.data.small_file, f"{stage.hdfs_out}/file"
    howdah = Command([stage.howdah, "write", cluster.url(url)], stdin=file.path)
    row = cluster.row(howdah, ["rclone", "copyto", "--no-check-dest"], file.path, stage.remote(url))
    return replace(row, check=lambda: stage.check_hdfs_file(url, file))


def put(stage: Stage) -> Row:
    tree, url = stage.data.forty_tree, f"{stage.hdfs_out}/tree"
    row = _cluster(stage).race(["put"], ["rclone", "copy", "--no-check-dest"], tree.folder, url)
    return replace(row, check=lambda: stage.check_hdfs_folder(url, tree.digests))


def get(stage: Stage) -> Row:
    tree, target = stage.data.hundred_tree, stage.local_out / "tree"
    url = stage.on_hdfs(tree.folder)
    row = _cluster(stage).race(["get"], ["rclone", "copy", "--no-check-dest"], url, target)
    return replace(row, check=lambda: stage.check_local_folder(target, tree.digests))


def move_matches(stage: Stage) -> Row:
    cluster, tree, url = _cluster(stage), stage.data.forty_tree, stage.hdfs_out
    source = stage.local_out / "inbox"
    digests = {Path(name).name: digest for name, digest in tree.digests.items()}

    def prepare() -> None:
        source.mkdir()
        for name in tree.digests:
            shutil.copy(tree.folder / name, source)

    def check() -> None:
        stage.check_hdfs_folder(url, digests)
        stage.check_local_count(source, 0)

    howdah: Arguments = [stage.howdah, "mv", source / "*.bin", cluster.url(url)]
    rclone = ["rclone", "move", "--no-check-dest", "--include", "*.bin"]
    row = cluster.row(howdah, rclone, source, stage.remote(url), slow=True)
    return replace(row, prepare=prepare, check=check)


def delete_matches(stage: Stage) -> Row:
    cluster, tree, url = _cluster(stage), stage.data.hundred_tree, f"{stage.hdfs_out}/tree"
    howdah: Arguments = [stage.howdah, "rm", "-skipTrash", f"{cluster.url(url)}/**.bin"]
    rclone = ["rclone", "delete", "--include", "*.bin"]
    return replace(
        cluster.row(howdah, rclone, stage.remote(url), slow=True),
        prepare=lambda: output([stage.howdah, "put", tree.folder, url]),
        check=lambda: stage.check_hdfs_folder(url, {}),
    )


def list_folders(stage: Stage) -> Row:
    folder = stage.data.bushy_tree.folder
    rclone = ["rclone", "lsf", "-R", "--format", "pst"]
    row = _cluster(stage).race(["ls", "-R"], rclone, stage.on_hdfs(folder))
    return replace(row, stdout=Listing(len(list(folder.rglob("*")))))


def unchanged(stage: Stage, *, content: bool) -> Row:
    folder = stage.data.hundred_tree.folder
    source, target = stage.on_hdfs(folder), stage.on_hdfs(folder, "-again")
    before = stage.file_ids(target)
    flags, rclone = file_rows.comparison(content=content)
    row = _cluster(stage).race(["distcp", *flags], rclone, source, target)
    return replace(row, check=lambda: stage.check_untouched(target, before))


def one_entry(stage: Stage) -> Row:
    cluster, (path, wanted) = _cluster(stage), stage.data.large_zip
    url, name = stage.on_hdfs(path), wanted.path.name
    howdah: Arguments = [stage.howdah, "unzip", cluster.url(url), "--filter", name]
    row = cluster.row(howdah, ["rclone", "cat"], f":archive:{stage.remote(url)}/{name}")
    return replace(row, stdout=wanted.sha256)


S3 = store_rows.Protocol(partial(stores.s3, far=True), 16, splits_uploads=True, far=True)
SFTP = store_rows.Protocol(
    partial(stores.sftp, far=True), 16, far=True, slow_puts=True, slow_gets=True
)

ROWS: dict[str, Callable[[Stage], Row]] = {
    "20 ms: HDFS: stat": stat,
    "20 ms: HDFS: write 4 KiB": write,
    "20 ms: HDFS: put 40 small files": put,
    "20 ms: HDFS: get 100 small files": get,
    "20 ms: HDFS: move 40 matches of a pattern from disk": move_matches,
    "20 ms: HDFS: delete 100 matches of a pattern": delete_matches,
    "20 ms: HDFS: ls -R of 105 folders": list_folders,
    "20 ms: HDFS: distcp 100 unchanged files, by content": partial(unchanged, content=True),
    "20 ms: HDFS: distcp 100 unchanged files, by size and time": partial(unchanged, content=False),
    "20 ms: HDFS: one entry of a 1 GiB ZIP": one_entry,
    **{
        f"20 ms: {name}: {title}": partial(row, protocol=protocol)
        for name, protocol in {"S3": S3, "SFTP": SFTP}.items()
        for title, row in {
            "put 64 MiB": store_rows.put_large,
            "get 64 MiB": store_rows.get_large,
            "put 100 small files": store_rows.put_small,
            "get 100 small files": store_rows.get_small,
        }.items()
    },
}
