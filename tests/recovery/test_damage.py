"""A damaged input is its own job's trouble. MILLRACE_TEST_SEEDS sets how many changes each file gets."""
import collections
import os
import random
import sys
import threading

import h5py
import numpy as np

import millrace
from harness import PATIENCE, CommandTest, open_raw

CHANGES = int(os.environ.get("MILLRACE_TEST_SEEDS", 250))


def make_input(path, data_model):
    with open_raw(path, "w", format=data_model) as file:
        file.title = "an input"
        file.createDimension("time", None)
        file.createDimension("x", 4)
        file.createVariable("x", "f8", ["x"])[:] = np.arange(4)
        for number in range(3):
            variable = file.createVariable(f"v{number}", "f4", ["time", "x"], fill_value=-1, zlib=number == 1)
            variable.units = "K"
            variable[:2] = number
        if data_model == "NETCDF4":
            file.setncattr_string("names", ["a", "bc"])
            file.createGroup("group").createVariable("label", str, ["x"])[0] = "text"


def make_unchecked_input(path):
    """HDF5's oldest format has no checksums, so that nearly every change is believed."""
    with h5py.File(path, "w", libver="earliest") as file:
        file.attrs["names"] = ["a", "bc"]
        file["x"] = np.arange(4.0)
        file["x"].make_scale()
        for number in range(3):
            dataset = file.create_dataset(f"group/v{number}", data=np.ones((2, 4)), maxshape=(None, 4), fillvalue=-1,
                                          compression="gzip")
            dataset.attrs["units"] = "K"
            dataset.dims[1].attach_scale(file["x"])


class HealthyJob(threading.Thread):
    def __init__(self, contact, path):
        super().__init__()
        self.contact, self.path, self.records = contact, path, 0
        self.stopping, self.progress = threading.Event(), threading.Event()

    def run(self):
        with millrace.connect(contact=self.contact, job="healthy") as io, io.create(self.path, "netcdf4") as file:
            file.add_dimension("time", None)
            variable = file.add_variable("v", "i4", ["time"])
            while not self.stopping.wait(0.01):
                variable.put([self.records], [self.records])
                file.check()
                self.records += 1
                self.progress.set()


class Damage(CommandTest):
    server_flags = ["--aggregators", "2"]

    def outcomes_of_changes(self, original):
        content, chance = original.read_bytes(), random.Random(original.name)
        # Most of a small file is padding, where a change means nothing.
        places = [at for at in range(len(content)) if any(content[max(0, at - 8):at + 1])]
        outcomes = collections.Counter()
        with millrace.connect(contact=self.contact, job=original.name) as io:
            for number in range(CHANGES):
                changed = bytearray(content)
                changed[chance.choice(places)] ^= chance.randrange(1, 256)
                path = self.directory / f"damaged{number}.nc"
                path.write_bytes(changed)
                try:
                    io.open(path, chance.choice("ra")).close()
                    outcomes["opened"] += 1
                except millrace.Error as error:
                    self.assertIn(str(path), str(error))
                    self.assertIn(error.code.name, ("BAD_FILE", "UNSUPPORTED"), error)
                    outcomes[next((word for word in ("crashed", "an end") if word in str(error)), error.code.name)] += 1
                path.unlink()
        return outcomes

    def test_a_changed_byte_never_ends_or_stalls_another_job(self):
        for data_model in ("NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"):
            make_input(self.directory / data_model, data_model)
        make_unchecked_input(self.directory / "HDF5")
        healthy = HealthyJob(self.contact, self.directory / "out.nc")
        healthy.start()
        try:
            for name in ("NETCDF4", "HDF5", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"):
                outcomes = self.outcomes_of_changes(self.directory / name)
                print(name, dict(outcomes))
                self.assertGreater(outcomes["BAD_FILE"], 0)
                healthy.progress.clear()
                self.assertTrue(healthy.progress.wait(PATIENCE))
        finally:
            healthy.stopping.set()
            healthy.join(PATIENCE)
        with self.output() as file:
            np.testing.assert_array_equal(file["v"][:], np.arange(healthy.records))

    def test_a_server_whose_helper_was_killed_still_opens_files(self):
        make_input(self.directory / "in.nc", "NETCDF4")
        model = """if True:
            import json, os, millrace, select, signal
            server = json.load(open(os.environ["MILLRACE_CONTACT"]))["aggregators"][0]["pid"]
            helper = os.pidfd_open(int(os.popen(f"pgrep --parent {server}").read()))
            signal.pidfd_send_signal(helper, signal.SIGKILL)
            select.select([helper], [], [])
            with millrace.connect() as io:
                assert io.open("in.nc").attrs["title"] == "an input"
            """
        del self.environment["MILLRACE_CONTACT"]
        self.assertIn("helper has been killed", self.millrace("run", "--", sys.executable, "-c", model).stderr)

    def test_a_heap_on_which_hdf5_never_returns_is_a_bad_file(self):
        path = self.directory / "in.nc"
        make_input(path, "NETCDF4")
        content = bytearray(path.read_bytes())
        first_object = content.index(b"GCOL") + 16
        content[first_object:first_object + 16] = bytes(16)  # free space of no length
        path.write_bytes(content)
        with millrace.connect(contact=self.contact) as io:
            with self.assertRaisesRegex(millrace.Error, "in.nc.*damaged") as caught:
                io.open(path)
            self.assertEqual(caught.exception.code, millrace.ErrorCode.BAD_FILE)
            io.create(self.directory / "out.nc").close()
