"""Python's values in the forms that the library takes."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

Header: TypeAlias = dict[str, Any]
Document: TypeAlias = Mapping[str, Any] | str | os.PathLike[str]
"""A pipeline or a configuration: a mapping, TOML or JSON text, or the `Path` of a file."""


def encode_request(request: Mapping[str, Any]) -> bytes:
    given = {key: value for key, value in request.items() if value is not None}
    return json.dumps(given, default=_plain, allow_nan=False).encode()


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        # Without a scheme it would be a path in the project store. Locations are never escaped.
        return f"file://{Path(value).absolute()}"
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be given to Howdah as JSON")


def settings_from(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`file_action=` gives `file-action`. None leaves a setting at its default."""
    return {name.replace("_", "-"): value for name, value in keywords.items() if value is not None}


def one_step(use: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"steps": [{"use": use, "with": settings}]}
