"""Bad stream files and bad calls: every rank gets an error with the line and the cause, and no file is harmed."""
import os
import pathlib
import tempfile

import millrace
import numpy as np
from harness import open_raw
from stream_harness import DIMENSIONS, HOUR, SHAPE, Rank, StreamTest, drive, samples

GOOD = {"file": '"out.nc"', "every": '"2 hours"', "fields": '["T"]'}


def stream(**changes):
    """`file` is on line 2, `every` on 3, `fields` on 4, and further keys follow."""
    keys = GOOD | {name.replace("_", "-"): value for name, value in changes.items()}
    return "\n".join(f"{name} = {value}" for name, value in keys.items() if value is not None)


class Mistakes(StreamTest):
    root = tempfile.TemporaryDirectory()
    server_flags = ["--aggregators", "2", "--root", root.name]

    def new_directory(self):
        return pathlib.Path(self.enterContext(tempfile.TemporaryDirectory(dir=self.root.name)))

    def assert_harmless(self, saying, fields=None, **options):
        pathlib.Path("out.nc").write_text("earlier output")
        self.assert_refused(drive(fields or {"T": samples(4), "salt": samples(4)}, **options), saying)
        self.assertEqual((self.files(), pathlib.Path("out.nc").read_text()),
                         (["out.nc", "output.toml"], "earlier output"))

    def test_mistakes_in_a_stream(self):
        cases = [
            (stream(fields='["T",\n"Salts"]'), "line 5: .*no field 'Salts'; the nearest name is 'salt'"),
            (stream(fields='[{ name = "T", weight = "slat" }]'), "line 4: .*'slat'; the nearest name is 'salt'"),
            (stream(fields='[{ name = "T", form = "T" }]'), "line 4: 'form' .* nearest name is 'from'"),
            (stream(fields='["T", "T"]'), "line 4: the stream has 'T' twice"),
            (stream(fields='[{ name = "time", from = "T" }]'), "line 4: .*already a variable 'time'"),
            (stream(fields='[{ name = "lev", from = "T" }]'), "line 4: .*'lev' is the name of a dimension"),
            (stream(file='"."'), "line 2: .*it is a directory"),
            (stream(fields='[{ name = "a/b", from = "T" }]'), "line 4: name: .*'/'"),
            (stream(fields='[{ name = "T", weight = "salt", operation = "sum" }]'), "line 4: .*only mean and variance"),
            (stream(fields="[]"), "line 4: a stream needs a list of fields"),
            (stream(fields="[3]"), "line 4: fields: the value must be text"),
            (stream(keep_bit=3), "line 5: 'keep-bit' .* nearest name is 'keep-bits'"),
            (stream(keep_bits=30), "line 4: .*from 1 to 23"),
            (stream(every=None), "line 1: the key 'every' is missing"),
            (stream(every=3), "line 3: every: the value must be text"),
            (stream(every='"monthly"'), "line 3: every: 'monthly' is not a period"),
            (stream(every='"2 fortnights"'), "line 3: .*choose from steps"),
            (stream(every='"0 days"'), "line 3: .*not above 0"),
            (stream(every='"1.5 months"'), "line 3: .*not a whole number of months"),
            (stream(every='"99999999999999999999 years"'), "line 3: .*at most 10000 years"),
            (stream(every='"90 minutes"'), 'line 3: .*step of 3600 s cannot meet every = "90 minutes"'),
            (stream(every='"once"', operation='"mean"'), "line 4: .*needs the operation instant"),
            (stream(initial="true"), "line 4: .*needs the operation instant"),
            (stream(operation='"average"'), "line 5: operation: .*choose from instant, mean"),
            (stream(type='"string"'), "line 5: type: .*choose from float"),
            (stream(format='"cdf5"', compression='"zstd"'), "line 6: compression: .*need netcdf4"),
            (stream(min_valid=2), "line 5: min-valid: .*from 0 to 1"),
            (stream(split='"1 day"'), "line 2: .*two files would get one name; put {start:%Y-%m-%d}"),
            (stream(file='"{csae}.nc"'), "line 2: .*no key 'csae'; the nearest name is 'case'"),
            (stream(file='"{start:%q}.nc"'), "line 2: .*%q"),
            (stream(file='"{end}.nc"', every='"once"'), "line 2: .*{end} does not go with"),
            (stream(file='"{end:%Y}.nc"', split='"1 day"'), "line 2: .*two files would get one name"),
            (stream(file='"{case.nc"'), "line 2: .*brace"),
            (stream(file='"absent/out.nc"'), "line 2: .*absent/out.nc.*No such file"),
            (stream(file='"./output.toml"'), "line 2: .*already the stream file"),
            (stream(region="{ levs = [0, 1] }"), "line 5: .*'levs'.*nearest name is 'lev'"),
            (stream(region="{ lev = [1, 4] }"), "line 5: .*end of dimension 'lev', which has length 3"),
            (stream(region="{ lev = [1, 1] }"), "line 5: .*is empty"),
            (stream(regrid='"absent.nc"'), "line 5: .*absent.nc.*No such file"),
            (stream(file="out.nc"), "line 2: this is not TOML"),
        ]
        for text, saying in cases:
            with self.subTest(text):
                self.write_streams(text)
                self.assert_harmless("output.toml, " + saying, keys={"case": "a"})

    def test_mistakes_in_the_file_as_a_whole(self):
        one = f"[[stream]]\n{stream()}\n"
        many = "".join(one.replace("out", f"out{number}") for number in range(257))
        cases = [
            (one + one, "line 6: .*the stream at line 1 has the same file"),
            (one + one.replace("out.nc", "./{case}.nc"), "line 6: .*already a file of stream 'out.nc', at line 1"),
            (one.replace("[[stream]]", "[stream]"), "line 1: .*double brackets"),
            (one.replace("stream", "streams"), "line 1: 'streams' .* nearest name is 'stream'"),
            ("version = 2\n" + one, "line 1: this release reads version 1"),
            (many, "line 1025: .*limits of 256 streams"),
            (one.replace('["T"]', str([f"v{number}" for number in range(20001)])), "20000 fields"),
            (one + "#" * 2**20, "larger than 1 MiB"),
            ("a." * 400000 + "a = 1", "limit of 10000 dots"),
            ("a." * 9999 + "a = 1", "'a' is not a key"),
        ]
        for text, saying in cases:
            with self.subTest(saying):
                pathlib.Path("output.toml").write_text(text)
                self.assert_harmless(saying, keys={"case": "out"})

    def test_a_missing_file_a_directory_and_a_pipe(self):
        self.assert_refused(drive({"T": samples(1)}), "stream file .*output.toml.*No such file")
        os.mkfifo("output.toml")
        self.assert_refused(drive({"T": samples(1)}), "output.toml")
        os.remove("output.toml")
        os.mkdir("output.toml")
        self.assert_refused(drive({"T": samples(1)}), "output.toml.*directory")

    def test_a_file_as_editors_save_it(self):
        text = f"\ufeff# caf\u00e9\n[[stream]]\n\t{stream(every=repr(' 2  Hours '), keep_bits='23.0')}  # note"
        pathlib.Path("output.toml").write_bytes(text.replace("\n", "\r\n").encode())
        self.run_model(drive({"T": samples(2)}))
        np.testing.assert_array_equal(self.stored("out.nc", "T")[0], samples(2).mean(0).astype("f4"))

    def test_a_field_or_a_weight_that_is_never_sent(self):
        unsent = {"T": samples(4), "salt": [None] * 4}
        self.write_streams(stream(fields='[{ name = "T", weight = "salt" }]'))
        self.assert_harmless("line 4: .*but not its weight 'salt'", unsent)
        for keys, saying, expected in [({}, "up to 0001-01-01 04:00", samples(4).reshape(2, 2, *SHAPE).mean(1)),
                                       ({"operation": '"instant"'}, "at the end of any window", samples(4)[1::2]),
                                       ({"every": '"once"'}, "up to", samples(4)[0])]:
            with self.subTest(keys), self.warnings():
                self.write_streams(stream(fields='["T", "salt"]', **keys))
                self.assert_refused(drive(unsent), "line 4: .*not sent field 'salt' " + saying)
                np.testing.assert_array_equal(self.stored("out.nc", "T"), expected.astype("f4"))
                self.assertEqual(self.masked("out.nc", "salt").count(), 0)

    def test_paths_stay_under_the_root(self):
        outside = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        for file, case in [("{case}/x.nc", outside), ("{case}/{field}/x.nc", os.path.relpath(outside)),
                           ("{field}/../{case}/x.nc", os.path.relpath(outside))]:
            with self.subTest(file):
                self.write_streams(stream(file=f'"{file}"'))
                self.assert_harmless("line .*outside .* confined", keys={"case": case})
        (outside / "output.toml").write_text("")
        self.assert_refused(lambda io: io.streams(outside / "output.toml", start="2000-01-01"), "confined")
        self.assertEqual(os.listdir(outside), ["output.toml"])

    def test_a_file_that_would_come_round_again_is_refused(self):
        self.write_streams(stream(file='"{start:%Y}.nc"', split='"2 steps"'))
        self.assert_refused(drive({"T": samples(4)}), "line 2: .*'0001.nc' is already a file")
        np.testing.assert_array_equal(self.stored("0001.nc", "T"), [samples(2).mean(0).astype("f4")])

    def test_bad_dates(self):
        self.write_streams(stream())
        for options, saying in [({"start": "1 Jan 2000"}, "not a date such as"), ({"start": None}, "need a start"),
                                ({"start": "0001-02-29"}, "noleap has no date"), ({"start": "1-1-1 24:00"}, "not a"),
                                ({"calendar": "standard"}, "before 1582"), ({"start": "200001-01-01"}, "limit"),
                                ({"calendar": "lunar"}, "choose from"), ({"steps": 0}, "a step of 0 s"),
                                ({"steps": np.nan}, "a step of nan s")]:
            with self.subTest(saying):
                self.assert_harmless(saying, **options)

    def test_a_bad_call_counts_as_not_made(self):
        self.write_streams(stream())

        def model(io):
            def refused(saying, call, *arguments):
                with self.assertRaisesRegex(millrace.Error, saying):
                    call(*arguments)

            rank = Rank(io)
            values = rank.part(np.ones(SHAPE))
            with io.streams("output.toml", start="2000-01-01") as out:
                refused("needs 2 names", out.grid, rank.cells, ["lev"])
                grid = out.grid(rank.cells, DIMENSIONS)
                refused("'lev' has length 2 here, but had 3", out.coordinate, "lev", [1, 2])
                field = out.field("T", grid)
                refused("already a field", out.field, "T", grid)
                out.advance(HOUR)
                refused("before the first advance", out.field, "late", grid)
                refused("has 3 elements", field.send, [1, 2, 3])
                field.send(values)
                refused("a second time", field.send, 100 * values[1] + 0 * values)
                refused("already a file of stream", out.checkpoint, "out.nc")
                refused("after the checkpoint", field.send, values)
                out.advance(HOUR)
                field.send(rank.part(np.full(SHAPE, 3.0)))
            refused("closed", out.advance, HOUR)

        self.run_model(model)
        np.testing.assert_array_equal(self.stored("out.nc", "T"), np.full((1, *SHAPE), 2))

    def test_ranks_that_send_differently_are_told(self):
        self.write_streams(stream())
        models = [drive({"T": samples(2)}), drive({"T": [None, samples(1)[0]]})]
        self.assert_refused(lambda io: models[io.rank](io), "rank 1 disagrees .* advance and send")
        self.assertEqual(self.files(), ["output.toml"])

    def test_a_rank_that_alone_never_sends_a_field_tells_the_others(self):
        self.write_streams(stream())
        models = [drive({"T": samples(2)}), drive({"T": [None, None]})]
        self.assert_refused(lambda io: models[io.rank](io), "rank 1 disagrees .* advance and send")
        self.assertEqual(self.files(), ["output.toml"])

    def test_missing_value_marks_missing_cells_and_must_be_the_fill_value(self):
        self.write_streams(stream())

        def model(io):
            rank = Rank(io)
            with io.streams("output.toml", start="2000-01-01") as out:
                grid = out.grid(rank.cells, DIMENSIONS)
                with self.assertRaisesRegex(millrace.Error, "missing_value of 'S' is -999, but 1e.20 already marks"):
                    out.field("S", grid, attrs={"missing_value": -999.0}, fill_value=1e20)
                out.field("U", grid, attrs={"missing_value": np.float32(1e20)}, fill_value=1e20)
                field = out.field("T", grid, attrs={"missing_value": -999.0})
                for value in -999.0, 5.0, -999.0, -999.0:
                    out.advance(HOUR)
                    field.send(rank.part(np.full(SHAPE, value)))

        self.run_model(model)
        with open_raw("out.nc") as file:
            self.assertEqual(file["T"][:, 0, 0].tolist(), [5, -999])
            self.assertEqual((file["T"]._FillValue, file["T"].missing_value.dtype), (-999, np.float32))

    def test_a_result_that_its_type_cannot_hold_is_reported(self):
        self.write_streams(stream(type='"byte"'))
        self.assert_refused(drive({"T": samples(2)}), "line 1: .*'T' did not fit the type byte")
