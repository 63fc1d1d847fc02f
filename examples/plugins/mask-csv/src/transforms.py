"""Masks columns of CSV files, and leaves every other byte as it was."""

import csv
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import chain
from typing import BinaryIO

from bodies import Json, Transform

SUMMARY = "Masks columns of CSV files"
DEFAULTS = {"delimiter": ",", "mask": "***"}
BYTE_ORDER_MARK = "\ufeff"

# Without a bound, a quote that is never closed would pull the whole file into memory.
csv.field_size_limit(16 << 20)


def mask_columns(settings: Json, source: BinaryIO, output: BinaryIO) -> None:
    settings = DEFAULTS | settings
    delimiter = settings["delimiter"]
    mask = quote_if_needed(settings["mask"], delimiter)
    lines = TextIOWrapper(source, encoding="utf-8", newline="")
    first_line = lines.readline()
    if first_line.startswith(BYTE_ORDER_MARK):
        output.write(BYTE_ORDER_MARK.encode())
    rows = records(chain([first_line.removeprefix(BYTE_ORDER_MARK)], lines), delimiter)

    positions: list[int] | None = None
    for values, text in rows:
        if values and positions is None:
            positions = find_columns(values, settings["columns"])
        elif values and positions:
            text = replace_fields(text, values, positions, mask)
        output.write(text.encode())


def records(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], str]]:
    """Yield each record's values, none for a blank line, and the text that they were read from."""
    taken: list[str] = []

    def remember(line: str) -> str:
        taken.append(line)
        return line

    reader = csv.reader(map(remember, lines), delimiter=delimiter, strict=True)
    width = 0
    try:
        for values in reader:
            width = width or len(values)
            # In a row that is out of step, the secret may be in another column.
            if values and len(values) != width:
                raise csv.Error(f"the header has {width} fields and this row {len(values)}")
            yield values, "".join(taken)
            taken.clear()
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def find_columns(header: list[str], wanted: list[str]) -> list[int]:
    for name in wanted:
        if name not in header:
            raise ValueError(f"there is no column `{name}`")
    return [position for position, name in enumerate(header) if name in wanted]


def replace_fields(text: str, values: list[str], positions: list[int], mask: str) -> str:
    """Cut the fields out of the text, since csv.writer would quote the others in its own way."""
    pieces, start, copied = [], 0, 0
    for position, value in enumerate(values[: positions[-1] + 1]):
        quotes = 2 + value.count('"') if text.startswith('"', start) else 0
        end = start + len(value) + quotes
        if value and position in positions:
            pieces += [text[copied:start], mask]
            copied = end
        start = end + 1
    return "".join(pieces) + text[copied:]


def quote_if_needed(value: str, delimiter: str) -> str:
    if set(value).isdisjoint(f'{delimiter}"\r\n'):
        return value
    return '"' + value.replace('"', '""') + '"'


ALL = {
    "mask": Transform(
        summary=SUMMARY,
        settings_schema={
            "type": "object",
            "properties": {
                "columns": {
                    "type": "array",
                    "items": {"type": "string"},
                    "minItems": 1,
                    "description": "Names in the first row. A file that lacks one is an error.",
                },
                "mask": {
                    "type": "string",
                    "minLength": 1,
                    "default": DEFAULTS["mask"],
                    "description": "What replaces each value. An empty value stays empty.",
                },
                "delimiter": {
                    "type": "string",
                    "pattern": '^[^"\\r\\n]$',
                    "default": DEFAULTS["delimiter"],
                    "description": "The character between fields.",
                },
            },
            "required": ["columns"],
            "additionalProperties": False,
        },
        convert=mask_columns,
    ),
}
