"""What the plugin does. Each transform is one of its operations."""

from io import TextIOWrapper
from typing import BinaryIO

from bodies import Json, Transform

SUMMARY = "Keeps the lines that contain a text"


def keep_lines(settings: Json, source: BinaryIO, output: BinaryIO) -> None:
    for line in TextIOWrapper(source, encoding="utf-8", newline="\n"):
        if settings["containing"] in line:
            output.write(line.encode())


ALL = {
    "filter": Transform(
        summary=SUMMARY,
        settings_schema={
            "type": "object",
            "properties": {
                "containing": {"type": "string", "description": "The text to look for."},
            },
            "required": ["containing"],
            "additionalProperties": False,
        },
        convert=keep_lines,
    ),
}
