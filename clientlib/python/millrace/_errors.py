"""The exception that every failure raises."""
import enum
import os


class ErrorCode(enum.IntEnum):
    """The kind of a failure. The numbers are those of the C++ library."""

    INVALID = 1
    NOT_FOUND = 2
    EXISTS = 3
    BOUNDS = 4
    RANGE = 5
    UNSUPPORTED = 6
    DENIED = 7
    BAD_FILE = 8
    STORAGE = 9
    DISAGREEMENT = 10
    CONNECTION = 11


class Error(Exception):
    """A failure. Its message names the file, the variable, the rank and the cause, as far as they apply."""

    __module__ = "millrace"

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = ErrorCode(code)

    def __str__(self) -> str:
        return str(self.args[1])


class NameNotFound(Error, KeyError):
    """Also what a mapping is expected to raise."""


class IndexOutOfBounds(Error, IndexError):
    """Also what a sequence is expected to raise."""


def invalid(message: str) -> Error:
    return Error(ErrorCode.INVALID, message)


def is_normal_end(error: BaseException | None, process: int) -> bool:
    """Whether a `with` block was left without a failure. sys.exit(0) is no failure, except in a forked child."""
    return error is None or (isinstance(error, SystemExit) and not error.code and os.getpid() == process)
