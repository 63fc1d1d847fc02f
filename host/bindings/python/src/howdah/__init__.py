"""Moves files between Hadoop and cloud stores through sandboxed WebAssembly plugins."""

from . import spark
from ._errors import (
    AlreadyExistsError,
    BusyError,
    CancelledError,
    CorruptError,
    DeniedError,
    ForbiddenError,
    HowdahError,
    InvalidError,
    LimitError,
    NotFoundError,
    OtherError,
    PluginFailedError,
    UnauthenticatedError,
    UnavailableError,
    UnsupportedError,
)
from ._handle import Handle, Reply
from ._host import Host
from ._input import Input
from ._job import Job, Message, Progress, Result
from ._json import Document, Header
from ._library import version as _version
from ._upload import Upload

__version__ = _version()

__all__ = [
    "AlreadyExistsError",
    "BusyError",
    "CancelledError",
    "CorruptError",
    "DeniedError",
    "Document",
    "ForbiddenError",
    "Handle",
    "Header",
    "Host",
    "HowdahError",
    "Input",
    "InvalidError",
    "Job",
    "LimitError",
    "Message",
    "NotFoundError",
    "OtherError",
    "PluginFailedError",
    "Progress",
    "Reply",
    "Result",
    "UnauthenticatedError",
    "UnavailableError",
    "UnsupportedError",
    "Upload",
    "spark",
]
