"""HttpFS, the gateway that speaks WebHDFS, in front of the plain cluster."""

import secrets
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from . import hadoop_daemon, maven, process
from .hadoop_command import SUPERUSER
from .process import LOOPBACK

MAIN = "org.apache.hadoop.fs.http.server.HttpFSServerWebServer"


def start(folder: Path, hadoop: Mapping[str, str]) -> dict[str, str]:
    [port] = process.free_ports(1)
    conf = folder / "conf"
    site = {
        "httpfs.http.hostname": LOOPBACK,
        "httpfs.http.port": str(port),
        "httpfs.hadoop.config.dir": hadoop["conf_dir"],
        f"httpfs.proxyuser.{SUPERUSER}.hosts": LOOPBACK,
        f"httpfs.proxyuser.{SUPERUSER}.users": "*",
    }
    core = {"hadoop.tmp.dir": str(folder / "tmp"), **hadoop_daemon.FIXED_GROUPS}
    hadoop_daemon.write_conf(conf, core=core, httpfs=site)
    (conf / "httpfs-signature.secret").write_text(secrets.token_hex(16))
    (conf / "httpfs-log4j.properties").write_text(hadoop_daemon.LOG4J)
    folders = {"home": folder, "config": conf, "log": folder, "temp": folder / "tmp"}
    daemon = hadoop_daemon.spawn(
        "httpfs",
        folder,
        conf,
        maven.resolve(hadoop_daemon.EXTRAS_POM),
        *hadoop_daemon.QUICK_JVM,
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        *(f"-Dhttpfs.{name}.dir={path}" for name, path in folders.items()),
        MAIN,
    )
    root = f"http://{LOOPBACK}:{port}/webhdfs/v1/?op=GETFILESTATUS&user.name={SUPERUSER}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    process.wait_until(lambda: bool(direct.open(root, timeout=60).read()), daemon)
    return {"url": f"webhdfs://{LOOPBACK}:{port}"}
