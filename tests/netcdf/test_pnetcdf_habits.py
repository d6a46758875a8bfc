"""What programs do with PnetCDF besides writing one file."""
from harness import open_raw
from intercept_harness import PROGRAMS, InterceptTest, on_ranks


class PnetcdfHabits(InterceptTest):
    def play(self, habit, records, state="old"):
        self.environment["OMPI_MCA_io_ompio_priority"] = "1"  # ROMIO, where there is a choice, is many times faster
        (self.directory / "out").mkdir()
        result = self.intercept(*on_ranks(2, PROGRAMS / "pnetcdf_habits", habit))
        with open_raw(self.directory / "out/a.nc") as file:
            self.assertEqual([(record.min(), record.max()) for record in file["v"][:]], [(n, n) for n in records])
            self.assertEqual(file["v"].state, state)
        return result

    def test_a_reader_that_syncs_sees_what_the_writer_has_synced(self):
        self.assertEqual(self.play("reader", [11]).stdout, "")

    def test_two_handles_write_one_file(self):
        result = self.play("twice", [3, 2])
        self.assertEqual(result.stdout, "")
        self.assertIn("open twice", result.stderr)

    def test_a_file_that_is_still_open_is_created_again(self):
        self.assertEqual(self.play("again", [3]).stdout, "")

    def test_the_directory_of_an_unsynced_file_keeps_its_name(self):
        self.assertEqual(self.play("rename", [1]).stdout, "refused\n")

    def test_a_fill_value_that_cannot_be_removed_is_named(self):
        self.assertRegex(self.play("unfill", [1]).stderr, "cannot store '.*out/a.nc'.*_FillValue of variable 'v'")

    def test_a_file_left_open_has_its_last_attributes(self):
        self.play("open", [1], state="new")
