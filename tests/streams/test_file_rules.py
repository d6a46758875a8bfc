"""The server's [[file]] rules."""
import os
import pathlib
import sys
import textwrap

import numpy as np
from harness import open_raw
from pio_harness import BOX, PNETCDF, WRITE, ScriptTest, written

HERE = pathlib.Path(__file__).resolve().parent


class FileRules(ScriptTest):
    def write_rules(self, text):
        (self.directory / "site.toml").write_text(textwrap.dedent(text))

    def run_python(self, script, status=0):
        self.environment["PYTHONPATH"] = f"{HERE}:{os.environ['PYTHONPATH']}"
        script = "import millrace, numpy as np\nwith millrace.connect() as io:" + script
        return self.millrace("run", "--aggregators", 2, "--config", "site.toml", "--", sys.executable, "-B", "-c",
                             script, status=status)

    def test_a_parallelio_program_that_asks_for_cdf5_leaves_compressed_netcdf4_and_reads_it_back(self):
        self.write_rules("""
            [[file]]
            match = "*.r.nc"
            [[file]]
            match = "case*.nc"
            compression = "deflate:1"
            stripe-size = "64KiB"
            """)
        maps = [np.arange(rank, 60000, 4) for rank in range(4)]
        lines = ["init 0", f"map {self.map_file(maps)} {BOX} 200 300"]
        for name in "case.r.nc", "other.nc", "case.h0.nc":
            lines += [f"create {name} {PNETCDF} 32", "dim time 0", "dim y 200", "dim x 300", "var T 0 1 2", "write 0 0",
                      "close", f"open {name} {PNETCDF} {WRITE}", "write 0 1", "close"]
        self.run_script(*lines, f"open case.h0.nc {PNETCDF} 0", "read 0 1", "close", flags=["--config", "site.toml"])
        expected = [written(maps, 60000, frame).reshape(200, 300) for frame in (0, 1)]
        for name in "case.r.nc", "other.nc", "case.h0.nc":
            with open_raw(self.directory / name) as file:
                self.assertEqual(file.data_model, "NETCDF4" if "h0" in name else "NETCDF3_64BIT_DATA")
                np.testing.assert_array_equal(file["T"][:], expected)
        with open_raw(self.directory / "case.h0.nc") as file:
            self.assertTrue(file["T"].filters()["zlib"])
        self.assertLess(2 * os.path.getsize(self.directory / "case.h0.nc"),
                        os.path.getsize(self.directory / "other.nc"))
        np.testing.assert_array_equal(np.fromfile(self.directory / "read-3"), expected[1].ravel()[maps[3]])

    def test_rounding_spares_coordinates_bounds_integers_and_exceptions_and_is_reported(self):
        self.write_rules("""
            [[file]]
            match = "*.nc"
            keep-bits = 4
            except = ["P*", "it's \\"quoted\\""]
            """)
        (self.directory / "output.toml").write_text(
            '[[stream]]\nfile = "s"\nevery = "1 day"\nfields = ["T"]\n'
            '[[stream]]\nfile = "s.nc"\nevery = "1 step"\nfields = ["T"]\nkeep-bits = 9')
        result = self.run_python("""
            values = np.arange(1001.0, 1007).reshape(2, 3)
            cells = io.decomposition((2, 3), np.arange(6))
            with io.create("out.nc", "cdf2") as file:
                file.add_dimension("y", 2)
                file.add_dimension("x", 3)
                for name in "centres", "corners", "TLON", "T", "PS", "it's \\"quoted\\"":
                    file.add_variable(name, "f8", ["y", "x"])
                file.add_variable("count", "i4", ["y", "x"])
                file.variables["TLON"].attrs["units"] = "degrees_east"
                file.variables["T"].attrs["coordinates"] = "centres"
                file.variables["centres"].attrs["bounds"] = "corners"
                for variable in file.variables.values():
                    variable.write(cells, values)
                file.add_variable("x", "f8", ["x"])[:] = values[0]
                file.add_variable("late", "f4", ["y", "x"])[:] = values
                assert (file.format, file.variables["T"].keep_bits) == ("cdf2", None)
                try:
                    file.add_variable("wide", "i8", ["x"])
                    raise SystemExit("cdf2 took an int64")
                except millrace.Error:
                    pass
            with io.create("integers.nc") as file:
                file.add_variable("n", "i4")
            with io.streams("output.toml", start="2000-01-01") as out:
                field = out.field("T", out.grid(cells, ["y", "x"]))
                out.advance(60)
                field.send(values)
                out.checkpoint("state.nc")""")
        with open_raw(self.directory / "out.nc") as file:
            first = {name: variable[...].flat[0] for name, variable in file.variables.items()}
        self.assertEqual(first, dict.fromkeys(first, 1001) | {"T": 992, "late": 992})
        self.assertEqual(self.values("state.nc", "stream0_field0_values")[0], [1001, 1002, 1003])
        with open_raw(self.directory / "s.nc") as file:
            self.assertEqual((file["T"][0, 0, 0], file["T"].quantization_nsb), (992, 4))
        said = result.stdout + result.stderr
        self.assertRegex(said, r"out.nc' is rounded.* rule for '\*.nc'")
        self.assertRegex(said, r"\n *rounded +\S+/out.nc\n")
        self.assertEqual(said.count("is rounded"), 2)

    def test_a_rule_overrides_the_model_but_not_for_existing_files(self):
        with open_raw(self.directory / "old.nc", "w") as file:
            file.createDimension("x", 3)
        self.write_rules('[[file]]\nmatch = "*"\nformat = "cdf5"')
        script = """
            for file in io.open("old.nc", "a"), io.create("new.nc", "netcdf4"):
                file.add_dimension("y", 3)
                file.add_variable("v", "f4", ["y"], compression="deflate")[:] = [1, 2, 3]"""
        self.run_python(script)
        for name, model in ("old.nc", "NETCDF4"), ("new.nc", "NETCDF3_64BIT_DATA"):
            with open_raw(self.directory / name) as file:
                self.assertEqual((file.data_model, list(file["v"][:])), (model, [1, 2, 3]))
        result = self.run_python('\n    io.create("groups.nc", "netcdf4").add_group("g")', status=1)
        self.assertRegex(result.stderr, r"\[\[file\]\] rule for '\*': .*group 'g' needs netcdf4")

    def test_models_rules_and_streams_ask_for_the_classic_model_of_netcdf4(self):
        self.write_rules("""
            [[file]]
            match = "by_rule.nc"
            format = "netcdf4-classic"
            compression = "deflate"
            [[file]]
            match = "*"
            compression = "deflate"
            """)
        (self.directory / "output.toml").write_text(
            '[[stream]]\nfile = "by_stream.nc"\nevery = "1 step"\nfields = ["T"]\nformat = "netcdf4-classic"')
        self.run_python("""
            for name, form in ("by_rule.nc", "cdf5"), ("by_model.nc", "netcdf4-classic"):
                with io.create(name, form) as file:
                    file.add_dimension("x", 1)
                    file.add_variable("T", "f4", ["x"])[:] = [7]
                with io.open(name) as file:
                    assert file.format == "netcdf4-classic"
            with io.streams("output.toml", start="2000-01-01") as out:
                field = out.field("T", out.grid(io.decomposition([1], [0]), ["x"]))
                out.advance(60)
                field.send([7.0])""")
        for name in "by_rule.nc", "by_model.nc", "by_stream.nc":
            with open_raw(self.directory / name) as file:
                self.assertEqual((file.data_model, file["T"].filters()["zlib"], file["T"][:].ravel().tolist()),
                                 ("NETCDF4_CLASSIC", True, [7]))

    def test_a_classic_rule_spares_checkpoints_and_claims_no_rounding(self):
        self.write_rules('[[file]]\nmatch = "history/*"\nformat = "cdf1"')
        (self.directory / "history").mkdir()
        (self.directory / "output.toml").write_text(
            '[[stream]]\nfile = "history/s.nc"\nevery = "1 step"\nfields = ["T"]\nkeep-bits = 2')
        self.run_python("""
            with io.streams("output.toml", start="2000-01-01") as out:
                field = out.field("T", out.grid(io.decomposition([1], [0]), ["x"]))
                out.advance(60)
                field.send([1001.0])
                out.checkpoint("history/state.nc")""")
        with open_raw(self.directory / "history/s.nc") as file:
            self.assertEqual((file.data_model, file["T"][0, 0]), ("NETCDF3_CLASSIC", 1001))
            self.assertNotIn("quantization_nsb", file["T"].ncattrs())
        with open_raw(self.directory / "history/state.nc") as file:
            self.assertEqual(file.data_model, "NETCDF3_64BIT_DATA")

    def test_mistakes_name_the_line(self):
        for text, saying in [('[[file]]\nformat = "cdf5"', "needs the key match"),
                             ('[[file]]\nmatch = "*"\nkeepbits = 3', "nearest name is 'keep-bits'"),
                             ('[[file]]\nmatch = "*"\nmemory = "1GiB"', "belongs above"),
                             ('[[file]]\nmatch = "*"\nkeep-bits = 99', "keep-bits: '99'"),
                             ('[[file]]\nmatch = "*"\ncompression = "deflate:12"', "from 1 to 9"),
                             ('[[file]]\nmatch = "*"\nformat = "cdf5"\nkeep-bits = 3', "need netcdf4, not cdf5"),
                             ('[file]\nmatch = "*"', "double brackets")]:
            with self.subTest(text):
                self.write_rules("# a site\n" + text)
                self.refused("run", "--config", "site.toml", "--", "true", status=2,
                             saying="site.toml, line 2: .*" + saying)
