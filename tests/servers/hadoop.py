"""Apache Hadoop: one NameNode and one DataNode, with simple authentication and WebHDFS."""

import json
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from . import hadoop_command, maven, process
from .hadoop_command import SUPERUSER
from .process import LOOPBACK, Daemon

POM = Path(__file__).with_name("hadoop.pom.xml")
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"

# Rolled, so that no amount of traffic fills the disk.
LOG4J = """\
log4j.rootLogger=INFO,file
log4j.appender.file=org.apache.log4j.RollingFileAppender
log4j.appender.file.File=${daemon.log}
log4j.appender.file.MaxFileSize=32MB
log4j.appender.file.MaxBackupIndex=1
log4j.appender.file.layout=org.apache.log4j.PatternLayout
log4j.appender.file.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
"""


def start(folder: Path) -> dict[str, str]:
    jars = maven.resolve(POM)
    rpc, http = (f"{LOOPBACK}:{port}" for port in process.free_ports(2))

    core = {
        "fs.defaultFS": f"hdfs://{rpc}",
        "fs.trash.interval": "1440",
        "hadoop.tmp.dir": str(folder / "tmp"),
    }
    hdfs = {"dfs.replication": "1", "dfs.namenode.http-address": http}
    client_conf, server_conf = folder / "client-conf", folder / "server-conf"
    _write_conf(client_conf, core, hdfs)
    _write_conf(server_conf, core | _server_core(), hdfs | _server_hdfs(folder))
    (server_conf / "log4j.properties").write_text(LOG4J)
    # The jars lack the web pages. WebHDFS needs none, but the daemons insist on their folders.
    for webapp in ("hdfs", "datanode", "static"):
        (server_conf / "webapps" / webapp).mkdir(parents=True)

    def daemon(name: str, *main: str) -> Daemon:
        command = [
            "java",
            "-Xmx2g",
            "-XX:+UseParallelGC",
            "-XX:+ExitOnOutOfMemoryError",
            "-XX:-UsePerfData",
            "-Djava.net.preferIPv4Stack=true",
            f"-Djava.io.tmpdir={folder / 'tmp'}",
            f"-Ddaemon.log={folder / name}.log",
            *("-cp", f"{server_conf}:{jars}/*"),
            *main,
        ]
        # HDFS's superuser is whoever the NameNode runs as.
        return process.spawn(name, folder, command, {"HADOOP_USER_NAME": SUPERUSER})

    (folder / "tmp").mkdir()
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
        # Groups do not come from the machine's accounts, so tests are the same everywhere.
        "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
        "hadoop.user.group.static.mapping.overrides": f"{SUPERUSER}=supergroup;dr.who=",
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


def _write_conf(folder: Path, core: Mapping[str, str], hdfs: Mapping[str, str]) -> None:
    folder.mkdir()
    for file, properties in (("core-site.xml", core), ("hdfs-site.xml", hdfs)):
        root = ElementTree.Element("configuration")
        for name, value in properties.items():
            element = ElementTree.SubElement(root, "property")
            ElementTree.SubElement(element, "name").text = name
            ElementTree.SubElement(element, "value").text = value
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / file, "UTF-8", xml_declaration=True)


def _state(http: str) -> dict[str, object]:
    """The NameNode's account of itself; empty while it starts."""
    bean = "Hadoop:service=NameNode,name=FSNamesystemState"
    beans = json.loads(_request("GET", f"http://{http}/jmx?qry={bean}"))["beans"]
    return dict(beans[0]) if beans else {}


def _request(method: str, url: str) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, method=method), timeout=60) as response:
        return bytes(response.read())
