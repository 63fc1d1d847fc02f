"""The projects that `howdah plugin new` makes all behave alike."""

import hashlib
import json
import tomllib

from . import project
from .project import HOWDAH, succeed, zipped

# Several chunks long, and the chunks end within characters.
LONG_TEXT = ("keep " + "€🐘" * 1000 + "\r\n").encode() * 200


class Shared:
    """Hides the class from unittest, which would run it with no language."""

    class Template(project.PluginTest):
        def test_its_own_pipeline_runs(self) -> None:
            self.assertEqual(self.run_own_pipeline(), {"sample.log": b"ERROR row 17 has no date\n"})

        def test_the_build_pins_the_plugin_under_its_name(self) -> None:
            config = tomllib.loads((self.project / "howdah.toml").read_text())
            digest = hashlib.sha256((self.project / "plugin.wasm").read_bytes()).hexdigest()
            self.assertEqual(config["plugins"][self.name]["sha256"], digest)
            describe = ("--config", "howdah.toml", "--json", "plugin", "describe", self.name)
            description = json.loads(succeed(HOWDAH, *describe, folder=self.project))
            self.assertEqual(description["name"], self.name)

        def test_lines_come_through_as_they_are(self) -> None:
            kept = {"empty": b"", "long": LONG_TEXT, "a/é.log": "\ufeffkeep\r\nkeep\rtoo".encode()}
            files = {
                name: text + b"\ndrop" if name == "long" else text for name, text in kept.items()
            }
            self.assert_files(self.convert(files, self.step(containing="keep")), kept)

        def test_a_body_larger_than_the_memory_limit_streams(self) -> None:
            files = {"large": (b"keep" * 4000 + b"\n") * 12_000}
            step = self.step(containing="keep") | {"workers": 1}
            self.assert_files(self.convert(files, step, limits='memory = "160MiB"'), files)

        def test_handles_are_released(self) -> None:
            files = {f"{number}.log": b"keep\n" for number in range(3000)}
            written = self.convert(files, self.step(containing="keep"), limits="handles = 1500")
            self.assert_files(written, files)

        def test_bad_input_fails_only_its_own_file(self) -> None:
            reason = "(?i:utf-8)"
            bad = {
                "at-the-start": (b"\xff" + LONG_TEXT * 3, reason),
                "at-the-end": (LONG_TEXT + "€".encode()[:2], reason),
            }
            self.assert_refused(self.step(containing="keep"), b"keep\n", bad)

        def test_bad_input_stops_the_job_by_default(self) -> None:
            step = self.step(on_error="stop", containing="keep")
            outcome = self.pipe(zipped({"bad": LONG_TEXT + b"\xff"}), step)
            self.assertEqual((outcome.exit_code, outcome.written), (1, {}))
            self.assertIn("bad: ", outcome.stderr)

        def test_a_failed_input_is_reported_once_and_never_written(self) -> None:
            archive = zipped({"damaged": LONG_TEXT + b"intact\n", "sound": b"keep\n"})
            step = self.step(on_error="stop", containing="keep")
            damaged = archive.replace(b"intact", b"broken")
            outcome = self.pipe(damaged, step, reader={"on-error": "route"})
            self.assertEqual((outcome.exit_code, list(outcome.written)), (0, ["sound"]))
            routed = [(error["error"], error["step"]) for error in outcome.routed]
            self.assertEqual(routed, [("corrupt", "zip-reader")])

        def test_a_message_with_no_body_is_reported_on_its_ticket(self) -> None:
            archive, step = zipped({"a": b"1", "b": b"2"}), self.step(containing="")
            outcome = self.pipe(archive, step, reader={"use": "zip-reader.list"})
            self.assertEqual((outcome.exit_code, outcome.written), (0, {}), outcome.stderr)
            names = [error["original"]["content-location"] for error in outcome.routed]
            self.assertEqual(names, ["a", "b"])

        def test_an_output_that_nobody_wants_is_no_error(self) -> None:
            step = self.step(containing="keep")
            files = {"unwanted": LONG_TEXT * 30, "wanted": b"keep"}
            choosy = step | {
                "label": "choosy",
                "when": {"expr": "$['content-location'] == 'wanted'"},
            }
            self.assert_files(self.convert(files, step, choosy), {"wanted": b"keep"})

        def test_a_misspelt_setting_is_refused_before_anything_runs(self) -> None:
            outcome = self.pipe(zipped({"a": b"keep"}), self.step(contains="keep"))
            self.assertEqual((outcome.exit_code, outcome.written), (2, {}))
            self.assertIn("containing", outcome.stderr)


class Rust(Shared.Template):
    name, language = "from-rust", "rust"


class Python(Shared.Template):
    name, language = "from-python", "python"


class JavaScript(Shared.Template):
    name, language = "from-javascript", "javascript"
