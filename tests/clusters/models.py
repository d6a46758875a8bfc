"""Running a few lines of a model under `millrace run`."""
import os
import sys
import textwrap

import numpy as np

from harness import CommandTest, open_raw

CELLS = 400_000

PRELUDE = f"""
import os, sys
import millrace
import numpy as np
CELLS = {CELLS}

def create(io, path="out.nc", format="cdf5", **options):
    file = io.create(path, format, **options)
    file.add_dimension("cell", CELLS)
    return file, file.add_variable("v", "f8", ["cell"]), io.decomposition([CELLS], np.arange(CELLS))
"""

READER_BESIDE_WRITER = """
with millrace.connect() as io:
    cells = io.decomposition([CELLS], np.arange(CELLS))
    for name, options in [("cdf5", {}), ("netcdf4", {"compression": "deflate:1"})]:
        reader = io.open(name + ".nc") if os.path.exists(name + ".nc") else None
        if reader is None:
            file = io.create(name + ".nc", name)
            file.add_dimension("cell", CELLS)
            file.add_variable("v", "f8", ["cell"], **options).write(cells, np.zeros(CELLS))
            file.close()
            reader = io.open(name + ".nc")
        reader.variables["v"].read(cells)
        writer = io.open(name + ".nc", "a")
        for seed in range(3):
            values = np.random.default_rng(seed).integers(0, 10 ** (seed + 1), CELLS).astype("f8")
            writer.variables["v"].write(cells, values)
            writer.sync()
            assert (reader.variables["v"].read(cells) == values).all()
"""


class ModelTest(CommandTest):
    def model(self, text):
        """The command of a model that has `create`, which makes a file with one variable and its decomposition."""
        return [sys.executable, "-c", PRELUDE + textwrap.dedent(text)]

    def run_model(self, text, *flags, status=0):
        return self.millrace("run", "--summary=false", *flags, "--", *self.model(text), status=status)

    def play_site(self, *words):
        self.environment |= {"LD_PRELOAD": os.environ["SITE_SHIM"], "MILLRACE_TEST_SITE": " ".join(words)}

    def assert_values(self, expected, name="out.nc", variable="v"):
        with open_raw(self.directory / name) as file:
            np.testing.assert_array_equal(file[variable][...], expected)
