"""Large files over the protocols that run on HTTP: WebHDFS and Azure Blob."""

from collections.abc import Callable

from .data import MIB
from .harness import HOWDAH, Command, Contender, Row
from .stage import Stage

CURL = ("curl", "--silent", "--show-error", "--fail", "--location")


def webhdfs_write(stage: Stage) -> Row:
    file, on_hdfs = stage.data.large_file, f"{stage.hdfs_out}/file"
    url = stage.webhdfs(on_hdfs)
    return Row(
        [
            Contender(HOWDAH, Command([stage.howdah, "write", url], stdin=file.path)),
            Contender("hadoop fs -put", stage.bulk_fs("-put", "-f", file.path, url)),
            Contender("curl -T", [*CURL, "-T", file.path, stage.rest(on_hdfs, "CREATE")]),
        ],
        work=(file.size / MIB, "MiB"),
        check=lambda: stage.check_hdfs_file(on_hdfs, file),
        max_rounds=3,
    )


def webhdfs_read(stage: Stage) -> Row:
    file = stage.data.large_file
    on_hdfs = stage.on_hdfs(file.path)
    url = stage.webhdfs(on_hdfs)
    return Row(
        [
            Contender(HOWDAH, [stage.howdah, "cat", url]),
            Contender("hadoop fs -cat", stage.bulk_fs("-cat", url)),
            Contender("curl", [*CURL, stage.rest(on_hdfs, "OPEN")]),
        ],
        work=(file.size / MIB, "MiB"),
        stdout=file.sha256,
        max_rounds=3,
    )


def blob_write(stage: Stage) -> Row:
    file, blob, name = stage.data.medium_file, stage.blob, "out/file"
    stage.empty_each_run(f"{blob.remote}/out")
    rclone = ("rclone", "copyto", "--no-check-dest", "--azureblob-disable-checksum")
    return Row(
        [
            Contender(HOWDAH, Command([*blob.howdah, "write", f"{blob.url}/{name}"], file.path)),
            Contender("rclone copyto", [*rclone, file.path, f"{blob.remote}/{name}"]),
        ],
        work=(file.size / MIB, "MiB"),
        check=lambda: blob.check(name, file),
        max_rounds=3,
    )


def blob_read(stage: Stage) -> Row:
    file, blob, name = stage.data.medium_file, stage.blob, "in/file"
    blob.put(name, file)
    return Row(
        [
            Contender(HOWDAH, [*blob.howdah, "cat", f"{blob.url}/{name}"]),
            Contender("rclone cat", ["rclone", "cat", "--buffer-size=0", f"{blob.remote}/{name}"]),
        ],
        work=(file.size / MIB, "MiB"),
        stdout=file.sha256,
        max_rounds=3,
    )


ROWS: dict[str, Callable[[Stage], Row]] = {
    "write 1 GiB over WebHDFS": webhdfs_write,
    "read 1 GiB over WebHDFS": webhdfs_read,
    "write 256 MiB to Azure Blob": blob_write,
    "read 256 MiB from Azure Blob": blob_read,
}
