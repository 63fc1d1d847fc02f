"""OpenSSH, as an SFTP server and as a jump host."""

import base64
import hashlib
import secrets
import subprocess
from pathlib import Path

from . import process, programs
from .process import LOOPBACK
from .sandbox import USER, Sandbox

CONFIG = """\
ListenAddress {host}:{port}
ListenAddress {host}:{plain_port}
HostKey "{folder}/host_ed25519"
HostKey "{folder}/host_rsa"
AuthorizedKeysFile "{folder}/authorized_keys"
PidFile none
StrictModes no
PasswordAuthentication yes
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
AllowTcpForwarding local
PermitOpen {host}:* localhost:*
# Tests log in side by side, and some get it wrong on purpose.
MaxStartups 1000
MaxSessions 200
PerSourcePenalties no
# As other servers, which rename onto no existing file.
Match LocalPort {plain_port}
    ForceCommand internal-sftp -P posix-rename
"""


def start(folder: Path) -> dict[str, str]:
    port, plain_port = process.free_ports(2)
    full_root, passphrase = folder / "full", secrets.token_hex(12)
    sandbox = Sandbox(folder, full_root)
    host_ed25519 = _new_key(folder / "host_ed25519", "ed25519")
    host_rsa = _new_key(folder / "host_rsa", "rsa")
    authorized = [
        _new_key(folder / "private_key", "ed25519"),
        _new_key(folder / "encrypted_private_key", "ed25519", passphrase),
        _new_key(folder / "rsa_private_key", "rsa"),
    ]
    (folder / "authorized_keys").write_text("".join(f"{key}\n" for key in authorized))
    # Not the key that clients prefer: they must ask for the kind that they know.
    known_hosts = folder / "known_hosts"
    known_hosts.write_text(f"[{LOOPBACK}]:{port} {host_rsa}\n")

    config = folder / "sshd_config"
    config.write_text(CONFIG.format(host=LOOPBACK, port=port, plain_port=plain_port, folder=folder))
    command = sandbox.as_user([programs.conda("sshd"), "-D", "-e", "-f", str(config)])
    process.wait_until(lambda: process.listens(port), process.spawn("sshd", folder, command, {}))

    client = [
        *(programs.conda("sftp"), "-b", "-", "-F", "none", "-P", str(port)),
        *("-i", str(folder / "private_key"), "-oIdentitiesOnly=yes", "-oIdentityAgent=none"),
        *(f'-oUserKnownHostsFile="{known_hosts}"', "-oGlobalKnownHostsFile=none"),
        "-oUpdateHostKeys=no",  # Or it would add the other key to known_hosts.
        f"{USER}@{LOOPBACK}",
    ]
    return {
        "url": f"sftp://{LOOPBACK}:{port}",
        "plain_url": f"sftp://{LOOPBACK}:{plain_port}",
        "root": str(sandbox.root),
        "full_root": str(full_root),
        "user": USER,
        "password": sandbox.password,
        "private_key": str(folder / "private_key"),
        "encrypted_private_key": str(folder / "encrypted_private_key"),
        "passphrase": passphrase,
        "rsa_private_key": str(folder / "rsa_private_key"),
        "known_hosts": str(known_hosts),
        "fingerprint": _fingerprint(host_ed25519),
        "client": programs.write_script(folder / "client", client),
    }


def _new_key(path: Path, kind: str, passphrase: str = "") -> str:
    """Write a private key, and return the public one."""
    size = ("-b", "2048") if kind == "rsa" else ()
    keygen = [programs.conda("ssh-keygen"), "-q", "-t", kind, *size, "-C", "", "-N", passphrase]
    subprocess.run([*keygen, "-f", path], check=True)
    return path.with_suffix(".pub").read_text().strip()


def _fingerprint(public_key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(public_key.split()[1])).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"
