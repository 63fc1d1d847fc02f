"""The server programs that `./dev` installs, and scripts that run their clients."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from . import cache


def conda(name: str) -> str:
    return str(cache.folder() / "server-programs" / "bin" / name)


def debian(path: str) -> str:
    """What would be at /`path`, had the packages been installed."""
    return str(cache.folder() / "debian" / path)


def on_debian(path: str, *settings: str) -> list[str]:
    """The start of a command line for a program of Debian's, with NAME=VALUE `settings`."""
    top = cache.folder() / "debian"
    patterns = ("lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/samba")
    libraries = ":".join(str(found) for pattern in patterns for found in top.glob(pattern))
    return ["env", f"LD_LIBRARY_PATH={libraries}", *settings, debian(path)]


def write_script(path: Path, command: Sequence[str]) -> str:
    """Write a script that runs `command` and adds its own arguments."""
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)
    return str(path)
