"""The bundled writer, as committed, in a host that knows only the WIT."""

import json
import random
import shutil
import stat
import tempfile
import unittest
from pathlib import Path

from .project import CHECKOUT, SCRATCH, Json, files_in, json_lines, succeed

HOST = SCRATCH / "node-host"
WRITER = CHECKOUT / "host" / "bundled" / "wasm" / "writer.wasm"


class NodeHost(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        shutil.copytree(Path(__file__).with_name("node-host"), HOST)
        options = ("--instantiation", "sync", "--out-dir", "writer")
        succeed("jco", "transpile", WRITER, *options, folder=HOST)

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.folder / "out"

    def write(self, settings: Json, *names: str) -> list[Json]:
        values = json.dumps({"directory": "out", "output-for-each-file": True} | settings)
        return json_lines(succeed("node", HOST / "main.js", values, *names, folder=self.folder))

    def test_it_writes_files_with_their_mode(self) -> None:
        files = {"noise.bin": random.Random(1).randbytes(3 << 20), "é.txt": b"text"}
        for name, content in files.items():
            (self.folder / name).write_bytes(content)
        outputs = self.write({"permissions": "u=rw,g=r"}, *files)
        self.assertTrue(files_in(self.out) == files)
        self.assertEqual(stat.S_IMODE((self.out / "é.txt").stat().st_mode), 0o640)
        told = [(Path(output["filename"]).name, output["bytes"]) for output in outputs]
        self.assertEqual(told, [(name, len(content)) for name, content in files.items()])

    def test_it_changes_the_encoding(self) -> None:
        text = "café " * 50_000
        (self.folder / "a").write_bytes(text.encode())
        self.write({"encoding": "ISO-8859-1"}, "a")
        self.assertTrue(files_in(self.out) == {"a": text.encode("latin-1")})

    def test_it_applies_the_file_action(self) -> None:
        (self.folder / "a").write_bytes(b"old")
        self.assertEqual(self.write({"file-action": "error"}, "a")[0]["result"], "created")
        (self.folder / "a").write_bytes(b"new")
        self.assertEqual(self.write({"file-action": "ignore"}, "a")[0]["result"], "ignored")
        self.assertEqual(self.write({"file-action": "error"}, "a")[0]["error"], "already-exists")
        self.assertEqual(files_in(self.out), {"a": b"old"})
        self.assertEqual(self.write({}, "a")[0]["result"], "overwritten")
        self.assertEqual(files_in(self.out), {"a": b"new"})

    def test_a_write_that_fails_half_way_leaves_nothing(self) -> None:
        (self.folder / "bad").write_bytes(b"x" * (1 << 20) + "🐘".encode())
        (self.folder / "sound").write_bytes(b"x")
        refused, _ = self.write({"encoding": "ISO-8859-1"}, "bad", "sound")
        self.assertEqual(refused["error"], "invalid")
        self.assertEqual(files_in(self.out), {"sound": b"x"})
