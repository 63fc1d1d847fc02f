"""Apache Hadoop: one NameNode and one DataNode, with simple authentication and WebHDFS."""

import json
import urllib.request
from pathlib import Path

from . import hadoop_command, hadoop_daemon, maven, process
from .hadoop_command import SUPERUSER
from .hadoop_daemon import DATANODE, NAMENODE, write_conf
from .process import LOOPBACK, Daemon


def start(folder: Path) -> dict[str, str]:
    jars = maven.resolve(hadoop_daemon.POM)
    rpc, http = (f"{LOOPBACK}:{port}" for port in process.free_ports(2))

    core = {
        "fs.defaultFS": f"hdfs://{rpc}",
        "fs.trash.interval": "1440",
        "hadoop.tmp.dir": str(folder / "tmp"),
    }
    hdfs = {"dfs.replication": "1", "dfs.namenode.http-address": http}
    client_conf, server_conf = folder / "client-conf", folder / "server-conf"
    write_conf(client_conf, core=core, hdfs=hdfs)
    write_conf(server_conf, core=core | _server_core(), hdfs=hdfs | _server_hdfs(folder))
    hadoop_daemon.add_webapps(server_conf)

    def daemon(name: str, *main: str) -> Daemon:
        return hadoop_daemon.spawn(name, folder, server_conf, jars, "-XX:+UseParallelGC", *main)

    daemon("format", "-XX:TieredStopAtLevel=1", NAMENODE, "-format", "-nonInteractive").finish()
    namenode = daemon("namenode", NAMENODE)
    # A DataNode that meets a NameNode in mid-start sleeps for five seconds.
    process.wait_until(lambda: _state(http).get("FSState") == "Operational", namenode)
    datanode = daemon("datanode", DATANODE)
    # It takes no blocks until its first heartbeat has reported free space.
    process.wait_until(lambda: bool(_state(http)["CapacityRemaining"]), namenode, datanode)

    for path, mode in (("/tmp", "1777"), ("/user", "755"), (f"/user/{SUPERUSER}", "755")):
        for operation in ("MKDIRS", "SETPERMISSION"):
            query = f"op={operation}&permission={mode}&user.name={SUPERUSER}"
            _request("PUT", f"http://{http}/webhdfs/v1{path}?{query}")

    hadoop_command.archive_classes(folder, jars, client_conf)
    return {
        "url": f"hdfs://{rpc}",
        "webhdfs": f"webhdfs://{http}",
        "conf_dir": str(client_conf),
        "command": str(hadoop_command.install(folder, jars, client_conf)),
    }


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


def _request(method: str, url: str) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, method=method), timeout=60) as response:
        return bytes(response.read())
