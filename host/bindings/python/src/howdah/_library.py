"""The C library. ctypes releases the GIL for the length of each call."""

import ctypes
import json
import sys
import weakref
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_size_t, c_ssize_t, c_uint64, c_void_p
from importlib import resources
from typing import Any

from ._errors import error_from

_STARTS_TASK = (c_uint64, c_char_p, POINTER(c_uint64))
_PARAMETERS: dict[str, tuple[Any, ...]] = {
    "open": (c_char_p, POINTER(c_uint64)),
    "job": _STARTS_TASK,
    "plugins": _STARTS_TASK,
    "suggest": _STARTS_TASK,
    "handle": _STARTS_TASK,
    "handle_write": _STARTS_TASK,
    "write": (c_uint64, c_void_p, c_size_t, c_int64, POINTER(c_bool)),
    "end_input": (c_uint64, c_char_p),
    "next": (c_uint64, c_int64, POINTER(c_void_p)),
    "read": (c_uint64, c_void_p, c_size_t, c_int64, POINTER(c_ssize_t)),
    "progress": (c_uint64, POINTER(c_void_p)),
    "cancel": (c_uint64,),
    "close": (c_uint64,),
}


def _load() -> ctypes.CDLL:
    name = "libhowdah.dylib" if sys.platform == "darwin" else "libhowdah.so"
    with resources.as_file(resources.files(__package__) / name) as path:
        library = ctypes.CDLL(str(path))
    library.howdah_version.argtypes, library.howdah_version.restype = (), c_char_p
    library.howdah_free.argtypes, library.howdah_free.restype = (c_void_p,), None
    for name, parameters in _PARAMETERS.items():
        function = getattr(library, f"howdah_{name}")
        function.argtypes, function.restype = parameters, c_void_p
    return library


_library = _load()


def version() -> str:
    return str(_library.howdah_version().decode())


def call(name: str, *arguments: object) -> None:
    if error := getattr(_library, f"howdah_{name}")(*arguments):
        raise error_from(take_json(c_void_p(error)))


def take_json(text: c_void_p) -> Any:
    try:
        return json.loads(ctypes.string_at(text))
    finally:
        _library.howdah_free(text)


class Resource:
    """A host or a task, closed at the latest when it is collected or Python exits."""

    def __init__(self, opener: str, *arguments: object) -> None:
        self.id = c_uint64()
        # Before the call, so that a Ctrl-C straight after it cannot lose the id.
        self._finalizer = weakref.finalize(self, _close, self.id)
        call(opener, *arguments, self.id)

    def close(self) -> None:
        self._finalizer()


def _close(resource: c_uint64) -> None:
    if resource.value:
        # An error means that its host is closed already, or that this is a fork of its process.
        _library.howdah_free(_library.howdah_close(resource))
