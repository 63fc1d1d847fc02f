"""Jars from Maven, resolved once into the cache."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from . import cache
from .process import ServerError

COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"


def resolve(pom: Path) -> Path:
    """Return a folder that holds the runtime dependencies of `pom`."""
    digest = hashlib.sha256(pom.read_bytes()).hexdigest()[:12]
    jars = cache.folder() / "jars" / f"{pom.name.split('.')[0]}-{digest}"
    # One lock for all: Maven's own repository does not take two writers.
    with cache.locked(jars.parent):
        if not jars.exists():
            _download(pom, jars)
    return jars


def classpath(jars: Path) -> str:
    """Spelled out, since `*` expands in no fixed order and a class-data archive needs one."""
    return ":".join(str(jar) for jar in sorted(jars.glob("*.jar")))


def _download(pom: Path, jars: Path) -> None:
    print(f"servers: resolving {pom.name} into {jars}", file=sys.stderr)
    # Renamed into place at the end, so that an interrupted download is never taken for a whole one.
    partial = jars.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    shutil.copy(pom, partial / "pom.xml")
    command = [
        "mvn",
        "--batch-mode",
        "--quiet",
        f"-Dmaven.repo.local={cache.folder() / 'maven'}",
        "-DincludeScope=runtime",
        f"-DoutputDirectory={partial}",
        COPY_DEPENDENCIES,
    ]
    if subprocess.run(command, cwd=partial, stdout=sys.stderr, check=False).returncode != 0:
        raise ServerError(f"Maven could not resolve {pom}")
    partial.rename(jars)
