"""The C interface, through model.c."""
import subprocess

import netCDF4
import numpy as np
from harness import DATA_MODELS, PATIENCE, open_raw, text_map
from pio_harness import ModelTest, launch

DEALT = [[11, 7, 3], [10, 6, 2], [9, 5, 1], [8, 4, -1]]
SHORT_FILL = netCDF4.default_fillvals["i2"]


def frames(count):
    values = 100 * np.arange(count)[:, None] + np.arange(12)
    values[:, 0] = -1
    return values.reshape(count, 3, 4).tolist()


class CTest(ModelTest):
    program = "pio_model_c"

    def test_every_io_type(self):
        self.model("formats")
        for name, data_model in dict(DATA_MODELS, deflated="NETCDF4").items():
            with self.subTest(name), open_raw(self.directory / f"{name}.nc") as file:
                self.assertEqual(file.data_model, data_model)
                self.assertEqual(list(file.variables), ["T", "time", "x"])
                self.assertEqual(list(file.dimensions), ["time", "row", "x"])
                self.assertEqual(file["T"][:].tolist(), frames(3))
                self.assertEqual(file["T"].ncattrs(), ["_FillValue", "units", "range"])
                self.assertEqual((file["T"].range.dtype, file["T"].range.tolist()), (np.float32, [1.5, 2.5]))
                self.assertEqual(file["time"][:2].tolist(), [1, 1.5])
                self.assertEqual(file["x"][:].tolist(), [SHORT_FILL, 1, SHORT_FILL, 7])
                self.assertEqual(file.writer, 1)
        with open_raw(self.directory / "deflated.nc") as file:
            self.assertEqual((file["T"].chunking(), file["T"].filters()["complevel"]), ([1, 3, 2], 2))

    def test_frames_of_a_fixed_dimension_and_several_variables_at_once(self):
        self.model("fixed_time", "several_at_once")
        self.assertEqual(self.values("fixed.nc", "T"), frames(3))
        self.assertEqual(self.values("multi.nc", "T"), [[[0, 1, 2, 3]] * 3, [[-1] * 4] * 3])
        self.assertEqual(self.values("multi.nc", "U")[1], [[row + x for x in range(4)] for row in (10, 20, 30)])

    def test_an_attribute_that_is_cut_and_a_map_past_the_end(self):
        self.model("lenience", "map_past_the_end")
        with open_raw(self.directory / "lenient.nc") as file:
            self.assertEqual(file["x"][:].tolist(), [0, 1, 2, 3])
            self.assertEqual(file["x"].cut.tolist(), [5, -3])

    def test_every_rank_finds_the_text_attributes_of_the_first_io_task(self):
        self.model("text_of_the_root")
        text = "the root's"
        with open_raw(self.directory / "texts.nc") as file:
            self.assertEqual(vars(file), {"title": text, "last": text})
            self.assertEqual(vars(file["T"]), {"_FillValue": -1, "asked": text, "renamed": text, "number": 1})
        with open_raw(self.directory / "copied.nc") as file:
            self.assertEqual(file["T"].title, text)

    def test_one_rank_may_ask_for_text_once_values_are_stored(self):
        self.model("text_among_values")
        with open_raw(self.directory / "among.nc") as file:
            self.assertEqual([file["T"].typed, file["T"].empty, file["T"].after], ["K", "K", "the root's"])

    def test_a_lone_inquiry_or_a_missing_text_in_define_mode_spares_the_file(self):
        self.model("lone_inquiry")
        with open_raw(self.directory / "lone.nc") as file:
            self.assertEqual(vars(file["T"]), {"_FillValue": -1, "units": "K", "asked": "the root's"})

    def test_a_value_out_of_range_spares_the_rest_of_its_frame_and_fails_the_file(self):
        self.model("frame_out_of_range", status=1)
        expected = frames(2)
        expected[1][1][2] = -1
        self.assertEqual(self.values("range.nc", "T"), expected)
        self.assertNotIn("unsynced.nc", self.files())

    def test_ranks_may_differ_in_type_and_what_does_not_fit_is_the_variables_fill(self):
        self.model("mixed_types", "put_out_of_range", "shared_cell_of_a_frame")
        expected = frames(3)
        expected[2][1][1] = 1e6
        for name in "records.nc", "frames.nc":
            with open_raw(self.directory / name) as file:
                self.assertEqual((file["T"][:].tolist(), file["T"].factor), (expected, 2))
        self.assertEqual(self.values("put.nc", "T")[0][0], [1, -1, 3, 4])
        self.assertEqual(self.values("shared.nc", "T")[0][0], [1, -1, -1, -1])

    def test_each_system_saves_its_maps_and_a_diskless_file_replaces_nothing(self):
        self.environment["MILLRACE_SAVE_DECOMPOSITIONS"] = "maps"
        (self.directory / "kept.nc").write_text("precious")
        self.model("two_systems", "diskless")
        saved = sorted(sorted(self.values(path, "map")) for path in (self.directory / "maps").iterdir())
        self.assertEqual(saved, [[[0], [1], [2], [3]], [[4], [5], [6], [7]]])
        self.assertEqual((self.directory / "kept.nc").read_text(), "precious")

    def test_decomposition_files_and_returned_errors(self):
        expected = text_map((4, 3), DEALT)
        (self.directory / "short.txt").write_text(expected[:-8])
        (self.directory / "unended.txt").write_text(text_map((12,), [[11]])[:-2])
        result = self.model("map_files", "errors")
        self.assertNotIn("unfinished", result.stderr)  # the model heard of each refused file before it wrote
        self.assertEqual(result.stdout.count("finished"), 4, result.stderr)
        for name in "map.txt", "copy.txt":
            self.assertEqual((self.directory / name).read_text().split(), expected.split())
        self.assertEqual(self.values("map.nc", "map"), DEALT)
        self.assertEqual(self.values("survivor.nc", "small"), [1, SHORT_FILL, 3, 4])
        self.assertEqual(self.values("survivor.nc", "T"), frames(1))

    def test_an_error_ends_the_program_by_default(self):
        result = self.model("fatal", status=1)
        self.assertRegex(result.stderr, r"millrace-pio: .*absent\.nc.*No such file")
        self.assertNotIn("finished", result.stdout)

    def test_without_a_server_the_error_says_how_to_start_one(self):
        result = subprocess.run(launch(self.program, "formats"), cwd=self.directory, env=self.environment,
                                capture_output=True, text=True, timeout=PATIENCE, check=False)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("millrace run -- COMMAND", result.stderr)

    def test_systems_on_parts_of_the_world(self):
        self.model("halves", "components")
        expected = {"even.nc": [0, 2], "first.nc": [1], "odd.nc": [1, 3], "second.nc": [2, 3]}
        self.assertEqual({name: self.values(name, "rank") for name in self.files()}, expected)

    def test_closing_from_an_exit_handler(self):
        self.model("closing_at_exit")
        self.assertEqual(self.values("late.nc", "T"), frames(1))

    def test_a_misspelt_setting_is_refused(self):
        self.environment["MILLRACE_CLOSE"] = "later"
        self.assertRegex(self.model("formats", status=2).stderr, "MILLRACE_CLOSE.*background.*wait")
        del self.environment["MILLRACE_CLOSE"]
        self.refused("run", "--", "env", "MILLRACE_CLOSE=later", *launch(self.program, "formats"),
                     saying="millrace-pio: MILLRACE_CLOSE.*background.*wait")
