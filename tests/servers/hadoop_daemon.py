"""What all of Hadoop's servers have in common: jars, configuration files and a JVM."""

import socket
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from . import process
from .hadoop_command import SUPERUSER
from .process import LOOPBACK, Daemon

POM = Path(__file__).with_name("hadoop.pom.xml")
EXTRAS_POM = Path(__file__).with_name("hadoop-extras.pom.xml")
NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"

# For servers that are never timed: these start soonest and take the least from the tests.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

# Groups do not come from the machine's accounts, so tests are the same everywhere.
FIXED_GROUPS = {
    "hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping",
    "hadoop.user.group.static.mapping.overrides": f"{SUPERUSER}=supergroup;dr.who=",
}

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


def spawn(name: str, folder: Path, conf: Path, jars: Path, *arguments: str) -> Daemon:
    # HDFS's superuser is whoever the NameNode runs as.
    user = {"HADOOP_USER_NAME": SUPERUSER}
    return process.spawn(name, folder, command(name, folder, conf, jars, *arguments), user)


def command(name: str, folder: Path, conf: Path, jars: Path, *arguments: str) -> list[str]:
    """A JVM. `arguments` are its options, the main class, and that class's arguments."""
    (folder / "tmp").mkdir(exist_ok=True)
    log4j = folder / f"{name}-log4j.properties"
    log4j.write_text(LOG4J)
    return [
        "java",
        "-Xmx2g",
        "-XX:+ExitOnOutOfMemoryError",
        "-XX:-UsePerfData",
        "-Djava.net.preferIPv4Stack=true",
        f"-Djava.io.tmpdir={folder / 'tmp'}",
        f"-Dlog4j.configuration={log4j.as_uri()}",
        f"-Ddaemon.log={folder / name}.log",
        without_dns(folder),
        *("-cp", f"{conf}:{jars}/*"),
        *arguments,
    ]


def without_dns(folder: Path, *names: str) -> str:
    """The option by which a JVM knows this machine's names and `names`, and looks up no other."""
    hosts = folder / "hosts"
    if not hosts.exists():
        hosts.write_text(" ".join([LOOPBACK, "localhost", socket.gethostname(), *names]) + "\n")
    return f"-Djdk.net.hosts.file={hosts}"


def add_webapps(conf: Path) -> None:
    """The jars lack the web pages. WebHDFS needs none, but the daemons insist on their folders."""
    for webapp in ("hdfs", "datanode", "static"):
        (conf / "webapps" / webapp).mkdir(parents=True)


def write_conf(folder: Path, **sites: Mapping[str, str]) -> None:
    """Write NAME-site.xml for each keyword."""
    for name, properties in sites.items():
        write_xml(folder / f"{name}-site.xml", properties)


def write_xml(file: Path, properties: Mapping[str, str]) -> None:
    root = ElementTree.Element("configuration")
    for name, value in properties.items():
        element = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(element, "name").text = name
        ElementTree.SubElement(element, "value").text = value
    ElementTree.indent(root)
    file.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(file, "UTF-8", xml_declaration=True)
