"""An exception for each kind of error."""

from collections.abc import Mapping
from typing import Any, ClassVar


class HowdahError(Exception):
    """An error document: the cause, the fix, and the step and header that it belongs to."""

    kind: ClassVar[str] = "other"

    def __init__(
        self,
        message: str,
        resolution: str | None = None,
        step: str | None = None,
        original: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.resolution = resolution
        self.step = step
        self.original = original

    def __str__(self) -> str:
        cause = f"{self.step}: {self.message}" if self.step else self.message
        return f"{cause}. {self.resolution}" if self.resolution else cause


class NotFoundError(HowdahError):
    """The name is missing."""

    kind = "not-found"


class AlreadyExistsError(HowdahError):
    """The name is taken."""

    kind = "already-exists"


class DeniedError(HowdahError):
    """A grant refused."""

    kind = "denied"


class ForbiddenError(HowdahError):
    """The store refused."""

    kind = "forbidden"


class UnauthenticatedError(HowdahError):
    """Credentials are missing or wrong, or a certificate is not trusted."""

    kind = "unauthenticated"


class UnavailableError(HowdahError):
    """A lost connection or a passing fault. The only kind worth a retry."""

    kind = "unavailable"


class BusyError(HowdahError):
    """Another writer holds the file, or changed it."""

    kind = "busy"


class UnsupportedError(HowdahError):
    """The store or this build cannot do that."""

    kind = "unsupported"


class InvalidError(HowdahError):
    """The request makes no sense, or names something that is closed."""

    kind = "invalid"


class CorruptError(HowdahError):
    """The data is damaged."""

    kind = "corrupt"


class LimitError(HowdahError):
    """A limit or quota is reached."""

    kind = "limit"


class PluginFailedError(HowdahError):
    """A plugin crashed."""

    kind = "plugin-failed"


class CancelledError(HowdahError):
    """The job was stopped."""

    kind = "cancelled"


class OtherError(HowdahError):
    """Anything else."""

    kind = "other"


_BY_KIND = {error.kind: error for error in HowdahError.__subclasses__()}


def error_from(document: Mapping[str, Any]) -> HowdahError:
    return _BY_KIND.get(document["error"], OtherError)(
        document["message"],
        document.get("resolution"),
        document.get("step"),
        document.get("original"),
    )
