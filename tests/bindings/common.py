"""The C and Fortran clients write the same files, so one set of judgements serves both."""
import pathlib
import subprocess

import netCDF4
import numpy as np

from harness import BINARY_DIR, DATA_MODELS, PATIENCE, open_raw

ROOT = pathlib.Path(__file__).resolve().parents[2]
RANKS = 2
GRID = np.arange(4 * 6).reshape(4, 6)


class Binding:
    server_flags = ["--aggregators", "2"]
    language = example = None

    def launch(self, program, *arguments, ranks=RANKS):
        """Runs it against the standing server."""
        environment = dict(self.environment, OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
                           OMPI_MCA_rmaps_base_oversubscribe="1", OMPI_MCA_mpi_yield_when_idle="1",
                           PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe", OMPI_MCA_btl="self,vader",
                           OMPI_MCA_pml="ob1", OMPI_MCA_odls_base_sigkill_timeout="0")
        return subprocess.run(["mpirun", "-n", str(ranks), BINARY_DIR / program, *arguments], env=environment,
                              cwd=self.directory, capture_output=True, text=True, timeout=PATIENCE, check=False)

    def client(self, scenario, **options):
        result = self.launch(f"{self.language}_client", scenario, **options)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_the_example_writes_what_it_says(self):
        result = self.launch(f"minimal_{self.language}", ranks=3)
        self.assertEqual(result.returncode, 0, result.stderr)
        with open_raw(self.directory / "minimal.nc") as file:
            self.assertEqual((file["T"].dimensions, file["T"].units), (("time", "column"), "K"))
            np.testing.assert_array_equal(file["T"][:], 280 + np.arange(300) // 100 + 0.5 * np.arange(10)[:, None])

    def test_a_message_shows_no_control_character(self):
        contact = self.directory / "a\x1b[2J\nb"
        contact.mkdir()
        self.environment["MILLRACE_CONTACT"] = str(contact)
        self.assertIn(r"a\x1b[2J\x0ab", self.launch(f"{self.language}_client", "write", ranks=1).stderr)

    def test_the_manual_quotes_the_example(self):
        example = (ROOT / "clientlib/examples" / self.example).read_text()
        quoted = (ROOT / "docs" / f"{self.language}.md").read_text().split("```")[1].splitlines()[1:]
        self.assertEqual([line for line in quoted if line.rstrip(";") not in example], [])
        self.assertTrue(quoted)

    def test_writing(self):
        self.client("write")
        self.assertEqual(self.files(), ["abandoned.nc.partial", "classic.nc", "map.nc", "out.nc"])
        with self.output() as file:
            self.assertEqual(file.data_model, DATA_MODELS["netcdf4"])
            self.assertEqual(file.ncattrs(), ["title", "sources"])
            self.assertEqual((file.title, file.sources), ("a test", ["ship", "buoy 7"]))
            self.assertEqual(file["forecast"].member, 3)

            tiles = file["tiles"]
            self.assertEqual((tiles.dimensions, tiles.dtype), (("time", "y", "x"), "f4"))
            self.assertEqual(tiles.chunking(), [1, 2, 6])
            self.assertEqual([tiles.filters()[key] for key in ("zlib", "complevel", "shuffle")], [True, 4, False])
            np.testing.assert_array_equal(tiles.valid_range, [-1.5, 200])
            np.testing.assert_array_equal(tiles[:], [GRID, np.full((4, 6), -99), GRID + 100])

            dealt = file["forecast/dealt"]
            self.assertEqual(dealt.chunking(), [4, 3])
            self.assertEqual([dealt.filters()[key] for key in ("zlib", "complevel", "shuffle")], [True, 1, True])
            np.testing.assert_array_equal(dealt[:], np.where(GRID == 23, netCDF4.default_fillvals["f8"], GRID))
            self.assertEqual(list(file["rounded"][:]), [3, 3, 3, 3])

            expected = np.full((4, 6), -1)
            expected[1:3, 0:6:2] = [[1, 2, 3], [4, 5, 6]]
            expected[3, 4:] = [70, 71]
            np.testing.assert_array_equal(file["slab"][:], expected)
            self.assertEqual(list(file["names"][:]), ["Oslo", "", "São Paulo", "none"])
            self.assertEqual(file["rows"][:].tobytes(), b"ab\0\0\0\0cdefgh" + bytes(12))
            self.assertEqual(file["scalar"][...], 2**40 + 1)
        with open_raw(self.directory / "classic.nc") as file:
            self.assertEqual((file.data_model, file.appended), (DATA_MODELS["cdf2"], "yes"))
        self.assertLess((self.directory / "classic.nc").stat().st_size, 8192, "no header room was asked for")
        with open_raw(self.directory / "map.nc") as file:
            self.assertEqual(list(file["global_size"][:]), [4, 6])

    def test_reading(self):
        with netCDF4.Dataset(self.directory / "in.nc", "w") as file:
            file.title = "from netCDF-C"
            file.setncattr_string("sources", ["ship", "buoy 7"])
            for name, length in ("time", None), ("y", 4), ("x", 6):
                file.createDimension(name, length)
            tiles = file.createVariable("tiles", "i2", ("time", "y", "x"), fill_value=-99, zlib=True, complevel=5,
                                        shuffle=False, chunksizes=(1, 2, 3))
            tiles.setncattr("valid_range", [-1.5, 300])
            tiles[:] = [GRID, GRID + 200]
            file.createVariable("names", str, ("y",))[:] = np.array(["Oslo", "", "São Paulo", "Lima"], object)
            pair = file.createCompoundType(np.dtype([("a", "f4"), ("b", "i4")]), "pair")
            file.createVariable("pairs", pair, ("y",))
            file.createGroup("forecast").member = np.int32(3)
        self.client("read")

    def test_reading_ahead_and_prefetching(self):
        with netCDF4.Dataset(self.directory / "forcing.nc", "w") as file:
            for name, length in ("time", None), ("y", 4), ("x", 6):
                file.createDimension(name, length)
            for field, name in enumerate("uv"):
                records = [GRID + 1000 * field + 100 * record for record in range(3)]
                file.createVariable(name, "i4", ("time", "y", "x"))[:] = records
            file.createVariable("area", "i4", ("y", "x"))[:] = GRID + 2000
        self.client("ahead")

    def test_regions(self):
        for data_model in DATA_MODELS["cdf2"], DATA_MODELS["netcdf4"]:
            frames = np.arange(3 * 5 * 8).reshape(3, 5, 8)
            with self.subTest(data_model):
                with netCDF4.Dataset(self.directory / "regions.nc", "w", format=data_model) as file:
                    for name, length in ("time", None), ("level", 3), ("row", 5), ("column", 8), ("y", 4), ("x", 12):
                        file.createDimension(name, length)
                    file.createVariable("frames", "i4", ("level", "row", "column"))[:] = frames
                    file.createVariable("records", "f4", ("time", "level", "y", "x"), fill_value=-1)
                self.client("regions")
                records = np.full((2, 3, 4, 12), -1)
                records[0, 0, :, :6] = records[1, 2, :, ::2] = frames[1, :4, 1:7] = frames[2, 1:, 2:]
                with open_raw(self.directory / "regions.nc") as file:
                    np.testing.assert_array_equal(file["frames"][:], frames)
                    np.testing.assert_array_equal(file["records"][:], records)

    def test_mistakes_are_reported_and_lose_nothing(self):
        self.client("mistakes", ranks=1)
        self.assertEqual(self.files(), ["left.nc.partial", "out.nc"])
        with self.output() as file:
            self.assertEqual(list(file.variables), ["v"])
            np.testing.assert_array_equal(file["v"][:], [[1, 2, 3]])
