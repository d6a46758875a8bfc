"""Joining a job."""
from __future__ import annotations

import datetime
import os
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Callable, Literal, Mapping, Protocol, Sequence

from numpy.typing import ArrayLike

from . import _native
from ._decomposition import Box, Decomposition, decompose
from ._errors import invalid, is_normal_end
from ._file import File
from ._streams import Streams
from ._turn import Turn
from ._values import Extents, Path, encoded, integer, word


class Communicator(Protocol):
    """What is used of an `mpi4py.MPI.Comm`."""

    def Get_rank(self) -> int: ...
    def Get_size(self) -> int: ...
    def bcast(self, obj: Any, root: int = 0) -> Any: ...


@dataclass(frozen=True)
class Statistics:
    """Of one rank. Bytes are counted in the variables' types."""

    blocked: float  # seconds inside the library's calls
    bytes_written: int
    bytes_read: int


def _setting(value: object) -> str | None:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return f"{value:f}"  # the library reads no exponent
    return None if value is None else str(value)


def _hints(hints: Mapping[str, object] | None) -> dict[str, str]:
    return {key: str(value) for key, value in (hints or {}).items()}


class Connection:
    """One rank's membership of a job, made by `connect`. Leaving `with` finishes it, or on an exception abandons it."""

    def __init__(self, native: _native.Connection) -> None:
        self._native = native
        self._turn = Turn()
        self._rank, self._size, self._aggregators = native.rank(), native.size(), native.aggregators()
        self._at_abandonment: Statistics | None = None

    @property
    def rank(self) -> int:
        return self._rank

    @property
    def size(self) -> int:
        return self._size

    @property
    def aggregators(self) -> int:
        return self._aggregators

    def statistics(self) -> Statistics:
        """Local."""
        return self._at_abandonment or Statistics(*self._turn(self._native.statistics))

    def decomposition(self, shape: Extents, indices: ArrayLike | Box | Sequence[Box], *,
                      rearranger: Literal["auto", "box", "subset"] = "auto") -> Decomposition:
        """Says which elements of an array of `shape`, without its record dimension, this rank holds.

        `indices` gives each local element's place in the flattened array: 0-based, C order, negative or masked to
        skip it. It may also be a `Box`, or several that lie one after another in the rank's array.
        """
        return decompose(self._member(), self._turn, shape, indices, word(rearranger, "the rearranger"))

    def create(self, path: Path, format: Literal["cdf1", "cdf2", "cdf5", "netcdf4", "netcdf4-classic"] = "cdf5", *,
               clobber: bool = True, publish_at_sync: bool = False, header_reserve: int | str | None = None,
               stripe_size: int | str = 0, stripe_count: int = 0, hints: Mapping[str, object] | None = None) -> File:
        """Does not wait. The file is NAME.partial until it is closed, or with `publish_at_sync` until it is synced."""
        native = self._turn(self._member().create, os.fsencode(path), word(format, "the format"), clobber,
                            publish_at_sync, _setting(header_reserve), str(stripe_size),
                            integer(stripe_count, "stripe_count", -1, 2**32 - 1) % 2**32, _hints(hints))
        return File(native, self._turn, path)

    def open(self, path: Path, mode: Literal["r", "a"] = "r", *, stripe_size: int | str = 0,
             hints: Mapping[str, object] | None = None, read_ahead: bool = False) -> File:
        """Waits for all ranks. Mode "a" allows changes.

        In mode "r", `read_ahead` fetches what is likely to be read next. A `read` or `get_all` whose values have
        arrived is then a local copy, and does not wait for the other ranks.
        """
        if mode not in ("r", "a"):
            raise invalid(f"a file is opened in mode 'r' or 'a', not {mode!r}; create() makes a new one")
        native = self._turn(self._member().open, os.fsencode(path), mode == "a", str(stripe_size), _hints(hints),
                            read_ahead)
        return File(native, self._turn, path)

    def streams(self, path: Path, *, calendar: str = "standard", start: object = None,
                keys: Mapping[str, object] | None = None, restart: Path | None = None) -> Streams:
        """Has the server read a stream file, and waits.

        `start` is a date such as "1850-01-01 06:00", or anything that prints as one. With the checkpoint `restart` it
        may be left out. `keys` fill in the names in braces in the streams' paths.
        """
        texts = {encoded(key): os.fsencode(str(value)) for key, value in (keys or {}).items()}
        native = self._turn(self._member().streams, os.fsencode(path), word(calendar, "the calendar"),
                            "" if start is None else str(start), texts, os.fsencode(restart or ""))
        return Streams(native, self._turn)

    def finish(self) -> None:
        """Closes the files that are still open, waits for everything, and raises any failure not yet seen."""
        self._turn(self._member().finish)

    def abandon(self) -> None:
        """Not collective: leaves the job, which fails. Files that are still open stay unpublished."""
        if self._at_abandonment is None:
            self._at_abandonment = self.statistics()
            self._turn(self._native.abandon)

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        try:
            if is_normal_end(error, self._turn.process) and self._at_abandonment is None:
                self.finish()
        finally:
            self.abandon()  # nothing is left to do after a finish() that was not interrupted

    def __repr__(self) -> str:
        return f"<millrace.Connection of rank {self.rank} of {self.size}>"

    def _member(self) -> _native.Connection:
        if self._at_abandonment is not None:
            raise invalid(f"rank {self.rank} has left its job")
        return self._native


def fresh_job_id() -> str:
    """A name that no other launch has."""
    return _native.fresh_job_id()


def connect(comm: Communicator | None = None, *, job: str = "", rank: int | None = None, size: int | None = None,
            contact: Path = "", staging: int | str | None = None,
            transport: Literal["auto", "shm", "ipc", "tcp"] | None = None,
            timeout: float | str | datetime.timedelta | None = None, save_decompositions: Path = "",
            while_waiting: Callable[[], object] | None = None) -> Connection:
    """Joins a job. Waits for the server, not for the other ranks.

    The rank and the size come from an mpi4py communicator, or from `rank` and `size` with a `job` name that is unique
    to this launch, or else from the environment of mpirun or srun. Without any of these the job has one rank. A
    setting that is left out comes from its MILLRACE_* variable.
    """
    if (rank is None) != (size is None) or (comm is not None and rank is not None):
        raise invalid("give both rank and size, or a communicator, or neither")
    if comm is not None:
        rank, size = comm.Get_rank(), comm.Get_size()
        job = "-".join(filter(None, [job, comm.bcast(fresh_job_id(), root=0)]))
    place = None
    if rank is not None and size is not None:
        place = integer(rank, "the rank", 0, 2**31 - 1), integer(size, "the size", 1, 2**31 - 1)
    if transport is not None:
        word(transport, "the transport")
    return Connection(_native.connect(encoded(job), place, os.fsencode(contact), _setting(staging), transport,
                                      _setting(timeout), os.fsencode(save_decompositions), while_waiting))
