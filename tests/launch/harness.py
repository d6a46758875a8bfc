"""Running the command, and judging its files with netCDF-C."""
import contextlib
import json
import os
import pathlib
import select
import subprocess
import tempfile
import time
import unittest

import netCDF4
import numpy as np

BINARY_DIR = pathlib.Path(os.environ["BINARY_DIR"])
MILLRACE = BINARY_DIR / "millrace"
PATIENCE = 600 if "ASAN_OPTIONS" in os.environ else 120  # the asan preset is some twenty times slower
DATA_MODELS = {
    "cdf1": "NETCDF3_CLASSIC",
    "cdf2": "NETCDF3_64BIT_OFFSET",
    "cdf5": "NETCDF3_64BIT_DATA",
    "netcdf4": "NETCDF4",
}


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


@contextlib.contextmanager
def until_ended(pids):
    """Waits after the block until the processes have ended. mpiexec can exit while those it killed hold locks."""
    handles = [os.pidfd_open(pid) for pid in pids]
    try:
        yield
        for handle in handles:
            if not select.select([handle], [], [], PATIENCE)[0]:
                raise TimeoutError("gave up waiting for a killed process")
    finally:
        for handle in handles:
            os.close(handle)


def open_raw(path, mode="r", **options):
    dataset = netCDF4.Dataset(path, mode, **options)
    dataset.set_auto_maskandscale(False)
    dataset.set_auto_chartostring(False)
    return dataset


def ramp(shape, variable, record):
    """What `bench` writes."""
    return ((np.arange(np.prod(shape, dtype=int)) + 1009 * variable + 7919 * record) % 2**20).reshape(shape)


def fill_of(variable):
    return getattr(variable, "_FillValue", netCDF4.default_fillvals[variable.dtype.str[1:]])


def text_map(shape, ranks):
    """ParallelIO's text form of 0-based maps."""
    lines = [f"version 2001 npes {len(ranks)} ndims {len(shape)}", " ".join(map(str, shape[::-1]))]
    for rank, indices in enumerate(ranks):
        lines += [f"{rank} {len(indices)}", " ".join(str(index + 1) for index in indices)]
    return "\n".join(lines) + "\n"


def exact(value):
    """A form in which NaN equals NaN, and a float is not a double."""
    array = np.asarray(value)
    content = array.tolist() if array.dtype.kind in "OU" else array.tobytes()
    return array.dtype.kind, array.shape, content


def attributes(owner):
    return [(name, exact(owner.getncattr(name))) for name in owner.ncattrs()]


def definitions(group):
    return {
        "attributes": attributes(group),
        "dimensions": [(name, len(d), d.isunlimited()) for name, d in group.dimensions.items()],
        "variables": [(name, str(v.dtype), v.dimensions, attributes(v)) for name, v in group.variables.items()],
        "groups": list(group.groups),
    }


class CommandTest(unittest.TestCase):
    """Each test has a directory of its own, and must leave no temporary file."""

    server_flags = None  # a list gives the class one standing server, which saves starting one a command

    @classmethod
    def setUpClass(cls):
        cls.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("MILLRACE_", "OMPI_"))
        }
        cls.contact = None
        if cls.server_flags is not None:
            cls.start_server()

    @classmethod
    def start_server(cls):
        home = tempfile.TemporaryDirectory()
        cls.addClassCleanup(home.cleanup)
        cls.contact = pathlib.Path(home.name) / "contact"
        server = subprocess.Popen([MILLRACE, "run", "--summary=false", "--contact", cls.contact, *cls.server_flags,
                                   "--", "cat"], stdin=subprocess.PIPE, env=cls.environment)
        cls.addClassCleanup(server.communicate, timeout=PATIENCE)
        wait_for(lambda: cls.contact.exists() or server.poll() is not None, "the server")

    def setUp(self):
        self.directory, self.temporary = self.new_directory(), self.new_directory()
        self.environment = dict(self.environment, TMPDIR=str(self.temporary))
        if self.contact:
            self.environment["MILLRACE_CONTACT"] = str(self.contact)

    def tearDown(self):
        self.assertEqual(list(self.temporary.glob("millrace*")), [])

    def new_directory(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        return pathlib.Path(directory.name)

    def files(self):
        return sorted(path.name for path in self.directory.iterdir())

    def start(self, *arguments, **options):
        process = subprocess.Popen([MILLRACE, *map(str, arguments)], cwd=self.directory, env=self.environment,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        self.addCleanup(process.communicate, timeout=PATIENCE)
        self.addCleanup(process.terminate)
        return process

    def millrace(self, *arguments, status=0):
        result = subprocess.run([MILLRACE, *map(str, arguments)], cwd=self.directory, env=self.environment,
                                capture_output=True, text=True, timeout=PATIENCE, check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def refused(self, *arguments, saying, status=1):
        self.assertRegex(self.millrace(*arguments, status=status).stderr, saying)

    def bench(self, *arguments):
        return json.loads(self.millrace("bench", "--json", "--keep", "--output", "out.nc", *arguments).stdout)

    def output(self):
        return open_raw(self.directory / "out.nc")

    def assert_ramp(self, shape, variables, frames, held=True):
        with self.output() as file:
            self.assertEqual(list(file.variables), [f"var{number:04}" for number in range(variables)])
            self.assertTrue(file.dimensions["time"].isunlimited())
            for number, variable in enumerate(file.variables.values()):
                expected = [np.where(held, ramp(shape, number, record), fill_of(variable)) for record in range(frames)]
                np.testing.assert_array_equal(variable[:], np.array(expected, variable.dtype))

    def assert_same_file(self, original, copy):
        with open_raw(self.directory / original) as a, open_raw(self.directory / copy) as b:
            self.assert_same_group(a, b)

    def assert_same_group(self, a, b):
        self.assertEqual(definitions(a), definitions(b))
        for name, variable in a.variables.items():
            self.assertTrue(exact(variable[...]) == exact(b[name][...]), f"the values of {name} differ")
        for name, group in a.groups.items():
            self.assert_same_group(group, b.groups[name])
