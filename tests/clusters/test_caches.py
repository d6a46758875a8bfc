"""Aggregators that each have a mount of a distributed file system. netCDF-C judges through yet another."""
import fcntl
import json
import os
import pathlib
import re
import tempfile
import unittest

import numpy as np

import moosefs
from harness import BINARY_DIR, MILLRACE
from models import CELLS, READER_BESIDE_WRITER, ModelTest

FORMATS = ("cdf5", "netcdf4")
ON_MOOSEFS = moosefs.is_in_use()


class SeparateCaches(ModelTest):
    def setUp(self):
        super().setUp()
        directory = tempfile.TemporaryDirectory(dir=os.environ["MILLRACE_TEST_DIRECTORY"])
        self.addCleanup(directory.cleanup)
        self.directory = pathlib.Path(directory.name)
        self.environment |= {name: os.environ[name] for name in ("MILLRACE_TEST_DIRECTORY", "MILLRACE_TEST_NODE")}
        launcher = pathlib.Path(__file__).resolve().with_name("mpiexec_on_nodes.sh")
        self.environment |= {"MILLRACE_LAUNCHER": str(launcher),
                             "MILLRACE_AGGREGATORS": "2"}

    def millrace(self, *arguments, status=0):
        result = super().millrace(*arguments, status=status)
        for warning in re.findall("aggregator 0 alone writes.*", result.stderr + result.stdout):
            self.assertTrue(ON_MOOSEFS and "uses MooseFS" in warning, warning)
        return result

    def test_a_notebook_that_reads_the_history_does_not_keep_its_writer_out(self):
        append = """
            with millrace.connect() as io, io.open("out.nc", "a") as file:
                file.variables["v"][0] = 7"""
        self.run_model("""
            with millrace.connect() as io:
                create(io, format="netcdf4")[0].close()""")
        with open(self.directory / "out.nc", "rb") as notebook:
            fcntl.flock(notebook, fcntl.LOCK_SH)  # as HDF5 does
            self.run_model(append)
        self.run_model("""
            with millrace.connect() as io:
                assert io.open("out.nc").variables["v"][0] == 7""")

    def test_a_restart_file_that_is_written_twice_holds_the_second_values(self):
        self.run_model(f"""
            with millrace.connect() as io:
                for format in {FORMATS}:
                    for value in (1.0, 2.0):
                        file, v, cells = create(io, format + ".nc", format)
                        v.write(cells, np.full(CELLS, value))
                        file.close()""")
        for name in FORMATS:
            self.assert_values(np.full(CELLS, 2.0), name + ".nc")
        self.assertEqual(self.files(), ["cdf5.nc", "netcdf4.nc"])

    def test_an_abandoned_second_file_leaves_the_first_as_it_was(self):
        self.run_model(f"""
            with millrace.connect() as io:
                for format in {FORMATS}:
                    for value in (1.0, 2.0):
                        file, v, cells = create(io, format + ".nc", format)
                        v.write(cells, np.full(CELLS, value))
                        file.close() if value == 1 else file.abandon()""")
        for name in FORMATS:
            self.assert_values(np.ones(CELLS), name + ".nc")
            self.assert_values(np.full(CELLS, 2.0), name + ".nc.partial")

    def test_a_put_over_a_write_and_a_write_over_a_put_are_kept(self):
        self.run_model(f"""
            with millrace.connect() as io:
                for format in {FORMATS}:
                    file, v, cells = create(io, format + ".nc", format)
                    w = file.add_variable("w", "f8", ["cell"])
                    v.write(cells, np.ones(CELLS))
                    v[-10:] = np.full(10, 7.0)
                    w[-10:] = np.full(10, 7.0)
                    w.write(cells, np.ones(CELLS))
                    file.close()""")
        for name in FORMATS:
            self.assert_values(np.r_[np.ones(CELLS - 10), np.full(10, 7)], name + ".nc")
            self.assert_values(np.ones(CELLS), name + ".nc", "w")

    def test_the_server_follows_names_that_the_model_has_just_changed(self):
        self.run_model("""
            import shutil
            def write(path, value):
                file, v, cells = create(io, path)
                v.write(cells, np.full(CELLS, value))
                file.close()
                return cells

            with millrace.connect() as io:
                os.mkdir("out")
                write("out/r.nc", 1.0)
                os.rename("out", "old")
                os.mkdir("out")
                write("out/r.nc", 2.0)
                shutil.rmtree("out")
                os.mkdir("out")
                write("out/r.nc", 3.0)
                cells = write("out/new.nc", 4.0)
                os.rename("out/r.nc", "out/backup.nc")
                os.rename("out/new.nc", "out/r.nc")
                assert (io.open("out/r.nc").variables["v"].read(cells) == 4).all()""")
        for name, value in [("old/r.nc", 1), ("out/backup.nc", 3), ("out/r.nc", 4)]:
            self.assert_values(np.full(CELLS, value), name)

    def test_a_relinked_model_finds_its_files_as_its_background_closes_left_them(self):
        self.millrace("run", "--", os.environ.get("MPIEXEC", "mpiexec"), "-n", 4, BINARY_DIR / "pio_guarded_model_c",
                      "cached_names")
        self.assert_values(np.repeat([[7], [1], [2]], 12, axis=1), "history.nc", "T")

    def test_a_file_that_another_program_has_just_extended_opens(self):
        self.run_model("""
            import netCDF4
            with millrace.connect() as io:
                cells = io.decomposition([CELLS], np.arange(CELLS))
                for name in ("NETCDF3_64BIT_DATA", "NETCDF4"):
                    with netCDF4.Dataset(name, "w", format=name) as file:
                        file.createDimension("time", None)
                        file.createDimension("cell", CELLS)
                        file.createVariable("v", "f8", ["time", "cell"])
                    for record in range(3):
                        with netCDF4.Dataset(name, "a") as file:
                            file["v"][record] = np.full(CELLS, record)
                        with io.open(name) as file:
                            assert (file.variables["v"].read(cells, record=record) == record).all()""")

    def test_a_reader_sees_what_a_writer_has_synced(self):
        self.run_model(READER_BESIDE_WRITER)

    @unittest.skipUnless(ON_MOOSEFS, "it pauses a thread of MooseFS's client")
    def test_values_are_right_while_a_node_has_not_heard_of_the_others_writes(self):
        self.environment["PYTHONPATH"] += os.pathsep + os.path.dirname(moosefs.__file__)
        self.run_model(f"""
            import moosefs
            with millrace.connect() as io:
                create(io)[0].close()  # any probe is over
                with moosefs.late_invalidation(node=1):
                    for format in {FORMATS}:
                        file, v, cells = create(io, format + ".nc", format)
                        v.write(cells, np.ones(CELLS))
                        for value in (2.0, 3.0, 4.0):
                            v[-10:] = np.full(10, value)
                            np.testing.assert_array_equal(v.read(cells)[-10:], value)
                        file.close()""")
        for name in FORMATS:
            self.assert_values(np.r_[np.ones(CELLS - 10), np.full(10, 4)], name + ".nc")

    def test_a_server_that_only_reads_uses_every_node_except_on_moosefs(self):
        self.run_model("""
            with millrace.connect() as io:
                create(io)[0].close()""")
        log = self.run_model("""
            with millrace.connect() as io:
                io.open("out.nc").close()
                io.open("out.nc").close()""").stderr
        self.assertEqual(log.count("aggregator 0 alone"), 1 if ON_MOOSEFS else 0, log)

    def test_a_file_that_was_just_written_is_read_right(self):
        for name in FORMATS:
            self.bench("--format", name, "--shape", "10x201x203", "--vars", 3, "--frames", 3, "--read")

    def test_appending_syncing_and_adding_variables(self):
        self.run_model(f"""
            with millrace.connect() as io:
                for format in {FORMATS}:
                    file, v, cells = create(io, format + ".nc", format)
                    file.add_dimension("time", None)
                    for turn in range(3):
                        file.add_variable(f"late{{turn}}", "f8", ["time", "cell"])
                        for each in range(turn + 1):
                            values = np.full(CELLS, 10.0 * each + turn)
                            file.variables[f"late{{each}}"].write(cells, values, record=turn)
                            file.sync()
                        file.close()
                        file = io.open(format + ".nc", "a")""")
        for name in FORMATS:
            self.assert_values(np.repeat([0, 1, 2], CELLS).reshape(3, -1), name + ".nc", "late0")

    def test_the_shallow_water_example_restarts(self):
        self.millrace("run", "--", os.environ.get("MPIEXEC", "mpiexec"), "-n", 2, BINARY_DIR / "shallow_water")

    def test_every_aggregator_writes_a_large_file_except_on_moosefs(self):
        self.environment["MILLRACE_AGGREGATORS"] = "3"
        status = self.run_model(f"""
            import subprocess
            with millrace.connect() as io:
                file = io.create("out.nc", "cdf5")
                file.add_dimension("cell", 10 * CELLS)
                cells = io.decomposition([10 * CELLS], np.arange(10 * CELLS))
                file.add_variable("v", "f8", ["cell"]).write(cells, np.arange(10.0 * CELLS))
                file.close()
                subprocess.run(["{MILLRACE}", "status", "--json"], check=True)""").stdout
        self.assert_values(np.arange(10 * CELLS))
        written = [each["bytes_written"] for each in json.loads(status)["aggregators"]]
        self.assertEqual(len(written), 3)
        if ON_MOOSEFS:
            self.assertEqual(written[1:], [0, 0])
        else:
            self.assertGreater(min(written), sum(written) / 4)

    def test_verifying_passes_what_is_right(self):
        self.bench("--verify", "--format", "cdf5", "--shape", "10x201x203", "--vars", 2, "--frames", 2)

    def test_doctor_tries_the_nodes_and_finds_no_fault_except_on_moosefs(self):
        self.environment["MILLRACE_AGGREGATORS"] = "3"
        report = self.millrace("doctor", self.directory).stdout
        self.assertIn("separate mounts", report)
        if ON_MOOSEFS:
            self.assertRegex(report, r"(?m)^warning +flushed writes .*MooseFS.*\n.*from aggregator 0 alone")
        else:
            self.assertNotIn("aggregator 0 alone", report)
        for subject in ("names", "writer's lock") if ON_MOOSEFS else ("names", "flushed writes", "small writes"):
            self.assertRegex(report, f"(?m)^ok +{subject}")
