"""Figures that a program of their own measures."""

from .stage import Stage, output

TABLE = "figures"
MODES = {"the cost of the sandbox": "sandbox", "the server with 1,000 tenants": "server"}


def run(title: str, stage: Stage) -> list[str]:
    """Lines of a table with the columns Work and Figure."""
    stage.reset()
    printed = output([stage.figures, MODES[title], stage.local_out, str(stage.data.scale)])
    return printed.decode().splitlines()
