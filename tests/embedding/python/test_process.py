"""Signals, forks, threads and the end of the process."""

import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import howdah
import pytest
from support import names, wait_until, writer

PRELUDE = """
import itertools, os, signal, sys, time, howdah
signal.signal(signal.SIGINT, signal.default_int_handler)
host, out = howdah.Host(), sys.argv[1]
url = f"file://{out}/half"
"""

WAITS_FOR_A_JOB = """
def stalling():
    yield bytes(1 << 20)
    time.sleep(600)
host.run({"steps": [{"use": "writer", "with": {"file": url}}]}, input=stalling())
"""

WRITES_FOR_EVER = """
with host.open(url, "wb") as file:
    while True:
        file.write(bytes(200_000))
        time.sleep(0.001)
"""


def python(script: str, out: Path) -> list[str]:
    return [sys.executable, "-c", PRELUDE + script, str(out)]


@pytest.mark.parametrize("script", [WAITS_FOR_A_JOB, WRITES_FOR_EVER], ids=["job", "file"])
def test_ctrl_c_cancels_and_cleans_up(script: str, out: Path) -> None:
    # `_exit`, so that nothing is left to the handlers that run at the end.
    ends_at_once = "sys.excepthook = lambda kind, *_: os._exit(7 * (kind is KeyboardInterrupt))\n"
    with subprocess.Popen(python(ends_at_once + script, out)) as child:
        try:
            wait_until(lambda: names(out))
            child.send_signal(signal.SIGINT)
            assert child.wait(10) == 7
        finally:
            child.kill()
    assert names(out) == []


def test_a_file_left_open_at_exit_publishes_nothing(out: Path) -> None:
    script = """
file = host.open(url, "wb")
file.write(bytes(1 << 20))
while not os.listdir(out):
    time.sleep(0.01)
"""
    done = subprocess.run(python(script, out), capture_output=True, check=True, timeout=120)
    assert (names(out), done.stderr) == ([], b"")


def test_a_fork_gets_an_error_and_spares_its_parent(out: Path) -> None:
    script = """
file = host.open(url, "wb")
file.write(bytes(1 << 20))
if os.fork() == 0:
    try:
        host.plugins()
    except howdah.UnsupportedError:
        sys.exit(7)
assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
file.close()
"""
    subprocess.run(python(script, out), capture_output=True, check=True, timeout=120)
    assert (out / "half").stat().st_size == 1 << 20


def test_other_threads_run_during_a_wait(host: howdah.Host, out: Path) -> None:
    pauses: list[float] = []

    def chunks() -> Iterator[bytes]:
        for _ in range(21):
            start = time.monotonic()
            time.sleep(0.001)
            pauses.append(time.monotonic() - start)
        yield b"done"

    host.run(writer(out / "file"), input=chunks())
    # With the GIL held, each pause would last until the end of a slice of 50 ms.
    assert min(pauses[1:]) < 0.025
