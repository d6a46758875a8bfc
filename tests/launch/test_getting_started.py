"""Runs the commands of docs/getting-started.md, after those that build."""
import os
import pathlib
import re
import subprocess
import tempfile
import unittest

import numpy as np
from harness import BINARY_DIR, open_raw

ROOT = pathlib.Path(__file__).resolve().parents[2]


class GettingStarted(unittest.TestCase):
    def test_the_commands_give_the_files_and_the_summary_that_the_page_describes(self):
        page = (ROOT / "docs/getting-started.md").read_text()
        top = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        (top / "build").symlink_to(BINARY_DIR.parent)
        (top / "clientlib").symlink_to(ROOT / "clientlib")
        commands = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[1:])
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MILLRACE_")}
        result = subprocess.run(["bash", "-euc", commands], cwd=top, env=environment, capture_output=True, text=True,
                                timeout=300, check=False, stdin=subprocess.DEVNULL)
        self.assertEqual(result.returncode, 0, result.stderr)
        for line in re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE):
            self.assertRegex(result.stderr, rf"(?m)^(millrace:| ) {line} ")
        place = top / "first-steps"
        with open_raw(place / "alone.nc") as alone, open_raw(place / "served.nc") as served:
            np.testing.assert_array_equal(served["temperature"][-1], alone["temperature"][-1])
        with open_raw(place / "pio.nc") as relinked, open_raw(place / "demo.h0.0001.nc") as means:
            self.assertEqual((relinked["T"][9, 399], means["T"][0, 0]), (287.5, 295))
