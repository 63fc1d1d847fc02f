"""Warm processes, one for each interface, that time what they are asked to do."""

import hashlib
import json
import secrets
import subprocess
import time
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection
from pathlib import Path

from servers.process import LOOPBACK, free_ports, listens

from .harness import Arguments, BenchError
from .stage import Stage, output

CHECKOUT = Path(__file__).parents[2]


class Runner:
    """A program's mode `timed`. It ends at a request that fails, and the next starts it again."""

    def __init__(self, stage: Stage, program: Arguments) -> None:
        self._program = [*program, "timed"]
        self._process: subprocess.Popen[str] | None = None
        stage.cleanup.callback(self._stop)

    def ask(self, *words: str | Path) -> tuple[float, int]:
        """The request's seconds, and its count of outputs or of bytes."""
        pipe = subprocess.PIPE
        process = self._process or subprocess.Popen(
            self._program, stdin=pipe, stdout=pipe, text=True
        )
        self._process = process
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            print(*words, sep="\t", file=process.stdin, flush=True)
        match process.stdout.readline().split():
            case [seconds, count]:
                return float(seconds), int(count)
        self._stop()
        raise BenchError(f"{self._program[0]} did not answer `{words[0]}`")

    def run(self, pipeline: str) -> tuple[float, int]:
        return self.ask("run", pipeline)

    def _stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None


class Server:
    """`howdah serve`, with one tenant who may do anything in the benchmark's folder."""

    def __init__(self, stage: Stage) -> None:
        token, url = secrets.token_hex(), stage.folder.as_uri()
        verbs = ["read", "list", "create", "overwrite", "append", "delete", "chmod", "chown"]
        tenant = {
            "token-sha256": hashlib.sha256(token.encode()).hexdigest(),
            "stores": ["disk"],
            "grants": [{"plugin": "*", "allow": verbs, "on": f"{url}/**"}],
        }
        settings = {"stores": {"disk": {"url": url}}, "tenants": {"bench": tenant}}
        config = stage.folder / "server.json"
        config.write_text(json.dumps({"state-dir": "server-state", **settings}))
        self._headers = {"Authorization": f"Bearer {token}"}
        [self._port] = free_ports(1)
        address = f"{LOOPBACK}:{self._port}"
        process = subprocess.Popen([stage.howdah, "--config", config, "serve", "--listen", address])
        stage.cleanup.enter_context(process)
        stage.cleanup.callback(process.kill)
        while not listens(self._port):
            if process.poll() is not None:
                raise BenchError("the server did not start")
            time.sleep(0.05)

    def run(self, pipeline: str) -> tuple[float, int]:
        """The seconds until the last page of the job's report, and the count of its outputs."""
        with closing(HTTPConnection(LOOPBACK, self._port)) as connection:
            connection.connect()
            started, count = time.perf_counter(), 0
            connection.request(
                "POST", "/v1/jobs", f'{{"pipeline": {pipeline}}}'.encode(), self._headers
            )
            while True:
                report = json.load(connection.getresponse())
                if report["status"] != "success":
                    raise BenchError(f"the server answered {report}")
                count += len(report["outputs"])
                if report.get("next") is None:
                    return time.perf_counter() - started, count
                page = f"/v1/jobs/{report['id']}?from={report['next']}"
                connection.request("GET", page, headers=self._headers)


@cache
def _built(stage: Stage) -> Path:
    folder = stage.folder / "bindings"
    folder.mkdir(exist_ok=True)
    output([CHECKOUT / "dev", "bench-bindings", folder])
    return folder


def python_program(stage: Stage) -> Arguments:
    return [_built(stage) / "venv/bin/python3", CHECKOUT / "tests/embedding/transfer.py"]


def java_program(stage: Stage, *class_path: str) -> Arguments:
    ours = (_built(stage) / "classpath").read_text().strip()
    return ["java", "-cp", ":".join([ours, *class_path]), "Transfer"]


@cache
def server(stage: Stage) -> Server:
    return Server(stage)


@cache
def rust(stage: Stage) -> Runner:
    return Runner(stage, [stage.figures])


@cache
def java(stage: Stage, *, hadoop: bool = False) -> Runner:
    return Runner(stage, java_program(stage, *([stage.hadoop_class_path] if hadoop else [])))


@cache
def python(stage: Stage) -> Runner:
    return Runner(stage, python_program(stage))
