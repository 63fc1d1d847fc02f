"""Linux namespaces in which a server has a login account and a tiny disk of its own.

Nothing on the machine changes, and no root is needed. The account is the caller's own under
another name, without root's power to ignore file modes. Ending the server also ends the sessions
that it forked, even those that left its process group.
"""

import secrets
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import programs
from .process import ServerError

USER = "howdah"
USER_ID = 1000
SMALL_DISK_BYTES = 1 << 20

_NAMESPACES = ("unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc")
_AS_USER = ("unshare", f"--map-user={USER_ID}", f"--map-group={USER_ID}")
_AS_WEAK_ROOT = ("setpriv", "--bounding-set=-all,+sys_chroot")


class Sandbox:
    """`small_disk` is a folder whose content only the server sees."""

    def __init__(self, folder: Path, small_disk: Path | None = None) -> None:
        _require_namespaces()
        self.password = secrets.token_hex(12)
        self.root = folder / "root"
        self.root.mkdir()
        self._small_disk = small_disk
        if small_disk:
            small_disk.mkdir()
        self._etc = folder / "etc"
        self._write_accounts()

    def as_user(self, command: Sequence[str]) -> list[str]:
        return self._enter([*_AS_USER, *command])

    def as_root(self, command: Sequence[str]) -> list[str]:
        """For a server that insists on it. All that this root may do is chroot."""
        return self._enter([*_AS_WEAK_ROOT, *command])

    def _enter(self, command: Sequence[str]) -> list[str]:
        steps = [["mount", "--bind", str(own), f"/etc/{own.name}"] for own in self._etc.iterdir()]
        if self._small_disk:
            options = f"size={SMALL_DISK_BYTES},mode=755"
            steps.append(["mount", "-t", "tmpfs", "-o", options, "small", str(self._small_disk)])
        # The shell stays as process 1. In that role vsftpd crashes on the orphans it inherits.
        steps += [list(command), ["exit"]]
        return [*_NAMESPACES, "sh", "-c", " && ".join(map(shlex.join, steps))]

    def _write_accounts(self) -> None:
        hasher = [programs.conda("openssl"), "passwd", "-6", "-stdin"]
        hashed = subprocess.check_output(hasher, input=self.password, text=True).strip()
        files = {
            "passwd": [
                "root:*:0:0::/:/bin/false",
                f"{USER}:x:{USER_ID}:{USER_ID}::{self.root}:/bin/sh",
                "nobody:*:65534:65534::/:/bin/false",
            ],
            "group": ["root:*:0:", f"{USER}:*:{USER_ID}:", "nogroup:*:65534:"],
            "shadow": [f"{USER}:{hashed}:::::::"],
            # With no DNS, a server's look-ups stay on the machine.
            "nsswitch.conf": [f"{kind}: files" for kind in ("passwd", "group", "shadow", "hosts")],
            "pam.d/other": ["auth required pam_unix.so nodelay", "account required pam_permit.so"],
        }
        (self._etc / "pam.d").mkdir(parents=True)
        for name, lines in files.items():
            (self._etc / name).write_text("".join(f"{line}\n" for line in lines))


def _require_namespaces() -> None:
    probe = subprocess.run([*_NAMESPACES, "true"], capture_output=True, text=True, check=False)
    if probe.returncode != 0:
        raise ServerError(
            "the SFTP, FTP, SMB and HTTP servers need Linux user namespaces, which this machine"
            f" or container does not allow: {probe.stderr.strip()}"
        )
