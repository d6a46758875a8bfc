"""A program that calls netCDF-Fortran."""
from harness import open_raw
from intercept_harness import PROGRAMS, InterceptTest


class Fortran(InterceptTest):
    def test_its_file_is_served_with_its_chunks(self):
        self.assertIn("served 1 file", self.intercept(PROGRAMS / "netcdf_fortran_model").stderr)
        self.assert_holds("a.nc", 2.5)
        with open_raw(self.directory / "a.nc") as file:
            self.assertEqual((file["v"].chunking(), file["v"].filters()["complevel"]), ([500], 2))

    def test_after_a_failed_close_it_writes_no_pointer(self):
        self.use_faulty_storage("fail-flush")
        self.intercept(PROGRAMS / "netcdf_fortran_model", status=2)
        self.assertNotIn("pointer", self.files())
