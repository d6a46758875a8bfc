"""The Fortran interface, through model.f90."""
import numpy as np
from harness import open_raw, text_map
from pio_harness import ModelTest

POSITIONS = np.arange(1, 25).reshape(3, 4, 2)


class FortranTest(ModelTest):
    program = "pio_model_fortran"

    def test_history(self):
        result = self.model("history")
        self.assertRegex(result.stderr, "millrace-pio: cannot delete 'undeletable.nc'")
        for name, data_model in ("classic.nc", "NETCDF3_64BIT_DATA"), ("netcdf4.nc", "NETCDF4"):
            with self.subTest(name), open_raw(self.directory / name) as file:
                self.assertEqual(file.data_model, data_model)
                self.assertEqual(file["field"].dimensions, ("time", "z", "y", "x"))
                np.testing.assert_array_equal(file["field"][:], [100 + POSITIONS, 200 + POSITIONS])
                np.testing.assert_array_equal(file["mask"][:], POSITIONS)
                self.assertEqual(file["names"][:].tobytes(), b"Oslo\0Li ma")
                self.assertEqual(file["date"][:].tobytes(), b"day 1day 2")
                self.assertEqual(file["step"][...], 1)
                self.assertEqual(file["table"][:].tolist(), [[1, 2], [3, 40], [50, 60]])
                self.assertEqual((file["field"].units, file.levels.tolist(), file.blank), ("K", [1.5, 2.5], ""))
        with open_raw(self.directory / "netcdf4.nc") as file:
            self.assertEqual((file["field"].chunking(), file["field"].filters()["complevel"]), ([1, 1, 4, 2], 3))
        maps = [POSITIONS[:, rank].ravel() - 1 for rank in range(4)]
        self.assertEqual((self.directory / "map.txt").read_text().split(), text_map((3, 4, 2), maps).split())

    def test_components_with_a_rank_set_aside(self):
        self.model("components")
        self.assertEqual((self.values("pair.nc", "rank"), self.values("lone.nc", "rank")), ([2, 0], [1]))

    def test_an_io_task_that_goes_on_as_a_compute_rank_ends_cleanly(self):
        self.assertIn("an I/O task ends here", self.model("roms").stderr)

    def test_scorpios_names(self):
        self.model("scorpio")
        with open_raw(self.directory / "copy.nc") as file:
            self.assertEqual((file.data_model, file.units, file["v"][:].tolist()), ("NETCDF4", "m", [[1, 2], [3, 4]]))

    def test_piodie(self):
        self.assertIn("model.f90:7: no scenario other among 2", self.model("other", status=1).stderr)
