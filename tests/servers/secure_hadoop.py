"""Apache Hadoop as firms run it: Kerberos, encryption on the wire, two NameNodes and a KMS."""

import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from . import hadoop_command, hadoop_daemon, kdc, kms, maven, process, tls
from .hadoop_daemon import DATANODE, NAMENODE, QUICK_JVM, write_conf, write_xml
from .process import LOOPBACK, Daemon

NAMESERVICE = "secure"
PROXY_USERS = {"etl": "alice,bob"}
FAILOVER_PROVIDER = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"


def start(folder: Path) -> dict[str, object]:
    jars = maven.resolve(hadoop_daemon.POM)
    realm, stores = kdc.start(folder), tls.create(folder)
    [kms_port] = process.free_ports(1)
    ports = {name: process.free_ports(2) for name in ("nn1", "nn2")}
    namenodes = {
        name: {"rpc": f"localhost:{rpc}", "https": f"localhost:{https}"}
        for name, (rpc, https) in ports.items()
    }

    client_conf, server_conf = folder / "client-conf", folder / "server-conf"
    core, hdfs = _core(folder, kms_port), _hdfs(namenodes)
    write_conf(client_conf, core=core, hdfs=hdfs)
    write_conf(server_conf, core=core | _server_core(realm), hdfs=hdfs | _server(folder, realm))
    _write_ssl(stores, client_conf, server_conf)
    hadoop_daemon.add_webapps(server_conf)

    options = [f"-Djava.security.krb5.conf={realm.krb5_conf}", hadoop_daemon.without_dns(folder)]
    keytabs = shlex.quote(str(realm.keytabs["hdfs"].parent))
    keytab = f'{keytabs}/"$HADOOP_USER_NAME".keytab'
    login = f'export KRB5PRINCIPAL="$HADOOP_USER_NAME" KRB5KEYTAB={keytab}'
    command = hadoop_command.install(folder, jars, client_conf, options, login)

    def daemon(name: str, *main: str) -> Daemon:
        return hadoop_daemon.spawn(name, folder, server_conf, jars, *QUICK_JVM, *options, *main)

    key_server = kms.spawn(folder, kms_port, realm, PROXY_USERS)
    daemon("format", "-Dnamenode=nn1", NAMENODE, "-format", "-nonInteractive").finish()
    shutil.copytree(folder / "nn1", folder / "nn2")
    daemons = [daemon(name, f"-Dnamenode={name}", NAMENODE) for name in namenodes]
    _compile_tools(folder, jars, client_conf)
    # A DataNode that meets a NameNode in mid-start sleeps for five seconds.
    waited_for = [kms_port, *(rpc for rpc, _ in ports.values())]
    process.wait_until(lambda: all(map(process.listens, waited_for)), key_server, *daemons)
    daemons.append(daemon("datanode", DATANODE))

    arguments = [str(command), "servers.PrepareCluster", kms.KEY, *kdc.USERS]
    prepare = process.spawn("prepare", folder, arguments, {"HADOOP_USER_NAME": "hdfs"})
    process.wait_until(lambda: prepare.process.poll() is not None, key_server, *daemons)
    prepare.finish()

    return {
        "url": f"hdfs://{NAMESERVICE}",
        "conf_dir": str(client_conf),
        "krb5_conf": str(realm.krb5_conf),
        "realm": kdc.REALM,
        "keytabs": {user: str(keytab) for user, keytab in realm.keytabs.items()},
        "alice_password": realm.alice_password,
        "namenodes": namenodes,
        "kms": core["hadoop.security.key.provider.path"],
        "ca_file": str(stores.ca_file),
        "truststores": {
            "jks": str(stores.jks),
            "pkcs12": str(stores.pkcs12),
            "password": stores.password,
        },
        "ssl_client_xml": str(client_conf / "ssl-client.xml"),
        "gssapi_dir": str(realm.gssapi_dir),
        "command": str(command),
    }


def _core(folder: Path, kms_port: int) -> dict[str, str]:
    return {
        "fs.defaultFS": f"hdfs://{NAMESERVICE}",
        "fs.trash.interval": "1440",
        "hadoop.tmp.dir": str(folder / "tmp"),
        "hadoop.security.authentication": "kerberos",
        "hadoop.rpc.protection": "privacy",
        "hadoop.security.key.provider.path": f"kms://http@localhost:{kms_port}/kms",
    }


def _hdfs(namenodes: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {
        "dfs.replication": "1",
        "dfs.nameservices": NAMESERVICE,
        f"dfs.ha.namenodes.{NAMESERVICE}": ",".join(namenodes),
        **{
            f"dfs.namenode.{kind}-address.{NAMESERVICE}.{name}": address
            for name, addresses in namenodes.items()
            for kind, address in addresses.items()
        },
        f"dfs.client.failover.proxy.provider.{NAMESERVICE}": FAILOVER_PROVIDER,
        # haadmin will not fail over without a way to fence.
        "dfs.ha.fencing.methods": "shell(true)",
        "dfs.http.policy": "HTTPS_ONLY",
        "dfs.data.transfer.protection": "privacy",
        "dfs.namenode.kerberos.principal": kdc.HDFS_SERVICE,
        "dfs.datanode.kerberos.principal": kdc.HDFS_SERVICE,
        "dfs.web.authentication.kerberos.principal": kdc.HTTP_SERVICE,
    }


def _server_core(realm: kdc.Realm) -> dict[str, str]:
    return {
        "hadoop.security.authorization": "true",
        "hadoop.http.authentication.type": "kerberos",
        "hadoop.http.authentication.kerberos.principal": kdc.HTTP_SERVICE,
        "hadoop.http.authentication.kerberos.keytab": str(realm.service_keytab),
        # With no file to read, each server makes up the secret that signs its cookies.
        "hadoop.http.authentication.signature.secret.file": str(realm.krb5_conf.with_name("none")),
        **{f"hadoop.proxyuser.{proxy}.users": users for proxy, users in PROXY_USERS.items()},
        **{f"hadoop.proxyuser.{proxy}.hosts": LOOPBACK for proxy in PROXY_USERS},
        **hadoop_daemon.FIXED_GROUPS,
    }


def _server(folder: Path, realm: kdc.Realm) -> dict[str, str]:
    return {
        # Hadoop fills in ${namenode} from the JVM's options, so one file serves both.
        "dfs.ha.namenode.id": "${namenode}",
        "dfs.namenode.name.dir": folder.as_uri() + "/${namenode}",
        "dfs.namenode.shared.edits.dir": (folder / "edits").as_uri(),
        "dfs.namenode.keytab.file": str(realm.service_keytab),
        "dfs.datanode.keytab.file": str(realm.service_keytab),
        "dfs.web.authentication.kerberos.keytab": str(realm.service_keytab),
        "dfs.block.access.token.enable": "true",
        # Without it the data goes through 3DES, which is far slower.
        "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
        # A DataNode learns of a failover from the answer to a heartbeat.
        "dfs.heartbeat.interval": "1s",
        "dfs.datanode.data.dir": (folder / "data").as_uri(),
        "dfs.datanode.hostname": "localhost",
        "dfs.datanode.address": f"{LOOPBACK}:0",
        "dfs.datanode.ipc.address": f"{LOOPBACK}:0",
        "dfs.datanode.http.address": f"{LOOPBACK}:0",
        "dfs.datanode.https.address": f"{LOOPBACK}:0",
    }


def _write_ssl(stores: tls.Stores, client_conf: Path, server_conf: Path) -> None:
    def store(prefix: str, location: Path, kind: str) -> dict[str, str]:
        values = {"location": str(location), "type": kind, "password": stores.password}
        return {f"ssl.{prefix}.{key}": value for key, value in values.items()}

    for conf in (client_conf, server_conf):
        write_xml(conf / "ssl-client.xml", store("client.truststore", stores.jks, "jks"))
    write_xml(
        server_conf / "ssl-server.xml",
        store("server.keystore", stores.keystore, "pkcs12")
        | store("server.truststore", stores.jks, "jks")
        | {"ssl.server.keystore.keypassword": stores.password},
    )


def _compile_tools(folder: Path, jars: Path, conf: Path) -> None:
    """Into `conf`, which is on the class path of the `hadoop` command."""
    sources = [str(source) for source in Path(__file__).parent.glob("*.java")]
    javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", maven.classpath(jars)]
    process.spawn("javac", folder, [*javac, "-d", str(conf), *sources], {}).finish()
