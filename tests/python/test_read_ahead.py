"""Reading ahead, by the keyword of open and by prefetch."""
import contextlib
import threading

import netCDF4
import numpy as np
from numpy.testing import assert_array_equal

import millrace
from harness import PATIENCE, ServerTest

RECORDS, CELLS = 3, 40
STORED = dict(zip("uv", np.random.default_rng(1).random((2, RECORDS, CELLS))),
              area=np.arange(CELLS) + 0.5, time=np.arange(RECORDS) * 6.0)


class ReadAhead(ServerTest):
    def setUp(self):
        super().setUp()
        self.meeting = threading.Barrier(2, timeout=PATIENCE)
        with netCDF4.Dataset(self.path, "w") as file:
            file.createDimension("time", None)
            file.createDimension("x", CELLS)
            for name, dimensions in ("u", ("time", "x")), ("v", ("time", "x")), ("area", "x"), ("time", "time"):
                file.createVariable(name, "f8", dimensions)[:] = STORED[name]

    @contextlib.contextmanager
    def in_turn(self, io):
        """Rank 1 enters after rank 0 has left, so a call that waits for all ranks never ends."""
        if io.rank == 1:
            self.meeting.wait()
        yield
        if io.rank == 0:
            self.meeting.wait()

    def test_foreseen_reads_wait_for_no_other_rank(self):
        def body(io):
            mine = np.arange(io.rank, CELLS, 2)
            cells = io.decomposition(CELLS, mine)
            with io.open(self.path, read_ahead=True) as file:
                first = file["u"].read(cells, 0)
                assert_array_equal(file["time"].get_all(count=(1,)), STORED["time"][:1])
                with self.in_turn(io):
                    others = [file[name].read(cells, record) for record in range(RECORDS) for name in "uv"
                              if (name, record) != ("u", 0)]
                    times = file["time"].get_all(start=(1,))
            assert_array_equal([first, *others], [STORED[name][record, mine] for record in range(RECORDS)
                                                  for name in "uv"])
            assert_array_equal(times, STORED["time"][1:])

        self.ranks(2, body)

    def test_prefetched_records_wait_for_no_other_rank(self):
        def body(io):
            mine = np.arange(io.rank, CELLS, 2)
            cells = io.decomposition(CELLS, mine)
            with io.open(self.path) as file:
                file.prefetch(cells, record=np.int64(2))
                file.prefetch(cells, RECORDS)
                file.prefetch(cells)
                with self.in_turn(io):
                    values = [file["v"].read(cells, 2), file["area"].read(cells), file["u"].read(cells, 2)]
            assert_array_equal(values, [STORED["v"][2, mine], STORED["area"][mine], STORED["u"][2, mine]])

        self.ranks(2, body)

    def test_a_writable_file_gives_what_was_last_written(self):
        with millrace.connect() as io, io.open(self.path, "a", read_ahead=True) as file:
            cells = io.decomposition(CELLS, np.arange(CELLS))
            file.prefetch(cells, 1)
            assert_array_equal(file["u"].read(cells, 0), STORED["u"][0])
            file["u"].write(cells, np.ones(CELLS), 1)
            assert_array_equal(file["u"].read(cells, 1), np.ones(CELLS))

    def test_mistakes_are_refused_and_the_job_goes_on(self):
        with millrace.connect() as io:
            cells, freed = (io.decomposition(CELLS, np.arange(CELLS)) for _ in range(2))
            freed.free()
            with io.open(self.path) as file:
                with self.refused("BOUNDS", "record -1"):
                    file.prefetch(cells, -1)
                with self.refused("INVALID", "must be an integer"):
                    file.prefetch(cells, 1.0)
                with self.refused("INVALID", "freed"):
                    file.prefetch(freed, 0)
                with self.refused("INVALID", "takes a Decomposition first, not int"):
                    file.prefetch(0)
                assert_array_equal(file["u"].read(cells, 0), STORED["u"][0])
            with self.refused("INVALID", "closed"):
                file.prefetch(cells, 0)
