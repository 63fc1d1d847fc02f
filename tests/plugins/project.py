"""Plugin projects, made and built as an author would, and pipelines through them."""

import atexit
import io
import json
import os
import shutil
import subprocess
import tempfile
import unittest
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
EXAMPLES = CHECKOUT / "examples" / "plugins"
HOWDAH = Path(os.environ["HOWDAH_BIN"]).resolve()
# A deadlock must fail the test, not hang it.
TIMEOUT_SECONDS = 600
# An author's first build takes the newest versions. Ours start from these, and so are pinned.
LOCK_FILES = {
    "rust": EXAMPLES / "gzip" / "Cargo.lock",
    "javascript": Path(__file__).with_name("npm") / "package-lock.json",
}

SCRATCH = Path(tempfile.mkdtemp(prefix="howdah-plugins-"))
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)

Json = dict[str, Any]


def succeed(*command: str | Path, folder: Path) -> str:
    """Run a command that must work, and return what it printed."""
    done = attempt(*command, folder=folder)
    if done.returncode:
        raise AssertionError(f"{command} exited with {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def attempt(*command: str | Path, folder: Path) -> subprocess.CompletedProcess[str]:
    environment = dict(os.environ)
    if command[0] == HOWDAH:
        environment |= {f"XDG_{kind}_HOME": str(SCRATCH / kind) for kind in ("CACHE", "STATE")}
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=TIMEOUT_SECONDS,
        check=False,
    )


def files_in(folder: Path) -> dict[str, bytes]:
    """Every file, hidden ones too, so that a staged file that was left behind shows."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def json_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.split("\n") if line]


def zipped(files: Mapping[str, bytes]) -> bytes:
    """An archive without compression, so that a test can damage an entry's bytes."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


@dataclass
class Outcome:
    exit_code: int
    stderr: str
    written: dict[str, bytes]
    routed: list[Json]


class PluginTest(unittest.TestCase):
    """Builds the project `name` once: the template, with the example of that name over it."""

    name: str
    language: str
    is_example = False
    project: Path

    @classmethod
    def setUpClass(cls) -> None:
        succeed(HOWDAH, "plugin", "new", cls.name, "--language", cls.language, folder=SCRATCH)
        cls.project = SCRATCH / cls.name
        if lock_file := LOCK_FILES.get(cls.language):
            shutil.copy(lock_file, cls.project)
        if cls.is_example:
            shutil.copytree(EXAMPLES / cls.name, cls.project, dirs_exist_ok=True)
            shutil.copy(EXAMPLES.parent / "orders.zip", cls.project)
        succeed(cls.project / "build", folder=cls.project)

    def run_own_pipeline(self) -> dict[str, bytes]:
        succeed(HOWDAH, "--config", "howdah.toml", "run", "pipeline.toml", folder=self.project)
        return files_in(self.project / "out")

    def step(self, operation: str = "", /, on_error: str = "route", **settings: object) -> Json:
        uses = f"{self.name}.{operation}" if operation else self.name
        return {"use": uses, "with": settings, "on-error": on_error}

    def pipe(
        self,
        archive: bytes,
        *steps: Json,
        reader: Json | None = None,
        limits: str = "",
        flags: tuple[str, ...] = (),
    ) -> Outcome:
        """Run zip-reader, `steps` and writer."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir=self.project)))
        (folder / "in.zip").write_bytes(archive)
        source, target = (f"{folder.name}/{name}" for name in ("in.zip", "out"))
        first = {"use": "zip-reader", "with": {"store": "here", "file": source}} | (reader or {})
        writing = {"store": "here", "directory": target, "write-empty-file": True}
        pipeline = {"steps": [first, *steps, {"use": "writer", "with": writing}]}
        (folder / "pipeline.json").write_text(json.dumps(pipeline))
        config = self.project / "limited.toml"
        config.write_text(f"{(self.project / 'howdah.toml').read_text()}\n[limits]\n{limits}\n")
        errors = folder / "errors.jsonl"
        errors.touch()
        arguments = ("run", "pipeline.json", "--errors", errors.name, *flags)
        done = attempt(HOWDAH, "--config", config, *arguments, folder=folder)
        routed = json_lines(errors.read_text())
        return Outcome(done.returncode, done.stderr, files_in(folder / "out"), routed)

    def convert(
        self, files: Mapping[str, bytes], *steps: Json, limits: str = ""
    ) -> dict[str, bytes]:
        """What is written for files that are all sound."""
        outcome = self.pipe(zipped(files), *steps, limits=limits)
        self.assertEqual((outcome.exit_code, outcome.routed), (0, []), outcome.stderr)
        return outcome.written

    def assert_files(self, found: Mapping[str, bytes], expected: Mapping[str, bytes]) -> None:
        # A plain assertEqual would spend minutes on the difference between large files.
        self.assertEqual(sorted(found), sorted(expected))
        for name, content in expected.items():
            self.assertTrue(found[name] == content, f"{name} starts {found[name][:200]!r}")

    def assert_refused(
        self, step: Json, sound: bytes, bad: Mapping[str, tuple[bytes, str]]
    ) -> None:
        """Each bad file is routed once, with its reason, and the next file is written."""
        files = {name: content for name, (content, _) in bad.items()} | {"sound": sound}
        outcome = self.pipe(zipped(files), step)
        self.assertEqual(outcome.exit_code, 0, outcome.stderr)
        self.assertEqual([Path(name).stem for name in outcome.written], ["sound"])
        routed = sorted(outcome.routed, key=lambda error: error["message"].split(":")[0])
        self.assertEqual(len(routed), len(bad), routed)
        for error, (name, (_, reason)) in zip(routed, sorted(bad.items()), strict=True):
            self.assertEqual((error["error"], error["step"]), ("invalid", step["use"]), error)
            self.assertRegex(error["message"], f"^{name}: .*{reason}")

    def assert_previews(self, content: bytes, step: Json) -> None:
        """A validation run cuts `content` short, which must not be taken for bad input."""
        self.assertGreater(len(content), 1 << 20)
        reader = {"execution": "validate-and-execute"}
        outcome = self.pipe(zipped({"long": content}), step, reader=reader, flags=("--validate",))
        self.assertEqual(outcome, Outcome(0, outcome.stderr, {}, []))
