"""A `hadoop` command for one cluster. Maven has Hadoop's jars, but not its shell scripts."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import cache, maven
from .process import ServerError

SUPERUSER = "hdfs"
FS_SHELL = "org.apache.hadoop.fs.FsShell"

LOG4J = """\
log4j.rootLogger=WARN,stderr
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.Target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=%p %c{1}: %m%n
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
log4j.logger.org.apache.hadoop.metrics2=ERROR
log4j.logger.org.apache.hadoop.crypto.OpensslCipher=ERROR
log4j.logger.org.apache.hadoop.fs.azure.AzureFileSystemThreadPoolExecutor=ERROR
"""

SCRIPT = """\
#!/bin/sh
jars={jars}
case ${{1:-}} in
fs) main={fs_shell} ;;
dfsadmin) main=org.apache.hadoop.hdfs.tools.DFSAdmin ;;
haadmin) main=org.apache.hadoop.hdfs.tools.DFSHAAdmin ;;
failover) main=servers.Failover ;;
fsck) main=org.apache.hadoop.hdfs.tools.DFSck ;;
distcp) main='org.apache.hadoop.tools.DistCp -Dmapreduce.client.completion.pollinterval=50' ;;
classpath) echo "$jars"; exit ;;
*.*) main=$1 ;;
*) echo 'usage: hadoop fs|dfsadmin|haadmin|failover|fsck|distcp|classpath|PACKAGE.CLASS ARGS...' >&2
   exit 2 ;;
esac
shift
export HADOOP_USER_NAME="${{HADOOP_USER_NAME:-{user}}}"
{login}
# In any other locale Java mangles the names that are not ASCII.
export LC_ALL=C.UTF-8
exec {java} $HADOOP_CLIENT_OPTS \\
    -cp "$jars":{conf}"${{HADOOP_CLASSPATH:+:$HADOOP_CLASSPATH}}" $main "$@"
"""


def install(
    folder: Path, jars: Path, conf: Path, options: Sequence[str] = (), login: str = ""
) -> Path:
    """Write the command into `folder`. `options` are the JVM's; `login` is a line of shell."""
    java = _java(folder)
    script = folder / "hadoop"
    script.write_text(
        SCRIPT.format(
            jars=shlex.quote(maven.classpath(jars)),
            fs_shell=FS_SHELL,
            user=SUPERUSER,
            login=login,
            # A JVM that finds no archive runs without one.
            java=shlex.join([*java, f"-XX:SharedArchiveFile={_archive(java, jars)}", *options]),
            conf=shlex.quote(str(conf)),
        )
    )
    script.chmod(0o755)
    return script


def archive_classes(folder: Path, jars: Path, conf: Path) -> None:
    """Save the classes that one real upload loads, once, in the form that the JVM starts from."""
    java = _java(folder)
    archive = _archive(java, jars)
    with cache.locked(archive):
        if archive.exists():
            return
        partial = archive.with_suffix(".partial")
        # With `conf` last, the archive depends on the jars alone and serves every cluster.
        shell = ["-cp", f"{maven.classpath(jars)}:{conf}", FS_SHELL]
        for command in (
            [*java, f"-XX:ArchiveClassesAtExit={partial}", *shell, "-put", __file__, "/tmp/warm"],
            [*java, *shell, "-rm", "-skipTrash", "/tmp/warm"],
        ):
            env = {**os.environ, "HADOOP_USER_NAME": SUPERUSER}
            done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                raise ServerError(f"Hadoop's client cannot use the cluster:\n{done.stderr}")
        # A JVM that cannot make an archive runs without one.
        if partial.exists():
            partial.rename(archive)


def _java(folder: Path) -> list[str]:
    log4j = folder / "client-log4j.properties"
    log4j.write_text(LOG4J)
    return [
        str(Path(shutil.which("java") or "java").resolve()),
        # Commands are short: the quick compiler and the simplest collector finish them soonest.
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-XX:-UsePerfData",
        "-Xlog:disable",  # The JVM's own warnings would go to standard output.
        "-Djava.net.preferIPv4Stack=true",
        f"-Dlog4j.configuration={log4j.as_uri()}",
    ]


def _archive(java: list[str], jars: Path) -> Path:
    jvm = f"{java[0]} {Path(java[0]).stat().st_mtime_ns}"
    return jars / f"client-{hashlib.sha256(jvm.encode()).hexdigest()[:12]}.jsa"
