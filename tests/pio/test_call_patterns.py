"""Calls as CICE, ROMS and E3SM make them."""
import numpy as np
from harness import open_raw
from pio_harness import BOX, NETCDF4, PNETCDF, SUBSET, ScriptTest, written

EINVALCOORDS = -40


def bands_with_halos(rows, columns):
    """Rank 3 has the first band. The last column is held by nobody."""
    cells = np.arange(rows * columns).reshape(rows, columns)[:, :-1]
    return [cells[max(0, band * rows // 4 - 2):(band + 1) * rows // 4 + 2].ravel() for band in (3, 2, 1, 0)]


class CallPatterns(ScriptTest):
    def test_the_lowest_rank_wins_a_cell_that_several_write(self):
        random = np.random.default_rng(3)
        cases = {
            "small": ((8, 5), BOX, bands_with_halos(8, 5)),
            "box": ((400, 300), BOX, bands_with_halos(400, 300)),
            "subset": ((400, 300), SUBSET, bands_with_halos(400, 300)),
            "scattered": ((300, 300), SUBSET, [random.integers(-1, 90000, 40000) for _ in range(4)]),
            "same": ((300, 300), BOX, [np.arange(90000)] * 4),
        }
        lines = ["init 0"]
        for name, (shape, rearranger, maps) in cases.items():
            lines += [f"map {self.map_file(maps)} {rearranger} {shape[0]} {shape[1]}", f"create {name}.nc {PNETCDF} 0",
                      "dim time 0", "dim two 2", f"dim y {shape[0]}", f"dim x {shape[1]}", "var T 0 2 3",
                      "var fixed 1 2 3", "write 0 0", "write 0 1", "write 1 1", "read 0 1", "close", "free"]
        for flags in [], ["--transport", "tcp", "--memory", "4MiB"]:
            self.run_script(*lines, flags=flags)
            for name, (shape, _, maps) in cases.items():
                with self.subTest(name, flags=flags), open_raw(self.directory / f"{name}.nc") as file:
                    expected = [written(maps, np.prod(shape), frame).reshape(shape) for frame in (0, 1)]
                    np.testing.assert_array_equal(file["T"][:], expected)
                    np.testing.assert_array_equal(file["fixed"][1], expected[1])
            np.testing.assert_array_equal(np.fromfile(self.directory / "read-3"), 1e8 + np.arange(90000))

    def test_only_the_arguments_of_the_io_task_count_in_a_put(self):
        self.run_script("init 2", f"create out.nc {PNETCDF} 0", "dim time 0", "dim x 3", "var time 0", "var x 1",
                        "put 0 1 7 8", "length 0 3", "put 1 0 1 2 3", f"fails {EINVALCOORDS} put 1 4 9", "close")
        self.assertEqual((self.values("out.nc", "time")[1:], self.values("out.nc", "x")), ([7, 8], [1, 2, 3]))

    def test_a_chunk_length_of_0_is_chosen(self):
        maps = np.arange(3 * 40 * 50).reshape(4, -1)
        chunks = ["0 0 20 10", "0 0 0 0", "0 2 0 0", "600 0 0 0"]
        lines = ["init 0", f"map {self.map_file(maps)} {BOX} 3 40 50", f"create out.nc {NETCDF4} 0",
                 "dim time 0", "dim z 3", "dim y 40", "dim x 50"]
        for number, lengths in enumerate(chunks * 2):
            lines += [f"var v{number} 0 1 2 3", f"chunks {number} {lengths}", *[f"deflate {number}"] * (number // 4),
                      f"write {number} 0"]
        self.run_script(*lines, "close")
        with open_raw(self.directory / "out.nc") as file:
            self.assertEqual([variable.chunking() for variable in file.variables.values()],
                             [[1, 3, 20, 10], [1, 3, 40, 50], [1, 2, 40, 50], [600, 1, 1, 10]] * 2)
            for variable in file.variables.values():
                np.testing.assert_array_equal(variable[0].ravel(), written(maps, maps.size, 0))

    def test_the_classic_model_counts_for_netcdf4_only(self):
        models = {1: "NETCDF3_CLASSIC", 3: "NETCDF4_CLASSIC", 4: "NETCDF4_CLASSIC"}
        lines = [line for iotype in models
                 for line in (f"create {iotype}.nc {iotype} {0x100}", "dim time 0", "fails -54 dim more 0", "close")]
        self.run_script("init 0", *lines)
        for iotype, model in models.items():
            with open_raw(self.directory / f"{iotype}.nc") as file:
                self.assertEqual(file.data_model, model)

    def test_scorpios_io_types_are_stored_as_the_nearest_format_with_one_warning(self):
        models = {5: "NETCDF4", 6: "NETCDF3_64BIT_DATA", 7: "NETCDF3_64BIT_DATA", 8: "NETCDF4", 9: "NETCDF4"}
        lines = [line for iotype in models
                 for line in (f"create {iotype}.nc {iotype} 0", "dim x 1", "var x 0", f"put 0 0 {iotype}", "close")]
        said = self.run_script("init 0", *lines, "fails -36 create 10.nc 10 0").stderr
        self.assertEqual(said.count("millrace-pio: "), 1, said)
        self.assertIn("the I/O type netcdf4p_nczarr is not offered; '5.nc'", said)
        for iotype, model in models.items():
            with open_raw(self.directory / f"{iotype}.nc") as file:
                self.assertEqual((file.data_model, file["x"][0]), (model, iotype))

    def test_a_message_shows_no_control_character(self):
        said = self.run_script("init 0", "create a\x1b[2J.nc 5 0", "close").stderr
        self.assertIn(r"is not offered; 'a\x1b[2J.nc'", said)
