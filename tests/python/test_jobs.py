"""Several ranks, threads, interruptions, the local server and the example."""
import concurrent.futures
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import xarray
from numpy.testing import assert_array_equal

import millrace
from harness import PATIENCE, DirectoryTest, ServerTest

ROOT = pathlib.Path(__file__).parents[2]
EXAMPLE = ROOT / "clientlib/examples/minimal.py"
COMMAND = pathlib.Path(millrace.__file__).parent / "bin/millrace"


class Jobs(ServerTest):
    failing_jobs = True

    def test_ranks_share_a_file_in_every_format(self):
        order = np.random.default_rng(1).permutation(600)
        for form, model in {"cdf1": "NETCDF3_CLASSIC", "cdf2": "NETCDF3_64BIT_OFFSET", "cdf5": "NETCDF3_64BIT_DATA",
                            "netcdf4": "NETCDF4"}.items():
            def body(io):
                mine = [order[:100], order[100:], []][io.rank]
                cells = io.decomposition((20, 30), mine)
                with io.create(self.path, form, header_reserve="4KiB", hints={"romio_ds_read": "disable"}) as file:
                    file.attrs["rank"] = io.rank
                    dimensions = [file.add_dimension(*each) for each in [("time", None), ("y", 20), ("x", 30)]]
                    file.add_variable("v", "f4", dimensions).write(cells, mine, record=0)
                with io.open(self.path) as file:
                    assert_array_equal(file.variables["v"].read(cells, record=0), mine)
                cells.free()
                return io.aggregators, io.statistics().bytes_written, io.statistics().bytes_read

            self.path = self.directory / f"{form}.nc"
            self.assertEqual(self.ranks(3, body), [(2, 400, 400), (2, 2000, 2000), (2, 0, 0)])
            judge = self.judge()
            self.assertEqual((judge.data_model, judge.rank), (model, 0))
            assert_array_equal(judge["v"][:].ravel(), np.arange(600))

    def test_record_variables_that_come_late_leave_the_stored_records_right(self):
        for fixed in (0, 1, 5):
            self.path = self.directory / f"{fixed}.nc"
            with millrace.connect() as io, io.create(self.path) as file:
                file.add_dimension("time", None)
                if fixed:
                    file.add_variable("fixed", "i1", file.add_dimension("x", fixed))[:] = 7
                for number in range(4):
                    file.add_variable(f"v{number}", "i2", "time")[:3] = np.arange(3) + 10 * number
                    file.sync()
            judge = self.judge()
            assert_array_equal([judge[f"v{number}"][:] for number in range(4)], np.arange(3) + 10 * np.c_[:4])
            if fixed:
                assert_array_equal(judge["fixed"][:], [7] * fixed)

    def test_a_failure_on_the_server_is_raised_on_every_rank(self):
        def body(io):
            with self.refused("NOT_FOUND", "missing.nc"):
                io.open(self.directory / "missing.nc")
            with self.refused("EXISTS", "out.nc"), io.create(self.path, clobber=False) as file:
                file.check()

        self.path.touch()
        self.ranks(2, body)

    def test_sync_close_and_save(self):
        with millrace.connect(transport="ipc", timeout=PATIENCE) as io:
            file = io.create(self.path, publish_at_sync=True)
            file.add_variable("v", "i4").put(5)
            file.sync()
            self.assertEqual(self.judge()["v"][...], 5)
            pending = file.close_async()
            pending.wait()
            self.assertTrue(pending.ready())
            self.path = self.directory / "map.nc"
            io.decomposition(4, [3, 1]).save(self.path)
            io.create(self.directory / "left-open.nc")
        self.assertGreater(io.statistics().blocked, 0)
        self.assertEqual(self.judge()["map"][:].tolist(), [[3, 1]])
        self.assertEqual(self.files(), ["left-open.nc", "map.nc", "out.nc"])
        with self.refused("INVALID", "has left its job"):
            io.create(self.path)

    def test_an_exception_abandons_the_file_and_it_can_be_made_again(self):
        with millrace.connect() as io:
            with self.assertRaises(ZeroDivisionError), io.create(self.path) as file:
                file.check()
                file.attrs["ratio"] = 1 / 0
            io.create(self.directory / "other.nc").close()
            self.assertEqual(self.files(), ["other.nc", "out.nc.partial"])
            io.create(self.path).close()
        self.assertEqual(self.files(), ["other.nc", "out.nc"])

    def test_an_exception_on_one_rank_reaches_the_others(self):
        def body(io):
            file = io.create(self.path)
            file.check()
            if io.rank == 1:
                raise ZeroDivisionError
            with self.assertRaisesRegex(millrace.Error, "rank 1"):
                file.close()
            heard.append(io.rank)
            io.abandon()

        heard = []
        self.assertRaises(ZeroDivisionError, self.ranks, 2, body)
        self.assertEqual((heard, self.files()), ([0], ["out.nc.partial"]))

    def test_threads_take_turns_on_a_connection(self):
        with millrace.connect() as io, io.create(self.path) as file:
            variable = file.add_variable("v", "i4", file.add_dimension("x", 200))

            def put_and_get(index):
                variable[index] = index
                return variable[index]

            with concurrent.futures.ThreadPoolExecutor(4) as pool:
                self.assertEqual(list(pool.map(put_and_get, range(200), timeout=PATIENCE)), list(range(200)))
        assert_array_equal(self.judge()["v"][:], range(200))

    def test_a_call_from_within_a_wait_is_refused(self):
        job, inner = millrace.fresh_job_id(), []
        with self.refused("INVALID", "cannot use the connection"):
            with millrace.connect(job=job, rank=0, size=2, while_waiting=lambda: [call() for call in inner]) as io:
                inner.append(io.statistics)
                io.open(self.path)

    def test_ctrl_c_ends_a_wait_for_the_server_or_for_a_rank(self):
        # The callback is made of built-ins, because running Python code would itself notice the signal.
        script = """if True:
            import functools, os, signal, sys, millrace
            signal.signal(signal.SIGINT, signal.default_int_handler)
            announce = functools.partial(next, map(os.write, [1], [b"waiting\\n"]), None)
            with millrace.connect(job=sys.argv[1], rank=0, size=2, contact=sys.argv[2], timeout="1h",
                                  while_waiting=announce) as io:
                io.open("never.nc")
        """
        for contact in ("", self.directory / "never"):
            with subprocess.Popen([sys.executable, "-c", script, millrace.fresh_job_id(), contact], text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE) as rank:
                try:
                    self.assertEqual(rank.stdout.readline(), "waiting\n")
                    rank.send_signal(signal.SIGINT)
                    self.assertRegex(rank.communicate(timeout=PATIENCE)[1], r"\nKeyboardInterrupt\n$")
                finally:
                    rank.kill()

    def script(self, body):
        """Runs it in a process that has a variable `v` of out.nc."""
        start = """if True:
            import os, sys, threading, millrace
            io = millrace.connect(job=millrace.fresh_job_id(), rank=0, size=1)
            cells = io.decomposition((2,), [0, 1])
            file = io.create("out.nc")
            file.add_dimension("x", 2)
            v = file.add_variable("v", "i4", ("x",))
        """
        result = subprocess.run([sys.executable, "-c", start + body], cwd=self.directory, capture_output=True,
                                text=True, timeout=PATIENCE)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stderr

    def test_a_forked_child_cannot_use_its_parents_connection(self):
        errors = self.script("""
            v.write(cells, [1, 2])
            for call in (lambda: v.write(cells, [8, 9]), file.close):
                if os.fork() == 0:
                    call()
                    os._exit(0)
                assert os.wait()[1] != 0
            io.finish()
        """)
        self.assertEqual(errors.count("does not survive fork"), 2, errors)
        assert_array_equal(self.judge()["v"][:], [1, 2])

    def test_the_interpreter_ends_while_daemon_threads_are_in_calls(self):
        self.script("""
            def sync_for_ever():
                while True:
                    file.sync()
                    busy.release()
            def wait_for_ever():
                millrace.connect(job="never", rank=0, size=1, contact="never", while_waiting=waiting.set)
            busy, waiting = threading.Semaphore(0), threading.Event()
            for target in (sync_for_ever, wait_for_ever):
                threading.Thread(target=target, daemon=True).start()
            waiting.wait()
            busy.acquire()
        """)

    def test_a_successful_exit_within_with_closes_the_file(self):
        errors = self.script("""
            with io, file:
                v.write(cells, [1, 2])
                if os.fork() == 0:
                    sys.exit()
                assert os.wait()[1] == 0
                sys.exit()
        """)
        self.assertEqual(errors, "")
        assert_array_equal(self.judge()["v"][:], [1, 2])

    def test_launches_by_mpich_that_start_together_are_two_jobs(self):
        script = """if True:
            import os, socket, subprocess, sys, millrace
            mine, proxys = socket.socketpair()
            os.environ.update(PMI_RANK="0", PMI_SIZE="2", MPI_LOCALNRANKS="2", PMI_FD=str(mine.fileno()))
            with millrace.connect():
                print("joined", flush=True)
                input()
                second = subprocess.Popen([sys.executable, "-c", "import millrace; millrace.connect().finish()"],
                                          env=dict(os.environ, PMI_RANK="1"), pass_fds=[mine.fileno()])
            sys.exit(second.wait())
        """
        launches = [self.enterContext(subprocess.Popen([sys.executable, "-c", script], text=True,
                                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)) for _ in "ab"]
        self.assertEqual([launch.stdout.readline() for launch in launches], ["joined\n"] * 2)
        for launch in launches:
            launch.communicate("\n", timeout=PATIENCE)
            self.assertEqual(launch.returncode, 0)


class Launching(DirectoryTest):
    def launch(self, *program, mpiexec=None):
        mpiexec = mpiexec or os.environ["MPIEXEC"]
        result = subprocess.run([COMMAND, "run", "--", mpiexec, "-n", "2", sys.executable, *program],
                                cwd=self.directory, capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def test_the_example(self):
        self.assertCountEqual(re.findall(r"rank (\d) read ([\d.]+) K", self.launch(EXAMPLE)),
                              [("0", "284.5"), ("1", "285.5")])
        with xarray.open_dataset(self.directory / "minimal.nc") as dataset:
            assert_array_equal(dataset["T"], 280 + np.arange(200) // 100 + 0.5 * np.arange(10)[:, None])
            self.assertEqual(dataset["time"][9], np.datetime64("2000-01-01T09"))
        quoted = (ROOT / "docs/python.md").read_text().split("```")[1].splitlines()[1:]
        self.assertEqual([line for line in quoted if line not in EXAMPLE.read_text()], [])
        self.assertTrue(quoted)

    def test_a_communicator_gives_the_ranks(self):
        # mpi4py's MPI need not be the server's. Debian names each one's launcher so.
        vendor = subprocess.check_output([sys.executable, "-c", "import mpi4py; mpi4py.rc.initialize = False\n"
                                          "from mpi4py import MPI; print(MPI.get_vendor()[0])"], text=True)
        mpiexec = shutil.which("mpiexec." + "".join(vendor.lower().split()))
        self.launch("-c", """if True:
            from mpi4py import MPI
            import millrace
            backwards = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)
            with millrace.connect(comm=backwards, job="ocean") as io, io.create("out.nc") as file:
                variable = file.add_variable("v", "i4", file.add_dimension("x", io.size))
                variable.write(io.decomposition(io.size, [io.rank]), [MPI.COMM_WORLD.rank])
        """, mpiexec=mpiexec)
        assert_array_equal(self.judge()["v"][:], [1, 0])

    def test_a_local_server_takes_settings_reports_failures_and_leaves_nothing(self):
        os.environ["MILLRACE_CONTACT"] = "outer"
        self.addCleanup(os.environ.pop, "MILLRACE_CONTACT")
        with self.refused("STORAGE", "outside.nc"):
            with millrace.local_server(root=self.directory, open_files=2, verify=True) as server:
                with self.refused("DENIED", "outside.nc"), millrace.connect() as io:
                    io.create(self.path).close()
                    io.create(self.directory.parent / "outside.nc")
        self.assertEqual((os.environ["MILLRACE_CONTACT"], server.contact.parent.exists()), ("outer", False))
        self.assertEqual(self.files(), ["out.nc"])

    def test_a_mistaken_setting_or_no_server_is_explained(self):
        with self.refused("INVALID", "--memory"):
            millrace.local_server(memory="plenty")
        with self.refused("CONNECTION", "no Millrace server is named"):
            millrace.connect()
