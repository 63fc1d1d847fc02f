"""Hadoop's key management server, with Kerberos."""

from collections.abc import Mapping
from pathlib import Path

from . import hadoop_daemon, kdc, maven
from .hadoop_command import SUPERUSER
from .process import LOOPBACK, Daemon

MAIN = "org.apache.hadoop.crypto.key.kms.server.KMSWebServer"
KEY = "zone-key"

ACLS = {
    f"key.acl.{KEY}.MANAGEMENT": SUPERUSER,
    f"key.acl.{KEY}.GENERATE_EEK": SUPERUSER,
    f"key.acl.{KEY}.READ": "*",
    # Not etl: it gets into the zone only if it asks in the name of the user that it acts for.
    f"key.acl.{KEY}.DECRYPT_EEK": f"alice,bob,{SUPERUSER}",
}


def spawn(folder: Path, port: int, realm: kdc.Realm, proxy_users: Mapping[str, str]) -> Daemon:
    conf = folder / "kms-conf"
    site = {
        "hadoop.kms.http.host": LOOPBACK,
        "hadoop.kms.http.port": str(port),
        "hadoop.kms.key.provider.uri": f"jceks://file@{folder}/kms.jceks",
        "hadoop.kms.authentication.type": "kerberos",
        "hadoop.kms.authentication.kerberos.principal": kdc.HTTP_SERVICE,
        "hadoop.kms.authentication.kerberos.keytab": str(realm.service_keytab),
        "hadoop.kms.authentication.kerberos.name.rules": "DEFAULT",
    }
    # A DataNode fetches keys for the users of WebHDFS.
    for proxy, users in {**proxy_users, SUPERUSER: "*"}.items():
        site[f"hadoop.kms.proxyuser.{proxy}.users"] = users
        site[f"hadoop.kms.proxyuser.{proxy}.hosts"] = LOOPBACK
    core = {"hadoop.tmp.dir": str(folder / "tmp"), **hadoop_daemon.FIXED_GROUPS}
    hadoop_daemon.write_conf(conf, core=core, kms=site)
    hadoop_daemon.write_xml(conf / "kms-acls.xml", ACLS)
    return hadoop_daemon.spawn(
        "kms",
        folder,
        conf,
        maven.resolve(hadoop_daemon.EXTRAS_POM),
        *hadoop_daemon.QUICK_JVM,
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        f"-Djava.security.krb5.conf={realm.krb5_conf}",
        f"-Dkms.config.dir={conf}",
        f"-Dkms.log.dir={folder}",
        MAIN,
    )
