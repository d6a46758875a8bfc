"""Models whose ranks are threads, with a standing server for each class and a working directory for each test."""
import concurrent.futures
import contextlib
import os
import re
import subprocess
import tempfile
import textwrap

import millrace
import netCDF4
import numpy as np
from harness import PATIENCE, CommandTest, open_raw

HOUR, DAY = 3600, 86400
SHAPE, DIMENSIONS = (3, 20), ("lev", "ncol")
FILL = 1e20
DEFAULT_FILL = netCDF4.default_fillvals["f8"]

for variable in [name for name in os.environ if name.startswith(("MILLRACE_", "OMPI_"))]:
    del os.environ[variable]


def samples(steps, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).normal(280, 10, (steps, *shape))


class Rank:
    """One rank's random part of the cells, with two halo slots that hold rubbish.

    With `columns` it has the first dimension whole: "apart" lays them out level by level, and "together" one by one.
    """

    def __init__(self, io, shape=SHAPE, columns=None):
        self.io = io
        levels = shape[0] if columns else 1
        order = np.random.default_rng(io.size).permutation(int(np.prod(shape)) // levels)
        own = np.arange(levels)[:, None] * len(order) + order[io.rank::io.size]
        self.indices = np.concatenate([[-1], own.ravel("F" if columns == "together" else "C"), [-1]])
        self.cells = io.decomposition(shape, self.indices)

    def part(self, values):
        own = np.asanyarray(values).ravel()[self.indices]
        own[[0, -1]] = np.finfo(own.dtype).max if own.dtype.kind == "f" else 0
        return own


def run_ranks(size, body, contact=""):
    """Returns each rank's result, or the Error that it raised. Every rank finishes its connection."""
    job = millrace.fresh_job_id()

    def rank(number):
        io = millrace.connect(job=job, rank=number, size=size, contact=contact, staging="1MiB")
        try:
            result = body(io)
        except millrace.Error as error:
            with contextlib.suppress(millrace.Error):
                io.finish()
            return error
        except BaseException:
            io.abandon()
            raise
        io.finish()
        return result

    with concurrent.futures.ThreadPoolExecutor(size) as pool:
        return list(pool.map(rank, range(size), timeout=PATIENCE))


def drive(fields, steps=HOUR, *, shape=SHAPE, dimensions=DIMENSIONS, initial=None, define=None, checkpoint=None,
          fill_value=FILL, columns=None, attrs=None, **options):
    """A model that sends fields[name][i] after step i, unless that is None."""
    count = len(next(iter(fields.values())))
    lengths = np.broadcast_to(steps, count)
    options = {"calendar": "noleap", **({} if "restart" in options else {"start": "0001-01-01"}), **options}

    def body(io):
        rank = Rank(io, shape, columns)
        with io.streams("output.toml", **options) as out:
            grid = out.grid(rank.cells, dimensions)
            handles = {name: out.field(name, grid, attrs=(attrs or {}).get(name, {"units": "K"}), fill_value=fill_value)
                       for name in fields}
            if define:
                define(out, rank, grid)
            for name, values in (initial or {}).items():
                handles[name].send(rank.part(values))
            for step in range(count):
                out.advance(lengths[step])
                for name, values in fields.items():
                    if values[step] is not None and handles[name].wanted:
                        handles[name].send(rank.part(values[step]))
            if checkpoint:
                out.checkpoint(checkpoint)
            return out.time
    return body


class StreamTest(CommandTest):
    server_flags = ["--aggregators", "2"]

    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.directory))

    def write_streams(self, *streams):
        text = "".join("[[stream]]\n" + textwrap.dedent(stream).strip() + "\n" for stream in streams)
        (self.directory / "output.toml").write_text(text)

    def run_model(self, body, ranks=2, contact=None):
        results = run_ranks(ranks, body, contact or self.contact)
        for result in results:
            if isinstance(result, millrace.Error):
                raise result
        return results

    def assert_refused(self, body, saying, ranks=2):
        for result in run_ranks(ranks, body, self.contact):
            self.assertIsInstance(result, millrace.Error)
            self.assertRegex(str(result), saying)

    @contextlib.contextmanager
    def warnings(self):
        """Collects the lines that the library prints on standard error."""
        lines = []
        with tempfile.TemporaryFile("w+") as log:
            original = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                yield lines
            finally:
                os.dup2(original, 2)
                os.close(original)
                log.seek(0)
                lines += re.findall("millrace: warning: (.*)", log.read())

    def stored(self, path, name):
        with open_raw(self.directory / path) as file:
            return file[name][...]

    def masked(self, path, name):
        with netCDF4.Dataset(self.directory / path) as file:
            return np.ma.asarray(file[name][...])

    def assert_close(self, actual, expected, rtol=1e-13, atol=0):
        self.assertEqual(np.shape(actual), np.shape(expected))
        np.testing.assert_array_equal(np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
        np.testing.assert_allclose(np.ma.filled(actual, 0), np.ma.filled(expected, 0), rtol=rtol, atol=atol)

    def assert_harmless_mistakes(self, cases, body):
        """Each case has keys for a stream, from line 4 on, and the message."""
        for keys, saying in cases:
            with self.subTest(keys):
                self.write_streams(f'file = "out.nc"\nevery = "2 hours"\n{keys}')
                self.assert_refused(body, saying)
                self.assertEqual(self.files(), ["output.toml"])

    def tool(self, *command):
        result = subprocess.run(list(map(str, command)), cwd=self.directory, env=self.environment, capture_output=True,
                                text=True, timeout=PATIENCE, check=False, stdin=subprocess.DEVNULL)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout
