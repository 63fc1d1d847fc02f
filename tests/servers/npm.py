"""Packages from npm, installed once into the cache."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import cache
from .process import ServerError


def node() -> Path:
    return cache.folder() / "node" / "bin" / "node"


def resolve(project: Path) -> Path:
    """Return the node_modules folder for the lock file in `project`."""
    digest = hashlib.sha256((project / "package-lock.json").read_bytes()).hexdigest()[:12]
    installed = cache.folder() / "npm" / f"{project.name}-{digest}"
    with cache.locked(installed):
        if not installed.exists():
            _install(project, installed)
    return installed / "node_modules"


def _install(project: Path, installed: Path) -> None:
    print(f"servers: installing {project.name} into {installed}", file=sys.stderr)
    # Renamed into place at the end, so that an interrupted install is never taken for a whole one.
    partial = installed.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    shutil.copytree(project, partial)
    quiet = ["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
    env = {**os.environ, "PATH": f"{node().parent}:{os.environ['PATH']}"}
    command = ["npm", "ci", "--ignore-scripts", *quiet]
    if subprocess.run(command, cwd=partial, env=env, stdout=sys.stderr, check=False).returncode:
        raise ServerError(f"npm could not install {project}")
    partial.rename(installed)
