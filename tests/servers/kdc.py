"""An MIT Kerberos realm."""

import secrets
from dataclasses import dataclass
from pathlib import Path

from . import cache, process
from .process import LOOPBACK, Daemon

REALM = "HOWDAH.TEST"
HDFS_SERVICE = f"hdfs/localhost@{REALM}"
HTTP_SERVICE = f"HTTP/localhost@{REALM}"
USERS = ("hdfs", "alice", "bob", "carol", "etl", "brief")
BRIEF_SECONDS = 10
# A server honours a ticket for this long after its end. Any less, and a busy machine fails logins.
SKEW_SECONDS = 5

KRB5_CONF = """\
[libdefaults]
default_realm = {realm}
default_ccache_name = FILE:{folder}/default.ccache
clockskew = {skew}
dns_canonicalize_hostname = false
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1

[realms]
{realm} = {{
    kdc = {address}
}}

[domain_realm]
localhost = {realm}
"""

KDC_CONF = """\
[realms]
{realm} = {{
    kdc_listen = {address}
    kdc_tcp_listen = {address}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
    max_life = 1d
}}

[dbmodules]
db_module_dir = {prefix}/lib/krb5/plugins/kdb

[logging]
default = FILE:{folder}/kdc.log
"""


@dataclass(frozen=True)
class Realm:
    krb5_conf: Path
    keytabs: dict[str, Path]
    service_keytab: Path
    alice_password: str
    gssapi_dir: Path


def start(folder: Path) -> Realm:
    prefix, home = cache.folder() / "kerberos", folder / "kerberos"
    home.mkdir()
    [port] = process.free_ports(1)
    realm = Realm(
        krb5_conf=home / "krb5.conf",
        keytabs={user: home / f"{user}.keytab" for user in USERS},
        service_keytab=home / "services.keytab",
        alice_password=secrets.token_hex(12),
        gssapi_dir=prefix / "gssapi",
    )
    values = {"realm": REALM, "folder": home, "address": f"{LOOPBACK}:{port}"}
    realm.krb5_conf.write_text(KRB5_CONF.format(skew=SKEW_SECONDS, **values))
    (home / "kdc.conf").write_text(KDC_CONF.format(prefix=prefix, **values))
    env = {"KRB5_CONFIG": str(realm.krb5_conf), "KRB5_KDC_PROFILE": str(home / "kdc.conf")}

    def run(program: str, *arguments: str) -> Daemon:
        return process.spawn(program, folder, [str(prefix / "sbin" / program), *arguments], env)

    def add(principal: str, keytab: Path, *options: str) -> None:
        # Named outright, or kadmin asks for the account that it runs under.
        admin = ("kadmin.local", "-p", "admin")
        run(*admin, "add_principal", *options, principal).finish()
        run(*admin, "ktadd", "-k", str(keytab), "-norandkey", principal).finish()

    run("kdb5_util", "create", "-s", "-P", secrets.token_hex(12)).finish()
    for service in (HDFS_SERVICE, HTTP_SERVICE):
        add(service, realm.service_keytab, "-randkey")
    special = {
        "alice": ("-pw", realm.alice_password),
        "brief": ("-randkey", "-maxlife", f"{BRIEF_SECONDS} seconds"),
    }
    for user, keytab in realm.keytabs.items():
        add(user, keytab, "+requires_preauth", *special.get(user, ("-randkey",)))
    process.wait_until(lambda: process.listens(port), run("krb5kdc", "-n"))
    return realm
