"""The exceptions, one for each way in which the command can end."""

from typing import Any


class _Ending(BaseException):
    def __init__(self, message: str, remedy: str = "", frame: Any = None) -> None:
        super().__init__(f"{message}\nhint: {remedy}" if remedy else message)
        self.message = message
        self.remedy = remedy
        self.frame = frame


class Error(_Ending, Exception):
    """Sluice could not finish.

    Attributes:
        message: What went wrong.
        remedy: What to do about it, or "".
        frame: The rows so far, as `run` returns them, or None if the job has none to give.
    """


class InvalidError(Error, ValueError):
    """A setting or a row is wrong. Nothing was sent."""


class StoppedError(Error):
    """The job stopped with rows pending, as for a wrong key or a spent budget. The same call continues it."""


class Interrupted(_Ending, KeyboardInterrupt):
    """The user interrupted the job. The same call continues it.

    It has the attributes of `Error`. Like any KeyboardInterrupt, it passes through `except Exception`.
    """


BY_EXIT_STATUS: dict[int, type[_Ending]] = {2: InvalidError, 4: StoppedError, 130: Interrupted}
