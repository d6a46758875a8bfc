"""A server on this machine, for a notebook or a test."""
from __future__ import annotations

import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tempfile
from types import TracebackType
from typing import Mapping

from ._errors import Error, ErrorCode

_VARIABLE = "MILLRACE_CONTACT"

# The "model" that `millrace run` is given. It ends at a line of input, or when this process is gone.
_ANNOUNCE = f"{_VARIABLE}="
_PLACEHOLDER = ["/bin/sh", "-c", f'printf "%s\\n" "{_ANNOUNCE}${_VARIABLE}"; read -r _; exit 0']


def _command() -> str:
    """A wheel and a build tree have their own."""
    found = shutil.which("millrace", path=pathlib.Path(__file__).parent / "bin") or shutil.which("millrace")
    if found is None:
        raise Error(ErrorCode.NOT_FOUND, "a local server needs the `millrace` command, which is not on PATH")
    return found


def _flags(settings: Mapping[str, object]) -> list[str]:
    flags = []
    for name, value in settings.items():
        if isinstance(value, Mapping):
            value = ";".join(f"{key}={entry}" for key, entry in value.items())
        flags.append(f"--{name.replace('_', '-')}={str(value).lower() if isinstance(value, bool) else value}")
    return flags


class LocalServer:
    """Made by `local_server`. Leaving `with` stops it."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        command = [_command(), "run", "--summary=false", *_flags(settings), "--", *_PLACEHOLDER]
        self._outer_contact = os.environ.get(_VARIABLE)
        self._log = tempfile.TemporaryFile()
        # In a session of its own, it outlives the Ctrl-C that interrupts a notebook's cell.
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, start_new_session=True,
            env={name: value for name, value in os.environ.items() if name != _VARIABLE})
        try:
            self._contact = self._await_contact()
        except BaseException:
            self._process.terminate()
            self._end()
            raise
        os.environ[_VARIABLE] = str(self._contact)

    @property
    def contact(self) -> pathlib.Path:
        """The server's contact file."""
        return self._contact

    def stop(self) -> None:
        """Waits until the server has stored what it has, and raises if any job's output failed."""
        if self._log.closed:
            return
        if os.environ.get(_VARIABLE) == str(self._contact):
            del os.environ[_VARIABLE]
            if self._outer_contact is not None:
                os.environ[_VARIABLE] = self._outer_contact
        log = self._end()
        if self._process.returncode != 0:
            raise Error(ErrorCode.STORAGE, f"the local server failed:\n{log.strip()}")
        sys.stderr.write(log)

    def __enter__(self) -> LocalServer:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        try:
            self.stop()
        except Error as failure:
            if error is None:
                raise
            print(failure, file=sys.stderr)  # most likely a consequence of `error`, which it must not hide

    def _await_contact(self) -> pathlib.Path:
        for line in map(os.fsdecode, self._process.stdout or ()):
            if line.startswith(_ANNOUNCE):
                return pathlib.Path(line.removeprefix(_ANNOUNCE).removesuffix("\n"))
        log = self._end()
        code = ErrorCode.INVALID if self._process.returncode == 2 else ErrorCode.CONNECTION
        raise Error(code, f"the local server did not start:\n{log.strip()}")

    def _end(self) -> str:
        """Returns what the server had to say."""
        if self._log.closed:
            return ""
        with self._log:
            self._process.communicate(b"\n")
            self._log.seek(0)
            return self._log.read().decode(errors="replace")


def local_server(**settings: object) -> LocalServer:
    """Starts a server, which `connect` finds in this process and its children until it is stopped.

    The keywords are the settings of `millrace run`, such as `aggregators=2`, `memory="1GiB"` or `stripe_size="4MiB"`.
    """
    return LocalServer(settings)


def main() -> None:
    """The `millrace` command of a wheel."""
    command = pathlib.Path(__file__).parent / "bin" / "millrace"
    if not command.exists():
        sys.exit("millrace: this package was built without the server")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the model would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, ["millrace", *sys.argv[1:]])
