"""The journal and `millrace recover`, as a user meets them after a real server was killed."""
import os
import pathlib
import shutil
import subprocess

import numpy as np

from harness import PATIENCE, open_raw
from models import ModelTest

FORMATS = ("cdf5", "netcdf4")
STORED = pathlib.Path(__file__).parent / "version1"

HISTORY = """
import json, signal
def history(io, path, format, records, **options):
    file = io.create(path, format, **options)
    file.add_dimension("time", None)
    file.add_dimension("x", 100)
    v, cells = file.add_variable("v", "f8", ["time", "x"]), io.decomposition([100], np.arange(100))
    def write(*numbers):
        for record in numbers:
            v.write(cells, np.full(100, record + 1.0), record=record)
    write(*range(records))
    return file, write

def kill_server():
    with open(os.environ["MILLRACE_CONTACT"]) as contact:
        os.kill(json.load(contact)["aggregators"][0]["pid"], signal.SIGKILL)
    os._exit(1)
"""


def records(count):
    return np.repeat(np.arange(1.0, count + 1), 100).reshape(count, 100)


class Journal(ModelTest):
    def model(self, text):
        return super().model(text)[:2] + [HISTORY + super().model(text)[2]]

    def kill(self, synced=True, **options):
        """Leaves a file of each format with three records, and two more that are not confirmed."""
        self.run_model(f"""
            io = millrace.connect()
            for name in {FORMATS}:
                file, write = history(io, name + ".nc", name, 3, **{options})
                if {synced}:
                    file.sync()
                write(3, 5)
                file.check()
            io.create("evicting.nc").close()
            kill_server()""", "--open-files", 1, "--aggregators", 2, status=1)
        os.remove(self.directory / "evicting.nc")

    def append(self):
        return self.run_model(f"""
            with millrace.connect() as io:
                for name in {FORMATS}:
                    with io.open(name + ".nc", "a") as file:
                        v = file.variables["v"]
                        v.put(np.full((1, 100), v.shape[0] + 1.0), [v.shape[0], 0])""").stderr

    def test_recover_names_the_confirmed_records_and_cuts_the_rest(self):
        self.kill()
        for name in FORMATS:
            self.assertIn("time: records 0 to 2 are confirmed", self.millrace("recover", name + ".nc").stdout)
            self.assert_values(records(3), name + ".nc.partial")
            self.assertIn("no journal", self.millrace("recover", name + ".nc.partial").stdout)
        self.assertEqual(self.files(), ["cdf5.nc.partial", "netcdf4.nc.partial"])

    def test_a_partial_file_that_was_renamed_is_recovered_by_appending(self):
        self.kill()
        for name in FORMATS:
            os.rename(self.directory / f"{name}.nc.partial", self.directory / f"{name}.nc")
        self.assertIn("is now as the last sync left it", self.append())
        for name in FORMATS:
            self.assert_values(records(4), name + ".nc")
        self.assertEqual(self.files(), ["cdf5.nc", "netcdf4.nc"])

    def test_a_file_that_was_never_synced_is_removed(self):
        self.kill(synced=False)
        for name in FORMATS:
            self.assertIn("nothing in it is confirmed", self.millrace("recover", name + ".nc", status=1).stdout)
        self.assertEqual(self.files(), [])

    def test_another_file_with_the_same_header_is_not_cut(self):
        self.kill(publish_at_sync=True)
        for name in FORMATS:
            path = self.directory / f"{name}.nc"
            os.rename(shutil.copy(path, self.directory / "other"), path)
            self.assertIn("not the file that its journal", self.millrace("recover", name + ".nc", status=1).stdout)

    def test_a_copy_of_both_is_recovered_under_its_real_name(self):
        self.kill()
        self.directory = pathlib.Path(shutil.copytree(self.directory, self.new_directory() / "copy"))
        for name in FORMATS:
            os.rename(self.directory / f"{name}.nc.partial", self.directory / f"{name}.nc")
            self.millrace("recover", name + ".nc")
            self.assert_values(records(3), name + ".nc")

    def test_values_that_were_cut_do_not_come_back_as_the_file_grows(self):
        with open_raw(self.directory / "out.nc", "w") as file:
            file.createDimension("time", None)
            for name in "vw":
                file.createVariable(name, "f8", ["time"], fill_value=-1)[:3] = [0, 1, 2]
        self.run_model("""
            io = millrace.connect()
            file = io.open("out.nc", "a")
            file.variables["v"].put([666, 666], [3])
            file.check()
            kill_server()""", status=1)
        self.run_model("""
            with millrace.connect() as io, io.open("out.nc", "a") as file:
                file.variables["w"].put([3, 4], [3])""")
        self.assert_values([0, 1, 2, -1, -1])

    def test_the_journal_follows_a_directory_that_is_renamed(self):
        for name in FORMATS:
            self.run_model(f"""
                os.mkdir("run")
                with millrace.connect() as io:
                    file, write = history(io, "run/out.nc", "{name}", 3, publish_at_sync=True)
                    file.sync()
                    write(3)
                    file.check()
                    os.rename("run", "{name}")
                    file.sync()
                    write(4)""")
            self.assertEqual(os.listdir(self.directory / name), ["out.nc"])
            self.assert_values(records(5), f"{name}/out.nc")

    def test_records_that_another_program_has_added_since_are_kept(self):
        self.kill(publish_at_sync=True)
        for name in FORMATS:
            with open_raw(self.directory / f"{name}.nc", "a") as file:
                file["v"][3:8] = records(8)[3:]
            self.assertIn("not the file that its journal", self.millrace("recover", name + ".nc", status=1).stdout)
        self.append()
        for name in FORMATS:
            self.assert_values(records(9), name + ".nc")

    def test_a_new_file_takes_the_place_of_the_journal_too(self):
        self.kill(publish_at_sync=True)
        self.run_model(f"""
            with millrace.connect() as io:
                for name in {FORMATS}:
                    history(io, name + ".nc", name, 6)[0].close()""")
        self.assertEqual(self.files(), ["cdf5.nc", "netcdf4.nc"])

    def test_the_file_of_a_live_writer_is_refused(self):
        process = self.start("run", "--", *self.model("""
            with millrace.connect() as io:
                file, write = history(io, "out.nc", "netcdf4", 3)
                file.sync()
                write(3)
                print("synced", flush=True)
                sys.stdin.readline()"""), stdin=subprocess.PIPE)
        self.assertEqual(process.stdout.readline(), "synced\n")
        self.refused("recover", "out.nc", saying="another writer has it locked")
        print(file=process.stdin, flush=True)
        self.assertEqual(process.wait(PATIENCE), 0)
        self.assert_values(records(4))

    def test_what_cannot_be_recovered_is_named(self):
        self.refused("recover", "absent.nc", saying="absent.nc.*No such file")
        (self.directory / "out.nc").write_text("text")
        self.refused("recover", "out.nc", saying="not a netCDF file")
        (self.directory / "out.nc.journal").write_text("millrace journal 2\n")
        self.refused("recover", "out.nc", saying="later version")

    def test_journals_of_version_1_are_applied(self):
        """Those in version1/ were left by a kill after the pool had stored records that were not confirmed."""
        shutil.copytree(STORED, self.directory, dirs_exist_ok=True)
        self.millrace("copy", "cdf5.nc", "copy.nc")
        self.assert_values(records(3), "copy.nc")
        self.refused("copy", "netcdf4.nc", "copy.nc", saying="no sync has confirmed.*millrace recover")
        for name in FORMATS:
            self.millrace("recover", name + ".nc")
            self.assert_values(records(3), name + ".nc")
