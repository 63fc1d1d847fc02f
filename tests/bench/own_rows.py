"""Figures that no peer has, which a program of their own measures."""

import subprocess

from .harness import BenchError
from .stage import Stage

HEADER = "\n| Work | Figure |\n|---|---|"
TITLES = {"the cost of the sandbox": "sandbox", "the server with 1,000 tenants": "server"}


def run(title: str, stage: Stage, scale: float) -> None:
    stage.reset()
    program = stage.handle_writes.with_name("figures")
    if subprocess.call([program, TITLES[title], stage.local_out, str(scale)]) != 0:
        raise BenchError(f"{title} failed")
