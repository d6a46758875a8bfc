import numpy as np

import common
import harness


class Fortran(common.Binding, harness.CommandTest):
    language, example = "fortran", "minimal.f90"

    def test_kinds_ranks_and_sections(self):
        self.client("arrays", ranks=1)
        with self.output() as file:
            kinds = [f"{kind}_{way}" for kind in ("int8", "int16", "int32", "int64", "real32", "real64")
                     for way in ("write", "put", "put_all")]
            for name in kinds + [f"rank{rank}_write" for rank in range(1, 8)]:
                self.assertEqual(list(file[name][:]), list(range(-64, 64)), name)
            np.testing.assert_array_equal(file["sections"][:], [[12, 14, 32, 34], [14, 13, 12, 11], [5, 6, 7, 8],
                                                                [5, 6, 7, 8], [11, 21, 12, 22]])
            self.assertEqual(file["letters"][:].tobytes(), b"a cd")
        with harness.open_raw(self.directory / "far.nc") as file:
            self.assertEqual(list(file["v"][5_000_000_000 - 4:]), [-1, 7, -1, 8])

    def test_a_failure_without_stat_stops_the_program(self):
        result = self.launch("fortran_client", "stop", ranks=1)
        self.assertNotEqual(result.returncode, 0)
        self.assertRegex(result.stderr, "millrace_open: .*absent.nc")
        self.assertNotIn("went on", result.stdout)
