"""A directory for each test, and a server for each class."""
import concurrent.futures
import contextlib
import os
import pathlib
import tempfile
import unittest

import netCDF4

import millrace

PATIENCE = 120


class DirectoryTest(unittest.TestCase):
    def setUp(self):
        self.directory = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.path = self.directory / "out.nc"

    def files(self):
        return sorted(path.name for path in self.directory.iterdir())

    def judge(self):
        """The output as netCDF-C sees it."""
        dataset = self.enterContext(netCDF4.Dataset(self.path))
        dataset.set_auto_maskandscale(False)
        return dataset

    @contextlib.contextmanager
    def refused(self, code, saying):
        with self.assertRaisesRegex(millrace.Error, saying) as caught:
            yield
        self.assertEqual(caught.exception.code.name, code)


class ServerTest(DirectoryTest):
    failing_jobs = False

    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(cls.stop, millrace.local_server(aggregators=2))

    @classmethod
    def stop(cls, server):
        with contextlib.suppress(*[millrace.Error] * cls.failing_jobs):
            server.stop()

    def ranks(self, size, body):
        """Runs a job whose ranks are threads, which can only work if waiting releases the GIL."""
        job = millrace.fresh_job_id()

        def rank(number):
            with millrace.connect(job=job, rank=number, size=size, staging="1MiB") as io:
                return body(io)

        with concurrent.futures.ThreadPoolExecutor(size) as pool:
            return list(pool.map(rank, range(size), timeout=PATIENCE))


# No server or client gets these.
SETTINGS = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("MILLRACE_", "OMPI_"))}
