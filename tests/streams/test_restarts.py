"""Checkpoints, repeated runs, and what is on storage when."""
import contextlib
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys

import millrace
import numpy as np
import seeded_model
from harness import PATIENCE, open_raw, until_ended, wait_for
from stream_harness import DIMENSIONS, HOUR, SHAPE, Rank, StreamTest, drive, samples

HERE = pathlib.Path(__file__).resolve().parent
SEEDS = int(os.environ.get("STREAM_SEEDS", 4))
MEANS = 'name = "means"\nfile = "{start:%Y}.nc"\nevery = "4 hours"\ntype = "double"\nfields = ["T"]'


class Restarts(StreamTest):
    def kill_during(self, *arguments):
        """Runs the seeded model on a server of its own, and kills both when the model says so."""
        contact = self.new_directory() / "contact"
        server = self.start("run", "--aggregators", 2, "--contact", contact, "--", "cat", stdin=subprocess.PIPE)
        wait_for(contact.exists, "the server")
        status = json.loads(self.millrace("status", "--json", "--contact", contact).stdout)
        command = [sys.executable, "-B", HERE / "seeded_model.py", contact, *map(str, arguments)]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, text=True) as model:
            self.addCleanup(model.kill)
            self.assertEqual(model.stdout.readline(), "now\n")
            aggregators = [each["pid"] for each in status["aggregators"]]
            with until_ended(aggregators):
                for pid in *aggregators, model.pid:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
        server.communicate(timeout=PATIENCE)
        server.stdin = None

    def test_a_run_that_is_stopped_killed_and_restarted_ends_with_the_bits_of_an_unbroken_one(self):
        for seed in range(SEEDS):
            random = np.random.default_rng(seed)
            stop = random.integers(1, seeded_model.STEPS - 10)
            kill = random.integers(stop + 5, seeded_model.STEPS + 1)
            ranks = random.permutation([1, 2, 3, 5])
            for path in self.directory.iterdir():
                path.unlink()
            unbroken = self.new_directory()
            for directory in unbroken, self.directory:
                (directory / "output.toml").write_text(seeded_model.STREAMS)
            with self.subTest(seed=seed, stop=stop, kill=kill), self.warnings() as warnings:
                with contextlib.chdir(unbroken):
                    self.run_model(seeded_model.model(seed, 0, seeded_model.STEPS), ranks[0])
                self.run_model(seeded_model.model(seed, 0, stop), ranks[1])
                self.kill_during(seed, ranks[2], stop, seeded_model.STEPS, kill)
                self.run_model(seeded_model.model(seed, stop, seeded_model.STEPS), ranks[3])
                names = sorted(path.name for path in unbroken.iterdir())
                self.assertEqual(sorted(names + [f"state{stop}.nc"]), self.files())
                for name in set(names) - {"output.toml"}:
                    self.assert_same_file(unbroken / name, name)
            self.assertEqual([each for each in warnings if "this run repeats times" not in each], [])

    def test_a_checkpoint_of_version_2_restarts(self):
        shutil.copytree(HERE / "version2", ".", dirs_exist_ok=True)
        self.run_model(drive(dict.fromkeys("TS", [np.full(SHAPE, float(n)) for n in range(7, 13)]), restart="state.nc"))
        # It was made after the values 1 to 6, in steps of an hour. S was added after the fifth.
        self.assertEqual([self.masked("out.nc", name)[:, 0, 0].tolist() for name in ("T", "Tvar", "S")],
                         [[2.5, 6.5, 10.5], [1.25] * 3, [None, None, 10.5]])
        with open_raw("out.nc", "a") as file:
            file["T"][0, 0, 0] = 0
        self.assert_refused(drive(dict.fromkeys("TS", samples(1)), restart="state.nc"), "other values of 'T'")

    def test_a_checkpoint_of_version_1_goes_on_in_an_edited_stream(self):
        shutil.copy(HERE / "version1/state.nc", "state.nc")
        self.write_streams('file = "new.nc"\nevery = "4 hours"\n'
                           'fields = ["S", { name = "low", from = "T", operation = "minimum" }, "T"]')
        with self.warnings():
            self.run_model(drive(dict.fromkeys("TS", [np.full(SHAPE, 10.0)]), 2 * HOUR, restart="state.nc"))
        self.assertEqual([self.masked("new.nc", name)[:, 0, 0].tolist() for name in ("T", "low", "S")],
                         [[6.625], [1], [None]])

    def test_a_checkpoint_of_version_1_restarts(self):
        shutil.copy(HERE / "version1/state.nc", "state.nc")
        shutil.copy(HERE / "version1/output.toml", "output.toml")
        self.run_model(drive({"T": [np.full(SHAPE, 10.0)]}, 2 * HOUR, restart="state.nc"))
        # It was made after the values 1 and 4, with steps of half an hour and an hour and a half.
        self.assertEqual([np.unique(self.stored("out.nc", name)).tolist() for name in ("T", "Tmin", "Tvar")],
                         [[6.625], [1], [12.234375]])
        self.assertEqual(self.stored("out.nc", "time_bnds").tolist(), [[0, 4 * HOUR]])

    def test_a_repeated_run_replaces_its_records(self):
        self.write_streams(MEANS)
        first, second = samples(20), samples(20, seed=1)
        self.assertEqual(self.run_model(drive({"T": first[:6]}, checkpoint="state.nc")), ["0001-01-01 06:00:00"] * 2)
        self.run_model(drive({"T": first[6:16]}, restart="state.nc"))
        self.run_model(drive({"T": second[6:]}, restart="state.nc", start="0001-01-01 06:00"), ranks=3)
        expected = np.concatenate([first[:6], second[6:]]).reshape(5, 4, *SHAPE).mean(1)
        self.assert_close(self.masked("0001.nc", "T"), expected)
        self.assertEqual(list(self.stored("0001.nc", "time") / HOUR), [2, 6, 10, 14, 18])

    def test_a_file_has_its_name_from_its_first_record_and_is_closed_after_its_last(self):
        self.write_streams('file = "{start:%Y%m%d%H}.nc"\nevery = "1 hour"\nsplit = "2 hours"\nformat = "cdf5"\n'
                           'fields = ["T"]')

        with millrace.connect(contact=self.contact) as io, io.streams("output.toml", start="2000-01-01") as out:
            rank = Rank(io)
            field = out.field("T", out.grid(rank.cells, DIMENSIONS))
            for step in range(3):
                out.advance(HOUR)
                if step == 1:
                    wait_for(pathlib.Path("2000010100.nc").exists, "the sync in the background")
                field.send(rank.part(np.full(SHAPE, step)))
            out.checkpoint("state.nc")
            self.assertEqual(self.files(),
                             ["2000010100.nc", "2000010102.nc", "2000010102.nc.journal", "output.toml", "state.nc"])
            np.testing.assert_array_equal(self.stored("2000010102.nc", "T"), np.full((1, *SHAPE), 2))

    def test_streams_and_fields_are_added_and_removed(self):
        self.write_streams(MEANS, 'file = "gone.nc"\nevery = "1 day"\nfields = ["T"]')
        values = samples(12)
        self.run_model(drive({"T": values[:6]}, checkpoint="state.nc"))
        self.write_streams(MEANS.replace('["T"]', '["T", "S"]'), 'file = "new.nc"\nevery = "12 hours"\nfields = ["T"]')
        with self.warnings() as warnings:
            self.run_model(drive({"T": values[6:], "S": values[6:]}, restart="state.nc"))
        self.assertRegex("\n".join(warnings), "line 1: stream 'means': .* no samples for 'S'.*\n"
                                              ".*line 7: stream 'new.nc': .* at the restart\n.*'gone.nc' .* dropped$")
        self.assertEqual((self.stored("0001.nc", "time_bnds") / HOUR).tolist(), [[0, 4], [4, 8], [8, 12]])
        means = np.ma.array(values.reshape(3, 4, *SHAPE).mean(1))
        self.assert_close(self.masked("0001.nc", "T"), means)
        means[:2] = np.ma.masked
        self.assert_close(self.masked("0001.nc", "S"), means)
        self.assertEqual((self.stored("new.nc", "time_bnds") / HOUR).tolist(), [[6, 12]])

    def test_comments_and_spelling_do_not_change_a_stream(self):
        self.write_streams(MEANS)
        values = samples(4)
        self.run_model(drive({"T": values[:1]}, checkpoint="state.nc"))
        self.write_streams("# a comment\n" + MEANS.replace("4 hours", "240 minutes") + '\noperation = "mean"')
        self.run_model(drive({"T": values[1:]}, restart="state.nc"))
        self.assert_close(self.masked("0001.nc", "T")[0], values.mean(0))

    def test_a_changed_stream_that_does_not_fit_its_earlier_file_is_refused(self):
        first = MEANS + "\nregion = { lev = [0, 1] }"
        self.write_streams(first)
        self.run_model(drive({"T": samples(6)}, checkpoint="state.nc"))
        before = pathlib.Path("0001.nc").read_bytes()
        for text, saying in [(first + '\noperation = "maximum"', "time: maximum"),
                             (first.replace("[0, 1]", "[2, 3]"), r"lev \[0, 1\).*lev \[2, 3\)"),
                             (first.replace("4 hours", "2 hours"), "millrace_windows"),
                             (first.replace('"T"', '{ name = "T", from = "S" }'), "original_name 'S'")]:
            self.write_streams(text)
            with self.subTest(saying), self.warnings():
                self.assert_refused(drive(dict.fromkeys("TS", samples(6)), restart="state.nc"),
                                    "line 3: .*other output.*" + saying)
        self.assertEqual(pathlib.Path("0001.nc").read_bytes(), before)

    def test_a_changed_stream_does_not_double_the_records_of_a_run_that_is_repeated(self):
        by_hour = MEANS.replace("%Y", "%H")
        self.write_streams(by_hour.replace('["T"]', '["T", "S"]'))
        first, second = samples(16), samples(16, seed=1)
        self.run_model(drive(dict.fromkeys("TS", first[:4]), checkpoint="state.nc"))
        self.run_model(drive(dict.fromkeys("TS", first[4:]), restart="state.nc"))
        self.write_streams(by_hour)
        with self.warnings() as warnings:
            self.run_model(drive({"T": second[4:12]}, restart="state.nc"))
        self.assertEqual(self.files(), ["00.nc", "00.nc.displaced1", "output.toml", "state.nc"])
        expected = np.concatenate([first[:4], second[4:12]]).reshape(3, 4, *SHAPE).mean(1)
        self.assert_close(self.masked("00.nc", "T"), expected)
        self.assertEqual(self.masked("00.nc", "S").count(axis=(1, 2)).tolist(), [60, 0, 0])
        self.assert_close(self.masked("00.nc.displaced1", "S"), first.reshape(4, 4, *SHAPE).mean(1))
        self.assertRegex("\n".join(warnings), "^this run repeats .* '00.nc.displaced1'")

    def test_a_changed_stream_begins_a_file_of_its_own_if_its_name_allows(self):
        by_hour = MEANS.replace("%Y", "%H")
        self.write_streams(by_hour)
        values = samples(8)
        self.run_model(drive({"T": values[:4]}, checkpoint="state.nc"))
        self.write_streams(by_hour + '\noperation = "maximum"')
        with self.warnings():
            self.run_model(drive({"T": values[4:]}, restart="state.nc"))
        self.assert_close(self.masked("00.nc", "T"), [values[:4].mean(0)])
        self.assert_close(self.masked("04.nc", "T"), [values[4:].max(0)])

    def test_a_short_first_file_takes_in_the_next_period_if_they_would_share_a_name(self):
        self.write_streams('file = "{start:%Y%m%d%H}.nc"\nevery = "10 minutes"\nsplit = "90 minutes"\nfields = ["T"]')
        values = samples(20)
        self.run_model(drive({"T": values[:5]}, 600, start="0001-01-01 01:10", checkpoint="state.nc"))
        self.run_model(drive({"T": values[5:]}, 600, restart="state.nc"))
        self.assertEqual(self.files(), ["0001010101.nc", "0001010103.nc", "output.toml", "state.nc"])
        np.testing.assert_array_equal(self.stored("0001010101.nc", "T"), values[:11].astype("f4"))
        np.testing.assert_array_equal(self.stored("0001010103.nc", "T"), values[11:].astype("f4"))

    def test_a_file_that_was_archived_is_not_made_again(self):
        self.write_streams(MEANS.replace("%Y", "%H"))
        values = samples(8)
        self.run_model(drive({"T": values[:6]}, checkpoint="state.nc"))
        os.rename("00.nc", "archived")
        with self.warnings() as warnings:
            self.run_model(drive({"T": values[6:]}, restart="state.nc"))
        self.assertRegex(warnings[0], "'00.nc' has 0 records .* counts 1")
        self.assertEqual(self.files(), ["04.nc", "archived", "output.toml", "state.nc"])
        self.assert_close(self.masked("04.nc", "T")[0], values[4:].mean(0))

    def test_the_files_of_other_fields_go_on_when_one_was_archived(self):
        self.write_streams(MEANS.replace("{start:%Y}", "{field}").replace('["T"]', '["T", "S"]'))
        values = samples(8)
        self.run_model(drive(dict.fromkeys("TS", values[:5]), checkpoint="state.nc"))
        os.remove("T.nc")
        with self.warnings():
            self.run_model(drive(dict.fromkeys("TS", values[5:6]), restart="state.nc", checkpoint="state.nc"))
            self.run_model(drive(dict.fromkeys("TS", values[6:]), restart="state.nc"))
        self.assert_close(self.masked("S.nc", "S"), values.reshape(2, 4, *SHAPE).mean(1))
        self.assert_close(self.masked("T.nc", "T"), [values[4:].mean(0)])

    def test_a_wrong_checkpoint_is_refused_and_no_file_is_harmed(self):
        self.write_streams(MEANS)
        self.run_model(drive({"T": samples(6)}, checkpoint="state.nc"))
        shutil.copy("state.nc", "newer.nc")
        with open_raw("newer.nc", "a") as file:
            file.millrace_checkpoint_version = 3
        before = {name: pathlib.Path(name).read_bytes() for name in self.files()}
        cases = [({"shape": (20, 3)}, r"output.toml, line 6: .*state.nc.*\(lev=3, ncol=20\).*\(lev=20, ncol=3\)"),
                 ({"start": "0001-01-02"}, "it is of 0001-01-01 06:00:00, but the run starts at 0001-01-02"),
                 ({"calendar": "julian"}, "calendar noleap, but the model has julian"),
                 ({"restart": "0001.nc"}, "'0001.nc': it is not a checkpoint"),
                 ({"restart": "newer.nc"}, "it has version 3"),
                 ({"restart": "absent.nc"}, "absent.nc.*No such file")]
        for options, saying in cases:
            with self.subTest(saying):
                self.assert_refused(drive({"T": samples(6)}, **{"restart": "state.nc", **options}), saying)
        self.assertEqual({name: pathlib.Path(name).read_bytes() for name in self.files()}, before)
