"""What one call may skip, and the limits on definitions and paths."""
import os

import netCDF4
import numpy as np
from harness import ServerTest

import millrace

LAST_RECORD = 2**31 - 2
FORMATS = ["cdf1", "cdf2", "cdf5", "netcdf4"]


class LimitTest(ServerTest):
    def setUp(self):
        super().setUp()
        self.io = self.enterContext(millrace.connect())


class Dimensions(LimitTest):
    def test_cdf1_takes_the_longest_that_netcdf_does_and_refuses_a_longer_one_at_once(self):
        with self.io.create(self.path, format="cdf1") as file:
            with self.refused("UNSUPPORTED", "too long for cdf1"):
                file.add_dimension("x", 2**31 - 3)
            file.add_dimension("x", 2**31 - 4)
        with netCDF4.Dataset(self.path) as judge:
            self.assertEqual(len(judge.dimensions["x"]), 2**31 - 4)


class Skipping(LimitTest):
    def test_a_far_record_is_refused_at_once_and_the_file_goes_on(self):
        cells = self.io.decomposition((1,), [0])
        for format_name in FORMATS:
            with self.subTest(format_name):
                with self.io.create(self.path, format=format_name) as file:
                    file.add_dimension("time", None)
                    file.add_dimension("x", 1)
                    byte = file.add_variable("byte", "i1", ("time", "x"))
                    one, two = np.int8([1]), np.int8([1, 2])
                    for call in [lambda: byte.put(one, start=(LAST_RECORD, 0)),
                                 lambda: byte.put_all(one, start=(LAST_RECORD, 0)),
                                 lambda: byte.write(cells, one, record=LAST_RECORD),
                                 lambda: byte.put(two, start=(0, 0), count=(2, 1), stride=(LAST_RECORD, 1))]:
                        with self.refused("BOUNDS", f"index {LAST_RECORD} .*'byte'.* may skip {2**28} .* 64 GiB"):
                            call()
                    byte.put(one, start=(2, 0))
                with netCDF4.Dataset(self.path) as judge:
                    self.assertEqual(judge["byte"][:, 0].tolist(), [None, None, 1])

    def test_strings_and_inner_unlimited_dimensions(self):
        with self.io.create(self.path, format="netcdf4") as file:
            for name in "time", "member":
                file.add_dimension(name, None)
            names = file.add_variable("names", str, ("time",))
            table = file.add_variable("table", "f8", ("time", "member"))
            for call in [lambda: names.put(["far"], start=(LAST_RECORD,)),
                         lambda: table.put([1.0], start=(0, LAST_RECORD), count=(1, 1)),
                         lambda: table.put([1.0], start=(10**6, 10**6), count=(1, 1))]:
                with self.refused("BOUNDS", "would skip"):
                    call()
        self.assertEqual(self.judge()["table"].shape, (0, 0))

    def test_the_limit_counts_every_variable_along_the_dimension(self):
        for mebibytes, most in (1024, 63), (2**20, 16):
            file = self.io.create(self.path, format="netcdf4")
            file.add_dimension("time", None)
            file.add_dimension("rows", mebibytes)
            file.add_dimension("x", 2**20)
            file.add_variable("large", "i1", ("time", "rows", "x"), compression="deflate:1")
            time = file.add_variable("time", "f8", ("time",))
            with self.refused("BOUNDS", f"skip {most + 1} records .* may skip {most} "):
                time.put([1.0], start=(most + 1,))
            file.abandon()

    def test_records_out_of_order_and_far_apart(self):
        records = [100_000, 3, 300_000, 70]
        cells = self.io.decomposition((2,), [0, 1])
        for format_name in "cdf5", "netcdf4":
            with self.subTest(format_name):
                with self.io.create(self.path, format=format_name) as file:
                    file.add_dimension("time", None)
                    file.add_dimension("x", 2)
                    sparse = file.add_variable("sparse", "i4", ("time", "x"))
                    for record in records:
                        sparse.write(cells, np.int32([record, 1]), record=record)
                with netCDF4.Dataset(self.path) as judge:
                    self.assertEqual(judge["sparse"][:, 0].compressed().tolist(), sorted(records))


class Definitions(LimitTest):
    def test_as_many_dimensions_as_the_limit(self):
        with self.io.create(self.path, format="cdf5") as file:
            for number in range(2**17):
                file.add_dimension(f"d{number}", 1)
            with self.refused("INVALID", "limit of 131072"):
                file.add_dimension("more", 1)
        self.assertEqual(len(self.judge().dimensions), 2**17)


class Paths(LimitTest):
    def path_of(self, length):
        directory = self.directory.resolve()
        while length - len(os.fsencode(directory)) > 120:
            directory /= "d" * 100
        directory.mkdir(parents=True, exist_ok=True)
        return directory / ("n" * (length - len(os.fsencode(directory)) - 1))

    def test_the_longest_path_has_room_for_every_side_file(self):
        path = self.path_of(4000)
        for format_name in "cdf5", "netcdf4":
            with self.subTest(format_name):
                with self.io.create(path, format=format_name, header_reserve=0) as file:
                    file.add_variable("v", "i4").put(7)
                    file.sync()
                    file.attrs["history"] = "h" * 2000  # moves a classic file's data
                with self.io.open(path, "a") as file:
                    file.attrs["history"] = "h" * 90000
                with netCDF4.Dataset("judged", memory=path.read_bytes()) as judge:
                    self.assertEqual((judge["v"][...], len(judge.history)), (7, 90000))
        self.assertEqual(list(path.parent.iterdir()), [path])

    def test_a_longer_path_is_read_but_not_created(self):
        with self.refused("INVALID", "4000 bytes"):
            self.io.create(self.path_of(4001))
        with netCDF4.Dataset(self.path, "w", format="NETCDF3_CLASSIC") as file:
            file.createVariable("v", "i4")[...] = 7
        with self.io.open(self.path.rename(self.path_of(4095))) as file:
            self.assertEqual(file["v"][...], 7)
