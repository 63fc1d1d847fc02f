"""The example plugins, between zip-reader and writer. Python's own gzip and csv are the judges."""

import csv
import gzip
import io
import random

from . import project
from .project import json_lines, zipped

HEADER = ["id", "card", "note"]
BOM = "\ufeff".encode()


def awkward_rows(count: int) -> list[list[str]]:
    """Rows so dense with special characters that some fall on the edges of chunks."""
    chance = random.Random(1)
    parts = ['"', ",", "\r\n", "\n", "\r", " ", "\\", "\t", "\ufeff", "\u2028", "é", "€", "🐘" * 9]
    return [
        ["".join(chance.choices(parts, k=chance.randrange(12))) for _ in HEADER]
        for _ in range(count)
    ]


def as_csv(rows: list[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([HEADER, *rows])
    return text.getvalue().encode()


ROWS = awkward_rows(20_000)
SOUND_CSV = b"id,card\n1,2\n"
BAD_CSV = {
    "latin-1": (b"id,card\n1,caf\xe9\n", "(?i:utf-8)"),
    "long-row": (b'id,card\r\n"1\r\n",2\r\n1,2,3\r\n', "line 4: .* 2 fields and this row 3"),
    "short-row": (as_csv(ROWS) + b"1\n", "3 fields and this row 1"),
    "stray-text": (b'id,card\n1,"2"3\n', "line 2"),
    "unclosed": (b'id,card\n1,"2\n3,4\n', "end"),
    "unclosed-long": (b'id,card\n1,"' + b"x" * (17 << 20), "field"),
}
# The preview ends within the quotes.
LONG_FIELD_CSV = b'id,card\n1,"' + b"x" * (2 << 20) + b'"\n'


class Gzip(project.PluginTest):
    name, language, is_example = "gzip", "rust", True
    noise = random.Random(1).randbytes(3 << 20)

    def test_its_own_pipeline_runs(self) -> None:
        packed = self.run_own_pipeline()["orders/2027-01-02.csv.gz"]
        self.assertEqual(gzip.decompress(packed), b"id,customer,total\n1003,east,9.99\n")

    def test_compress(self) -> None:
        files = {"empty": b"", "noise.bin": self.noise, "a/rows.csv": as_csv(ROWS)}
        written = self.convert(files, self.step("compress"))
        unpacked = {name: gzip.decompress(content) for name, content in written.items()}
        self.assert_files(unpacked, {f"{name}.gz": content for name, content in files.items()})

    def test_a_higher_level_is_smaller(self) -> None:
        files = {"rows": as_csv(ROWS)}
        fast, small = (self.convert(files, self.step(level=level))["rows.gz"] for level in (1, 9))
        self.assertLess(len(small), len(fast))

    def test_decompress(self) -> None:
        files = {
            "empty.gz": gzip.compress(b""),
            "joined.txt.gz": gzip.compress(b"one ") + gzip.compress(b"two"),
            "no-suffix": gzip.compress(self.noise),
        }
        expected = {"empty": b"", "joined.txt": b"one two", "no-suffix": self.noise}
        self.assert_files(self.convert(files, self.step("decompress")), expected)

    def test_bad_input(self) -> None:
        packed = gzip.compress(self.noise)
        bad = {
            "cut": (packed[:-100], ""),
            "empty": (b"", ""),
            "junk-after": (packed + b"this is no second member", "header"),
            "plain": (b"this was never compressed", "header"),
            "wrong-crc": (packed[:-8] + bytes(4) + packed[-4:], "checksum"),
        }
        self.assert_refused(self.step("decompress"), packed, bad)

    def test_preview(self) -> None:
        self.assert_previews(gzip.compress(self.noise), self.step("decompress"))


class MaskCsv(project.PluginTest):
    name, language, is_example = "mask-csv", "python", True

    def test_its_own_pipeline_runs(self) -> None:
        masked = self.run_own_pipeline()["orders/2027-01-02.csv"]
        self.assertEqual(masked, b"id,customer,total\n1003,***,9.99\n")

    def test_only_the_column_changes(self) -> None:
        cases = {
            "awkward": (
                as_csv(ROWS),
                as_csv([[key, card and "***", note] for key, card, note in ROWS]),
            ),
            "bom": (BOM + b'"card",id\r\n"4""1",""\r\n', BOM + b'"card",id\r\n***,""\r\n'),
            "blank-lines": (b"\nid,card\n\n1,4\n\n", b"\nid,card\n\n1,***\n\n"),
            "cr": (b"id,card\r1,4\r2,5", b"id,card\r1,***\r2,***"),
            "empty": (b"", b""),
            "inches": (b'id,card\n5" disk,4\n"7",5\n', b'id,card\n5" disk,***\n"7",***\n'),
            "twice": (b"card,id,card\n4,1,5\n", b"card,id,card\n***,1,***\n"),
        }
        files = {name: before for name, (before, _) in cases.items()}
        expected = {name: after for name, (_, after) in cases.items()}
        self.assert_files(self.convert(files, self.step(columns=["card"])), expected)

    def test_settings(self) -> None:
        step = self.step(columns=["c", "a"], delimiter=";", mask='x;"')
        written = self.convert({"f": b"a;b;c\n1;2,5;3\n"}, step)
        self.assertEqual(written, {"f": b'a;b;c\n"x;""";2,5;"x;"""\n'})

    def test_bad_input(self) -> None:
        bad = BAD_CSV | {"no-column": (b"id,Card\n1,2\n", "no column `card`")}
        self.assert_refused(self.step(columns=["card"]), SOUND_CSV, bad)

    def test_preview(self) -> None:
        self.assert_previews(LONG_FIELD_CSV, self.step(columns=["card"]))


class CsvToJsonl(project.PluginTest):
    name, language, is_example = "csv-to-jsonl", "javascript", True

    def test_its_own_pipeline_runs(self) -> None:
        lines = self.run_own_pipeline()["orders/2027-01-02.jsonl"]
        self.assertEqual(lines, b'{"id":"1003","customer":"east","total":"9.99"}\n')

    def test_awkward_rows(self) -> None:
        written = self.convert({"rows.csv": BOM + as_csv(ROWS)}, self.step())
        expected = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
        self.assertTrue(json_lines(written["rows.jsonl"].decode()) == expected)

    def test_edges(self) -> None:
        cases = {
            "blank-lines": (b"\na\n\n1\r\r\n", b'{"a":"1"}\n'),
            "empty": (b"", b""),
            "empty-fields": (b'a,b\n,\n"",', b'{"a":"","b":""}\n' * 2),
            "header-only": (b"a,b\r\n", b""),
            "inches": (b'a,b\r5" disk,2', b'{"a":"5\\" disk","b":"2"}\n'),
            "names": (b"__proto__,2027\n1,2\n", b'{"__proto__":"1","2027":"2"}\n'),
        }
        files = {f"{name}.CSV": before for name, (before, _) in cases.items()}
        expected = {f"{name}.jsonl": after for name, (_, after) in cases.items()}
        self.assert_files(self.convert(files, self.step()), expected)

    def test_delimiters(self) -> None:
        for delimiter in "\t]":
            files = {"f.tsv": f"a{delimiter}b\n1,5{delimiter}2\n".encode()}
            written = self.convert(files, self.step(delimiter=delimiter))
            self.assertEqual(written, {"f.jsonl": b'{"a":"1,5","b":"2"}\n'})
        self.assertEqual(self.pipe(zipped(files), self.step(delimiter='"')).exit_code, 2)

    def test_bad_input(self) -> None:
        bad = BAD_CSV | {"twice": (b"a,a\n1,2\n", "two columns")}
        self.assert_refused(self.step(), SOUND_CSV, bad)

    def test_preview(self) -> None:
        self.assert_previews(LONG_FIELD_CSV, self.step())
