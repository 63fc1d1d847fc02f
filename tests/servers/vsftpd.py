"""vsftpd on three ports with the same files: plain FTP, explicit TLS and implicit TLS."""

from pathlib import Path

from . import process, programs, tls
from .process import LOOPBACK
from .sandbox import USER, Sandbox

FULL = "full"

SETTINGS = {
    "listen": "YES",
    "listen_address": LOOPBACK,
    "anonymous_enable": "NO",
    "local_enable": "YES",
    "pam_service_name": "other",
    "chroot_local_user": "YES",
    "allow_writeable_chroot": "YES",
    "write_enable": "YES",
    "chmod_enable": "YES",
    "local_umask": "022",
    "max_clients": "0",
    "max_per_ip": "0",
    "delay_failed_login": "0",
    # Its own confinement needs more than the sandbox's root may do.
    "isolate": "NO",
    "isolate_network": "NO",
    "seccomp_sandbox": "NO",
}
# The sandbox has one real user id, so vsftpd's changes of user and of groups are only pretended.
PRETEND = (
    "LD_PRELOAD=libuid_wrapper.so libnss_wrapper.so",
    "UID_WRAPPER=1",
    "NSS_WRAPPER_PASSWD=/etc/passwd",
    "NSS_WRAPPER_GROUP=/etc/group",
    "NSS_WRAPPER_SHADOW=/etc/shadow",
)


def start(folder: Path) -> dict[str, str]:
    plain, explicit, implicit = ports = process.free_ports(3)
    sandbox, pem = Sandbox(folder, folder / "root" / FULL), tls.create_pem(folder)
    (folder / "empty").mkdir(mode=0o555)
    secured = {
        "ssl_enable": "YES",
        "force_local_logins_ssl": "YES",
        "force_local_data_ssl": "YES",
        "require_ssl_reuse": "YES",
        "ssl_ciphers": "HIGH",
        "rsa_cert_file": str(pem.certificate),
        "rsa_private_key_file": str(pem.key),
    }
    listeners = {
        "plain": {"listen_port": str(plain)},
        "explicit": {"listen_port": str(explicit), **secured},
        "implicit": {"listen_port": str(implicit), "implicit_ssl": "YES", **secured},
    }
    vsftpd = programs.on_debian("usr/sbin/vsftpd", *PRETEND)
    daemons = []
    for name, own in listeners.items():
        settings = {**SETTINGS, "secure_chroot_dir": str(folder / "empty"), **own}
        config = folder / f"{name}.conf"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        daemons.append(process.spawn(name, folder, sandbox.as_root([*vsftpd, str(config)]), {}))
    process.wait_until(lambda: all(map(process.listens, ports)), *daemons)
    return {
        "url": f"ftp://{LOOPBACK}:{plain}",
        "tls_url": f"ftps://{LOOPBACK}:{explicit}",
        "implicit_url": f"ftps://{LOOPBACK}:{implicit}",
        "user": USER,
        "password": sandbox.password,
        "ca_file": str(pem.ca_file),
        "root": str(sandbox.root),
        "full_path": f"/{FULL}",
    }
