"""Figures that a program of their own measures."""

import subprocess

from . import binding_rows
from .harness import BenchError
from .stage import Stage

HEADER = "\n| Work | Figure |\n|---|---|"
FIGURES = {"the cost of the sandbox": "sandbox", "the server with 1,000 tenants": "server"}
WARM_JVM = "bindings: 1 GiB in a warm JVM"
TITLES = [*FIGURES, WARM_JVM]


def run(title: str, stage: Stage, scale: float, rounds: int) -> None:
    stage.reset()
    if title == WARM_JVM:
        for name, seconds in binding_rows.in_a_warm_jvm(stage, rounds).items():
            print(f"| {title}, {name} | {seconds} s |", flush=True)
        return
    program = stage.handle_writes.with_name("figures")
    if subprocess.call([program, FIGURES[title], stage.local_out, str(scale)]) != 0:
        raise BenchError(f"{title} failed")
