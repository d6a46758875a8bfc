"""Decomposition files in their three forms."""
from harness import CommandTest, open_raw, text_map

RANKS = [[5, -1, 0], [], [1, 2]]


class Forms(CommandTest):
    server_flags = []

    def assert_reads_as(self, source, shape, ranks):
        self.millrace("decomp", source, "read.dat")
        self.assertEqual((self.directory / "read.dat").read_text().split(), text_map(shape, ranks).split())

    def make_parallelio(self, lengths=(3, 0, 2), size=(2, 3), order="C", **options):
        with open_raw(self.directory / "pio.nc", "w", **options) as file:
            file.setncatts({"max_maplen": 3, "array_order": order})
            for name, length in [("dims", 2), ("task", 3), ("map_element", 3)]:
                file.createDimension(name, length)
            file.createVariable("global_size", "i4", ("dims",))[:] = size
            file.createVariable("maplen", "i4", ("task",))[:] = lengths
            table = file.createVariable("map", "i4", ("task", "map_element"))
            table[0, :], table[2, :2] = RANKS[0], RANKS[2]

    def make_e3sm(self, lengths=(3, 0, 2)):
        with open_raw(self.directory / "e3sm.nc", "w", format="NETCDF3_64BIT_DATA") as file:
            file.createDimension("decomp_nprocs", 3)
            for label, shape, counts, offsets in [("D1", [3], [1, 1, 1], [3, 1, 2]),
                                                  ("D2", [2, 3], lengths, [6, 0, 1, 2, 3])]:
                file.setncattr(f"{label}.dims", shape)
                total = file.createDimension(f"{label}.total_raw_nreqs", len(offsets))
                file.createVariable(f"{label}.raw_nreqs", "i4", ("decomp_nprocs",))[:] = counts
                file.createVariable(f"{label}.raw_offsets", "i4", (total,))[:] = offsets

    def test_parallelios_netcdf_form_is_read(self):
        self.make_parallelio(format="NETCDF3_CLASSIC")
        self.assert_reads_as("pio.nc", (2, 3), RANKS)
        self.make_parallelio(size=(3, 2), order="Fortran", format="NETCDF4")
        self.assert_reads_as("pio.nc", (2, 3), RANKS)

    def test_parallelios_netcdf_form_is_written(self):
        (self.directory / "map.dat").write_text(text_map((2, 3), RANKS))
        summary = self.millrace("decomp", "map.dat", "out.nc").stdout
        self.assertRegex(summary, r"shape +2x3\n.*\n +skipped +1 of 5 slots\n +holes +2 of 6 cells")
        with self.output() as file:
            pad = -2147483647
            self.assertEqual((file.max_maplen, file.array_order), (3, "C"))
            self.assertEqual({name: variable[:].tolist() for name, variable in file.variables.items()},
                             {"global_size": [2, 3], "maplen": [3, 0, 2], "map": [RANKS[0], [pad] * 3, [1, 2, pad]]})

    def test_e3sms_form_is_read(self):
        self.make_e3sm()
        self.assert_reads_as("e3sm.nc:D1", (3,), [[2], [0], [1]])
        self.assert_reads_as("e3sm.nc:D2", (2, 3), RANKS)
        self.refused("decomp", "e3sm.nc:D3", saying="e3sm.nc.*no map D3; the last one is D2")
        self.refused("bench", "--decomp", "e3sm.nc", saying="choose one, as in --decomp e3sm.nc:D2")

    def test_what_a_model_saves_can_be_used_again(self):
        (self.directory / "saved").mkdir()
        self.bench("--decomp", "roundrobin", "--shape", "2x3", "--clients", 2, "--save-decompositions", "saved")
        (saved,) = (self.directory / "saved").iterdir()
        self.assert_reads_as(saved, (2, 3), [[0, 2, 4], [1, 3, 5]])

    def test_damage_is_named(self):
        for damage, words in [({"lengths": (4, 0, 2)}, "'map' does not have the 3 rows of 4"),
                              ({"lengths": (3, -1, 2)}, "gives rank 1 -1 entries"),
                              ({"size": (1, 3)}, "rank 0 has the index 5"),
                              ({"size": (0, 3)}, "cannot have the length 0")]:
            self.make_parallelio(**damage)
            self.refused("decomp", "pio.nc", saying=f"pio.nc.*{words}")
        self.make_e3sm(lengths=(3, 1, 2))
        self.refused("decomp", "e3sm.nc:D2", saying="e3sm.nc.*does not have the 6 entries")
        open_raw(self.directory / "other.nc", "w").close()
        self.refused("decomp", "other.nc", saying="other.nc.*neither ParallelIO's")
        (self.directory / "cut.dat").write_text(text_map((2, 3), RANKS)[:-3])
        self.refused("decomp", "cut.dat", saying="'cut.dat': line 8: expected entry 2")
        self.refused("decomp", "gone.dat", saying="'gone.dat': No such file")
