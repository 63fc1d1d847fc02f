"""Apache Hadoop, with simple authentication and WebHDFS."""

import json
import shlex
import urllib.request
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from . import hadoop_command, hadoop_daemon, maven, process
from .hadoop_command import SUPERUSER
from .hadoop_daemon import DATANODE, NAMENODE, QUICK_JVM, write_conf
from .process import LOOPBACK, Daemon

FAST_JVM = ("-XX:+UseParallelGC",)
# It leaves the record that `process.spawn` would, so it must be started in a group of its own.
DATANODE_SCRIPT = """\
#!/bin/sh
echo "$$ $(cut -d ' ' -f 22 /proc/$$/stat)" >{record}
exec {command}
"""


def start(folder: Path) -> dict[str, str]:
    """One NameNode and one DataNode."""
    jars, conf = maven.resolve(hadoop_daemon.POM), folder / "server-conf"
    namenode, http, facts = _start_namenode(folder, jars, FAST_JVM, {"dfs.replication": "1"})
    datanode = hadoop_daemon.spawn("datanode", folder, conf, jars, *FAST_JVM, DATANODE)
    # It takes no blocks until its first heartbeat has reported free space.
    process.wait_until(lambda: bool(_state(http)["CapacityRemaining"]), namenode, datanode)
    hadoop_command.archive_classes(folder, jars, Path(facts["conf_dir"]))
    return facts


def start_fragile(folder: Path) -> dict[str, object]:
    """A NameNode that gives a DataNode up after 11 s, and the commands of three DataNodes."""
    jars, conf = maven.resolve(hadoop_daemon.POM), folder / "server-conf"
    settings = {
        "dfs.replication": "3",
        "dfs.heartbeat.interval": "1",
        "dfs.namenode.heartbeat.recheck-interval": "500",
        "dfs.namenode.redundancy.considerLoad": "false",
    }
    _, _, facts = _start_namenode(folder, jars, QUICK_JVM, settings)
    scripts = []
    for name in ("datanode-0", "datanode-1", "datanode-2"):
        data = f"-Ddfs.datanode.data.dir={(folder / f'{name}-data').as_uri()}"
        command = hadoop_daemon.command(name, folder, conf, jars, *QUICK_JVM, DATANODE, data)
        script, record = folder / name, shlex.quote(f"{folder / name}.pid")
        script.write_text(DATANODE_SCRIPT.format(record=record, command=shlex.join(command)))
        script.chmod(0o755)
        scripts.append(str(script))
    return {**facts, "datanodes": scripts}


def _start_namenode(
    folder: Path, jars: Path, jvm: Sequence[str], settings: Mapping[str, str]
) -> tuple[Daemon, str, dict[str, str]]:
    rpc, http = (f"{LOOPBACK}:{port}" for port in process.free_ports(2))
    core = {
        "fs.defaultFS": f"hdfs://{rpc}",
        "fs.trash.interval": "1440",
        "hadoop.tmp.dir": str(folder / "tmp"),
    }
    hdfs = {**settings, "dfs.namenode.http-address": http}
    client_conf, server_conf = folder / "client-conf", folder / "server-conf"
    write_conf(client_conf, core=core, hdfs=hdfs)
    write_conf(server_conf, core=core | _server_core(), hdfs=hdfs | _server_hdfs(folder))
    hadoop_daemon.add_webapps(server_conf)

    def daemon(name: str, *arguments: str) -> Daemon:
        return hadoop_daemon.spawn(name, folder, server_conf, jars, *arguments)

    daemon("format", *QUICK_JVM, NAMENODE, "-format", "-nonInteractive").finish()
    namenode = daemon("namenode", *jvm, NAMENODE)
    # A DataNode that meets a NameNode in mid-start sleeps for five seconds.
    process.wait_until(lambda: _state(http).get("FSState") == "Operational", namenode)

    for path, mode in (("/tmp", "1777"), ("/user", "755"), (f"/user/{SUPERUSER}", "755")):
        for operation in ("MKDIRS", "SETPERMISSION"):
            query = f"op={operation}&permission={mode}&user.name={SUPERUSER}"
            # For a moment more it refuses, as "still not started".
            url = f"http://{http}/webhdfs/v1{path}?{query}"
            process.wait_until(partial(_succeeds, url), namenode)

    facts = {
        "url": f"hdfs://{rpc}",
        "webhdfs": f"webhdfs://{http}",
        "conf_dir": str(client_conf),
        "command": str(hadoop_command.install(folder, jars, client_conf)),
    }
    return namenode, http, facts


def _server_core() -> dict[str, str]:
    return {
        f"hadoop.proxyuser.{SUPERUSER}.hosts": LOOPBACK,
        f"hadoop.proxyuser.{SUPERUSER}.users": "*",
        **hadoop_daemon.FIXED_GROUPS,
    }


def _server_hdfs(folder: Path) -> dict[str, str]:
    return {
        "dfs.namenode.name.dir": (folder / "name").as_uri(),
        "dfs.datanode.data.dir": (folder / "data").as_uri(),
        "dfs.datanode.hostname": LOOPBACK,
        "dfs.datanode.address": f"{LOOPBACK}:0",
        "dfs.datanode.ipc.address": f"{LOOPBACK}:0",
        "dfs.datanode.http.address": f"{LOOPBACK}:0",
    }


def _state(http: str) -> dict[str, object]:
    """The NameNode's account of itself; empty while it starts."""
    bean = "Hadoop:service=NameNode,name=FSNamesystemState"
    beans = json.loads(_request("GET", f"http://{http}/jmx?qry={bean}"))["beans"]
    return dict(beans[0]) if beans else {}


def _succeeds(url: str) -> bool:
    _request("PUT", url)
    return True


def _request(method: str, url: str) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, method=method), timeout=60) as response:
        return bytes(response.read())
