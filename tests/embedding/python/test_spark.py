"""distcp on two executor processes, against HDFS. Everything listens on loopback only."""

import os
import signal
import socket
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import howdah
import pyspark
import pytest
from howdah.spark import Totals, distcp
from pyspark.sql import SparkSession
from support import LARGE, HdfsFolder, wait_until

LOOPBACK = "127.0.0.1"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true"


@pytest.fixture(scope="module")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    # A home of its own, since the workers keep their files there.
    home = tmp_path_factory.mktemp("spark")
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_HOSTNAME": LOOPBACK,
        "SPARK_LOCAL_DIRS": str(home),
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.default.parallelism": "2",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.master.rest.enabled": "false",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.task.maxFailures": "2",
        "spark.ui.enabled": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with SparkSession.builder.config(map=dict(settings)).getOrCreate() as session:
            yield session


def fill(host: howdah.Host, folder: str, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        with host.open(f"{folder}/{name}", "wb") as file:
            file.write(content)


def failed_tasks(spark: SparkSession, group: str) -> int:
    tracker = spark.sparkContext.statusTracker()
    jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
    stages = filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds))
    return sum(stage.numFailedTasks for stage in stages)


def descendants(process: int) -> Iterator[int]:
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                yield child
                yield from descendants(child)


def copying_workers() -> list[int]:
    """Of the processes that this test started, those that have a plugin engine running."""
    workers = []
    for process in descendants(os.getpid()):
        with suppress(OSError):
            threads = Path(f"/proc/{process}/task").glob("*/comm")
            if any(name.read_text() == "howdah-epochs\n" for name in threads):
                workers.append(process)
    return workers


def test_copies_and_then_synchronises(
    spark: SparkSession, host: howdah.Host, hdfs: HdfsFolder, monkeypatch: pytest.MonkeyPatch
) -> None:
    files = {f"day={n % 3}/part-{n} é": b"%d" % n for n in range(20)} | {"large": LARGE, "nil": b""}
    source, target = hdfs.url("source"), hdfs.url("target")
    fill(host, source, files)
    size = sum(map(len, files.values()))

    assert distcp(spark, source, target, dry_run=True) == Totals(22, 0, 0, 0, size)
    assert list(hdfs.entries("")) == ["source"]
    with monkeypatch.context() as patch:
        patch.setattr(howdah.spark, "_ROUND_BYTES", 5000)
        spark.sparkContext.setJobGroup("rounds", "")
        assert distcp(spark, [source], target, tasks=2) == Totals(22, 0, 0, 0, size)
        assert len(spark.sparkContext.statusTracker().getJobIdsForGroup("rounds")) > 1
    assert hdfs.tree("target") == files

    changed = {"day=0/part-0 é": b"X"}
    fill(host, source, changed)
    fill(host, target, {"stray": b"1"})
    told: list[howdah.Header] = []
    totals = distcp(
        spark,
        source,
        target,
        strategy="uniformsize",
        delete=True,
        log_dir=hdfs.url("log"),
        on_file=told.append,
    )
    assert totals == Totals(1, 21, 1, 0, 1)
    assert hdfs.tree("target") == files | changed
    assert (len(told), told[-1]["result"]) == (23, "deleted")
    [log] = hdfs.tree("log").values()
    assert log.count(b"DELETE: ") == 1


def test_a_killed_task_is_retried(spark: SparkSession, host: howdah.Host, hdfs: HdfsFolder) -> None:
    files = {f"part-{n}": LARGE[n : n + (2 << 20)] for n in range(4)}
    fill(host, hdfs.url("source"), files)
    fill(host, hdfs.url("target"), {"stray": b"1"})

    def is_half_way() -> bool:
        present = hdfs.entries("target")
        return any(name in files for name in present) and any(name[0] == "." for name in present)

    def kill_the_task() -> None:
        wait_until(is_half_way)
        [worker] = copying_workers()
        os.kill(worker, signal.SIGKILL)

    spark.sparkContext.setJobGroup("killed", "")
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_the_task)
        source, target = hdfs.url("source"), hdfs.url("target")
        totals = distcp(spark, source, target, tasks=1, maps=1, bandwidth=2, delete=True)
        killing.result()

    wait_until(lambda: failed_tasks(spark, "killed") == 1)
    assert totals == Totals(4, 0, 1, 0, 8 << 20)
    # The retry has also swept away what the first attempt left staged.
    assert hdfs.tree("target") == files


def test_executors_bring_their_own_credentials(
    spark: SparkSession, host: howdah.Host, hdfs: HdfsFolder, tmp_path: Path
) -> None:
    fill(host, hdfs.url("source"), {"a": b"1", "b": b"2"})
    fill(host, hdfs.url("target"), {"stray": b"1"})
    config = tmp_path / "executor.toml"
    config.write_text(f'stores.lake = {{ url = "{hdfs.hadoop["url"]}", user = "executor" }}')
    source, target = hdfs.url("source"), hdfs.url("target")

    with pytest.raises(howdah.ForbiddenError):
        distcp(spark, source, target, host=host, executor_config=config, delete=True)
    assert list(hdfs.entries("target")) == ["stray"]

    hdfs.request("PUT", "target", "SETPERMISSION&permission=777")
    distcp(spark, source, target, host=host, executor_config=config, delete=True)
    owners = {name: entry["owner"] for name, entry in hdfs.entries("target").items()}
    assert owners == {"a": "executor", "b": "executor"}


def test_an_unavailable_store_is_retried_and_then_raised(
    spark: SparkSession, host: howdah.Host, hdfs: HdfsFolder, tmp_path: Path
) -> None:
    fill(host, hdfs.url("source"), {"a": b"1"})
    server, config = hdfs.hadoop["webhdfs"], tmp_path / "executor.toml"
    target = f"{server}{hdfs.path}/target"
    spark.sparkContext.setJobGroup("unavailable", "")
    with socket.socket() as not_listening:
        not_listening.bind((LOOPBACK, 0))
        endpoint = f"http://{LOOPBACK}:{not_listening.getsockname()[1]}"
        config.write_text(f'stores.lake = {{ url = "{server}", endpoint = "{endpoint}" }}')
        with pytest.raises(howdah.UnavailableError):
            distcp(spark, hdfs.url("source"), target, executor_config=config)
    wait_until(lambda: failed_tasks(spark, "unavailable") == 1)


def test_refuses_before_it_copies(spark: SparkSession, host: howdah.Host, hdfs: HdfsFolder) -> None:
    source, target = hdfs.url("source"), hdfs.url("target")
    with pytest.raises(howdah.NotFoundError):
        distcp(spark, source, target)
    fill(host, source, {"a": b"1"})
    with pytest.raises(howdah.UnsupportedError, match="atomic"):
        distcp(spark, source, target, atomic=True)
    with pytest.raises(howdah.InvalidError, match="tasks"):
        distcp(spark, source, target, tasks=0)
    with pytest.raises(howdah.InvalidError, match="no-such-setting"):
        distcp(spark, source, target, no_such_setting=1)
    assert list(hdfs.entries("")) == ["source"]
