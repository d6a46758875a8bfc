"""Files of released versions are read and appended to.

Those in released/ are named by their format version. Two aggregators of that release wrote them, with a stripe size
of 512: T[record] = index + 1000 * record for two records, area = index + 0.5, and `unwritten`, whose fill value is -1.
"""
import pathlib
import shutil

import numpy as np
from numpy.testing import assert_array_equal

from harness import ServerTest

FILES = sorted((pathlib.Path(__file__).parent / "released").glob("*.nc"))
INDEX = np.arange(300).reshape(6, 50)


class Released(ServerTest):
    def read_and_append(self, io):
        mine = np.arange(io.rank, INDEX.size, io.size)
        cells = io.decomposition(INDEX.shape, mine)
        with io.open(self.path, read_ahead=True) as file:
            for record in range(2):
                assert_array_equal(file.variables["T"].read(cells, record=record), mine + 1000 * record)
            assert_array_equal(file.variables["area"].read(cells), mine + 0.5)
        with io.open(self.path, "a") as file:
            file.variables["T"].write(cells, mine + 2000.0, record=2)
            file.variables["unwritten"].write(cells, mine, record=1)

    def test_each_is_read_and_appended_to(self):
        self.assertEqual(len(FILES), 3)
        for released in FILES:
            with self.subTest(released.name):
                self.path = shutil.copy(released, self.directory)
                self.ranks(3, self.read_and_append)
                file = self.judge()
                self.assertEqual(file.title, "released")
                assert_array_equal(file["T"][:], [INDEX + 1000 * record for record in range(3)])
                assert_array_equal(file["area"][:], INDEX + 0.5)
                assert_array_equal(file["unwritten"][:], [np.full_like(INDEX, -1), INDEX, np.full_like(INDEX, -1)])
