"""A file whose writer is still running, or was killed: nothing confirmed is destroyed, and nothing is invented."""
import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess

import numpy as np
from numpy.testing import assert_array_equal

from harness import MILLRACE, PATIENCE, open_raw, until_ended
from models import ModelTest

FORMATS = ("cdf5", "netcdf4")

HISTORY = f"""
FORMATS = {FORMATS}
def history(io, name, records, **options):
    file = io.create(name + ".nc", name, **options)
    file.add_dimension("time", None)
    for variable in "TS":
        file.add_variable(variable, "f8", ["time"])[:records] = np.arange(1.0, records + 1)
    return file

def pause():
    print("paused", flush=True)
    sys.stdin.readline()

def refusal(action):
    try:
        action()
    except millrace.Error as error:
        return str(error)
    return "no error"
"""

# T has 4 records and S has 3, of which 3 are confirmed, and the pool has closed the file.
EVICTED = """
    io = millrace.connect()
    for name in FORMATS:
        file = history(io, name, 3, publish_at_sync=True)
        file.sync()
        file.variables["T"].put([4], [3])
        file.check()
    io.create("evicting.nc").close()
    os.remove("evicting.nc")
    pause()"""


class Case(ModelTest):
    def model(self, text):
        return super().model(text)[:2] + [HISTORY + super().model(text)[2]]

    @contextlib.contextmanager
    def paused(self, text, *flags):
        self.contact_file = self.new_directory() / "contact"
        process = self.start("run", "--summary=false", "--contact", self.contact_file, *flags, "--", *self.model(text),
                             stdin=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "paused\n")
        yield process
        print(file=process.stdin, flush=True)
        process.wait(PATIENCE)

    def kill_server(self):
        pids = [each["pid"] for each in json.loads(self.contact_file.read_text())["aggregators"]]
        with until_ended(pids):
            for pid in pids:
                os.kill(pid, signal.SIGKILL)

    def kill_after(self, text, *flags):
        with self.paused(text + "; os._exit(1)", *flags):
            self.kill_server()

    def contents(self):
        return {path.name: path.read_bytes() for path in self.directory.iterdir()}


class Resubmitting(Case):
    def test_synced_records_are_kept_until_a_new_file_is_published(self):
        self.kill_after("""
            io = millrace.connect()
            for name in FORMATS:
                history(io, name, 30).sync()
            pause()""", "--aggregators", 2)
        self.run_model("""
            io = millrace.connect()
            for attempt in range(2):
                for name in FORMATS:
                    history(io, name, 1).abandon()
            io.finish()""")
        for name in FORMATS:
            self.assert_values(np.arange(1, 31), name + ".nc.partial.old1", "T")
            self.assertIn("records 0 to 29 are confirmed", self.millrace("recover", name + ".nc").stdout)
        self.run_model("""
            with millrace.connect() as io:
                for name in FORMATS:
                    history(io, name, 2).close()""")
        self.assertEqual(self.files(), ["cdf5.nc", "netcdf4.nc"])

    def test_those_that_the_user_has_left_are_found_whatever_their_numbers(self):
        self.run_model("""
            with millrace.connect() as io:
                for records in (1, 30, 2):
                    history(io, "cdf5", records).abandon()""")
        for name in ("cdf5.nc.partial.old1", "cdf5.nc.partial"):
            os.remove(self.directory / name)
        self.assertIn("records 0 to 29", self.millrace("recover", "cdf5.nc").stdout)
        self.refused("copy", "cdf5.nc.partial.old2", "cdf5.nc", saying="would replace")

    def test_appending_that_moves_data_spares_the_partial_file_of_another_run(self):
        self.run_model("""
            with millrace.connect() as io:
                history(io, "cdf5", 2).close()
                history(io, "cdf5", 30).abandon()
                with io.open("cdf5.nc", "a") as file:
                    file.add_variable("late", "f8", ["time"])[:2] = [7, 8]""")
        self.assert_values([7, 8], "cdf5.nc", "late")
        self.assert_values(np.arange(1, 31), "cdf5.nc.partial.old1", "T")

    def test_creating_leaves_the_file_that_it_would_replace_as_it_is(self):
        self.kill_after(EVICTED, "--open-files", 1)
        before = self.contents()
        self.run_model("""
            with millrace.connect() as io:
                for name in FORMATS:
                    history(io, name, 1).abandon()""")
        self.assertEqual({name: self.contents()[name] for name in before}, before)


class Killed(Case):
    def assert_every_reader_sees_three_records(self):
        before = self.contents()
        said = self.run_model("""
            with millrace.connect() as io:
                for name in FORMATS:
                    file = io.open(name + ".nc")
                    assert list(file.variables) == ["T", "S"]
                    assert list(file.variables["S"][:]) == [1, 2, 3]""", "--aggregators", 2).stderr
        self.assertEqual(said, "")
        for name in FORMATS:
            copy = self.new_directory() / "copy.nc"
            self.millrace("copy", name + ".nc", copy)
            self.assert_values([1, 2, 3], copy, "S")
            self.assert_values([1, 2, 3], name + ".nc", "S")
        self.assertEqual(self.contents(), before)

    def test_a_record_that_netcdf_has_added_within_the_same_chunk_stays(self):
        self.kill_after(EVICTED)
        with open_raw(self.directory / "netcdf4.nc", "a") as file:
            file["T"][3] = 40
        self.run_model("""
            with millrace.connect() as io, io.open("netcdf4.nc", "a") as file:
                file.variables["T"].put([5], [4])""")
        self.assert_values([1, 2, 3, 40, 5], "netcdf4.nc", "T")

    def test_what_was_not_confirmed_stays_away_when_the_file_has_left_its_journal(self):
        self.kill_after(EVICTED)
        for name in FORMATS:
            os.rename(self.directory / f"{name}.nc", self.directory / f"moved-{name}.nc")
        self.run_model("""
            with millrace.connect() as io:
                for name in FORMATS:
                    with io.open(f"moved-{name}.nc", "a") as file:
                        file.variables["T"].put([5], [4])""")
        for name in FORMATS:
            self.assert_values([1, 2, 3, 9.969209968386869e36, 5], f"moved-{name}.nc", "T")

    def test_the_journal_of_a_replaced_file_does_not_hide_the_right_one(self):
        self.kill_after(EVICTED)
        self.kill_after(EVICTED.replace(", publish_at_sync=True", ""))
        for name in FORMATS:
            os.rename(self.directory / f"{name}.nc.partial", self.directory / f"{name}.nc")
            self.assertIn("records 0 to 2 are confirmed", self.millrace("recover", name + ".nc").stdout)

    def test_records_that_the_pool_closed_are_not_seen_before_or_after_a_kill(self):
        with self.paused(EVICTED + "; os._exit(1)", "--open-files", 1, "--aggregators", 2):
            self.assert_every_reader_sees_three_records()
            self.kill_server()
        self.assert_every_reader_sees_three_records()

    def test_a_record_that_netcdf_has_written_since_stays(self):
        self.kill_after(EVICTED, "--open-files", 1)
        for name in FORMATS:
            with open_raw(self.directory / f"{name}.nc", "a") as file:
                file["T"][3] = 40
            self.millrace("recover", name + ".nc", status=1)
        self.run_model("""
            with millrace.connect() as io:
                for name in FORMATS:
                    with io.open(name + ".nc", "a") as file:
                        file.variables["T"].put([5], [4])""")
        for name in FORMATS:
            self.assert_values([1, 2, 3, 40, 5], name + ".nc", "T")

    def kill_with_a_late_variable(self):
        self.kill_after("""
            io = millrace.connect()
            file = io.create("out.nc", publish_at_sync=True)
            file.add_dimension("x", 3)
            file.add_variable("v", "f8", ["x"])[:] = [1, 2, 3]
            file.sync()
            file.add_variable("late", "f8", ["x"])[:1] = [7]
            file.check()
            pause()""")

    def test_a_variable_that_was_not_confirmed_is_not_read_and_appending_drops_it(self):
        self.kill_with_a_late_variable()
        self.run_model("""
            with millrace.connect() as io:
                assert list(io.open("out.nc").variables) == ["v"]
                assert list(io.open("out.nc", "a").variables) == ["v"]""")
        self.assert_values([1, 2, 3])

    def test_appending_is_refused_if_netcdf_has_written_that_variable(self):
        self.kill_with_a_late_variable()
        with open_raw(self.directory / "out.nc", "a") as file:
            file["late"][:] = [4, 5, 6]
        stamp = (self.directory / "out.nc.journal").stat().st_mtime
        os.utime(self.directory / "out.nc", (stamp + 1, stamp + 1))  # whatever the file system's clock resolves
        self.run_model("""
            assert "another program may since" in refusal(lambda: millrace.connect().open("out.nc", "a"))""")
        self.assert_values([4, 5, 6], variable="late")

    def test_a_file_that_was_never_synced_is_refused_under_any_name(self):
        self.kill_after("""
            io = millrace.connect()
            for name in FORMATS:
                history(io, name, 3).check()
            io.create("evicting.nc").close()
            pause()""", "--open-files", 1)
        self.refused("copy", "netcdf4.nc.partial", "copy.nc", saying="neither synced nor closed")
        for name in FORMATS:
            os.link(self.directory / f"{name}.nc.partial", self.directory / "saved.nc")
            self.refused("copy", "saved.nc", "copy.nc", saying="neither synced nor closed")
            self.assertRaises(OSError, open_raw, self.directory / "saved.nc")
            os.remove(self.directory / "saved.nc")
        os.rename(self.directory / "cdf5.nc.partial", self.directory / "cdf5.nc")
        self.run_model("""
            with millrace.connect() as io:
                for mode in "ra":
                    assert "neither synced nor closed" in refusal(lambda: io.open("cdf5.nc", mode))""")

    def test_no_file_is_written_without_a_journal(self):
        self.run_model("""
            with millrace.connect() as io:
                for name in FORMATS:
                    history(io, name, 3).close()
                    with open(name + ".nc.journal", "w") as diary:
                        diary.write("Dear diary")
                    assert "journal" in refusal(lambda: io.open(name + ".nc", "a"))
                    assert "journal" in refusal(lambda: io.create(name + ".nc", publish_at_sync=True).check())
                    history(io, name, 2).close()""")
        for name in FORMATS:
            self.assert_values([1, 2], name + ".nc", "T")
            self.assertEqual((self.directory / f"{name}.nc.journal").read_text(), "Dear diary")


class WithoutLocks(Case):
    WRITER = """
        io = millrace.connect()
        files = [history(io, name, 1, publish_at_sync=True) for name in FORMATS]
        for file in files:
            file.sync()
            file.variables["T"].put([2], [1])
            file.check()
        pause()
        for file in files:
            file.variables["T"].put([3], [2])
            print(refusal(file.close))"""

    def on_another_node(self, *arguments):
        """It has a table of processes of its own."""
        elsewhere = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
        if not shutil.which("unshare") or subprocess.run([*elsewhere, "true"], check=False).returncode != 0:
            self.skipTest("no namespace can be made here")
        return subprocess.run([*elsewhere, MILLRACE, *arguments], cwd=self.directory, env=self.environment,
                              capture_output=True, text=True, timeout=PATIENCE, check=False)

    def test_a_running_writer_is_neither_recovered_nor_displaced(self):
        for site in ("noflock", "localflock"):
            self.play_site(site)
            with self.paused(self.WRITER, "--aggregators", 2) as writer:
                for name in FORMATS:
                    self.refused("recover", "--writer-ended", name + ".nc", saying="another writer")
                self.run_model("""
                    with millrace.connect() as io:
                        for name in FORMATS:
                            assert list(io.open(name + ".nc").variables["T"][:]) == [1]
                            assert "another writer" in refusal(lambda: io.open(name + ".nc", "a"))
                            assert "another writer" in refusal(lambda: io.create(name + ".nc").check())""")
            self.assertEqual(writer.returncode, 0)
            for name in FORMATS:
                self.assert_values([1, 2, 3], name + ".nc", "T")

    def test_a_writer_that_was_killed_on_this_node_is_known_to_be_dead(self):
        self.play_site("noflock")
        self.kill_after(EVICTED)
        for name in FORMATS:
            self.assertIn("records 0 to 2 are confirmed", self.millrace("recover", name + ".nc").stdout)

    def test_with_locks_so_is_one_on_another_node(self):
        self.kill_after(EVICTED)
        self.assertEqual(self.on_another_node("recover", "cdf5.nc").returncode, 0)

    def test_one_on_another_node_is_recovered_only_on_the_word_of_the_user_and_then_fails(self):
        self.play_site("noflock")
        with self.paused(self.WRITER) as writer:
            for name in FORMATS:
                self.assertIn("may still be running", self.on_another_node("recover", name + ".nc").stderr)
                self.assertEqual(self.on_another_node("recover", "--writer-ended", name + ".nc").returncode, 0)
        self.assertEqual((writer.returncode, writer.stdout.read().count("was recovered")), (1, 2))
        for name in FORMATS:
            self.assert_values([1], name + ".nc", "T")

    def test_a_file_with_hard_links_is_not_appended_to(self):
        self.play_site("noflock")
        self.run_model("""
            with millrace.connect() as io:
                history(io, "cdf5", 3).close()
                os.link("cdf5.nc", "other.nc")
                assert "hard links" in refusal(lambda: io.open("other.nc", "a"))""")

    def test_a_writer_whose_file_was_truncated_fails(self):
        said = self.run_model("""
            io = millrace.connect()
            for name in FORMATS:
                file = history(io, name, 3, publish_at_sync=True)
                file.sync()
                os.truncate(name + ".nc", os.path.getsize(name + ".nc") - 8)
                file.variables["S"].put(np.ones(1000), [3])
                print(refusal(file.close))""", status=1).stdout
        self.assertRegex(said, "cdf5.nc.*cut by another program.*\n.*netcdf4.nc.*(cut|truncated)")


class Notebook(Case):
    def test_a_reader_that_locks_all_bytes_keeps_out_only_a_second_writer(self):
        """NFS, Lustre and GlusterFS turn HDF5's flock into such a lock."""
        self.run_model("""
            with millrace.connect() as io:
                history(io, "netcdf4", 3).close()""")
        with open(self.directory / "netcdf4.nc", "rb") as notebook:
            fcntl.lockf(notebook, fcntl.LOCK_SH)
            with self.paused("""
                    with millrace.connect() as io, io.open("netcdf4.nc", "a") as file:
                        file.variables["T"].put([4], [3])
                        pause()""") as writer:
                self.refused("recover", "netcdf4.nc", saying="another writer")
        self.assertEqual(writer.returncode, 0)
        with open_raw(self.directory / "netcdf4.nc") as file:
            assert_array_equal(file["T"][:], [1, 2, 3, 4])
