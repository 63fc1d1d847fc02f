"""Background processes that a later run can find and end by their recorded ids."""

import os
import random
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"
START_SECONDS = 180  # Far more than is needed, for a machine that is busy compiling.
STOP_SECONDS = 30

# Set to make the threads that are starting servers give up.
abandoned = threading.Event()
# Servers start side by side, so a port that is still free may already be promised.
_untried_ports = random.sample(range(20_000, 32_000), 1000)


class ServerError(Exception):
    """A server could not be installed, started or stopped."""


def free_ports(count: int) -> list[int]:
    """Ports below the ephemeral range, where no outgoing connection can take them first."""
    ports: list[int] = []
    while _untried_ports:
        port = _untried_ports.pop()
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            ports.append(port)
        if len(ports) == count:
            return ports
    raise ServerError(f"found no free port on {LOOPBACK}")


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@dataclass(frozen=True)
class Daemon:
    name: str
    folder: Path
    process: subprocess.Popen[bytes]

    def failure(self, what: str) -> ServerError:
        """An error that quotes the logs, since the run folder may be gone when it is read."""
        logs = [*self.folder.glob(f"{self.name}.log"), self.folder / f"{self.name}.out"]
        lines = [line for log in logs for line in log.read_text(errors="replace").splitlines()]
        return ServerError(
            "\n".join([f"{self.name} {what}", *(line[:300] for line in lines[-40:])])
        )

    def finish(self) -> None:
        """Wait for a set-up step, which is expected to end."""
        status = self.process.wait()
        (self.folder / f"{self.name}.pid").unlink()
        if status != 0:
            raise self.failure(f"exited with status {status}")


def spawn(name: str, folder: Path, command: Sequence[str], env: Mapping[str, str]) -> Daemon:
    """Start `command` detached. Its output goes to NAME.out; it should log to NAME.log."""
    _unless_abandoned()
    with (folder / f"{name}.out").open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    (folder / f"{name}.pid").write_text(f"{process.pid} {_start_time(process.pid)}")
    return Daemon(name, folder, process)


def wait_until(ready: Callable[[], bool], *daemons: Daemon) -> None:
    """Poll `ready`, for which an `OSError` means not yet. Fail at once if a daemon ends."""
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        _unless_abandoned()
        for daemon in daemons:
            if (status := daemon.process.poll()) is not None:
                raise daemon.failure(f"exited with status {status}")
        with suppress(OSError):
            if ready():
                return
        time.sleep(0.1)
    late = (str(daemon.failure(f"was not ready after {START_SECONDS} s")) for daemon in daemons)
    raise ServerError("\n".join(late))


def all_running(folder: Path) -> bool:
    records = list(folder.glob("*.pid"))
    return bool(records) and all(_live_pid(record) for record in records)


def kill_all(folder: Path) -> None:
    """End the processes of `folder`. Their data is thrown away, so none needs a clean stop."""
    records = list(folder.glob("*.pid"))
    for record in records:
        if pid := _live_pid(record):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
    deadline = time.monotonic() + STOP_SECONDS
    while any(_live_pid(record) for record in records):
        if time.monotonic() > deadline:
            raise ServerError(f"a process recorded under {folder} will not end")
        time.sleep(0.05)


def _unless_abandoned() -> None:
    if abandoned.is_set():
        raise ServerError("the start was abandoned")


def _live_pid(record: Path) -> int | None:
    """Ids are reused, so a process is ours only if it also started at the recorded time."""
    pid, _, started = record.read_text().partition(" ")
    return int(pid) if started and _start_time(int(pid)) == started else None


def _start_time(pid: int) -> str:
    """When the process started, or "" if it has ended."""
    if Path("/proc/self/stat").exists():
        # Ticks since boot: unlike what ps prints, they do not move when the clock is set.
        try:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            return ""
        state, started = fields[0], fields[19]
    else:
        command = ["ps", "-o", "stat=,lstart=", "-p", str(pid)]
        row = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        state, _, started = row.strip().partition(" ")
    return "" if state.startswith("Z") else started.strip()
