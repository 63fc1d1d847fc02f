"""Puts the native library into the wheel, building it first unless HOWDAH_LIBRARY names one."""

import os
import platform
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FILE_NAME = "libhowdah.dylib" if sys.platform == "darwin" else "libhowdah.so"


class NativeLibraryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        checkout = Path(self.root).resolve().parents[2]
        library = Path(os.environ.get("HOWDAH_LIBRARY") or build_library(checkout))
        build_data["force_include"][str(library.resolve(strict=True))] = f"howdah/{FILE_NAME}"
        build_data["pure_python"] = False
        # ctypes needs no particular Python, so only the platform is named.
        build_data["tag"] = f"py3-none-{platform_tag()}"


def build_library(checkout: Path) -> Path:
    target = checkout / (os.environ.get("CARGO_TARGET_DIR") or "target")
    command = ["cargo", "build", "--locked", "--release", "-p", "howdah-c"]
    try:
        subprocess.run([*command, "--target-dir", str(target)], cwd=checkout, check=True)
    except FileNotFoundError:
        sys.exit("cargo is not on PATH. Install Rust, or set HOWDAH_LIBRARY to a built library.")
    return target / "release" / FILE_NAME


def platform_tag() -> str:
    # A universal Python on macOS still gets a library for one processor.
    name = sysconfig.get_platform().replace("universal2", platform.machine())
    return re.sub(r"[-.]", "_", name)
