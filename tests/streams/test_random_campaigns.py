"""Campaigns of random jobs. STREAM_SEEDS sets how many.

Each job sends values of its own, so a record shows which jobs it comes from. A kill is an image of the directory,
taken before a random one of the server's writes, flushes, renames and removals.
"""
import collections
import dataclasses
import os
import pathlib
import shutil
import tempfile

import millrace
import netCDF4
import numpy as np
from stream_harness import DIMENSIONS, HOUR, SHAPE, Rank, StreamTest, run_ranks

SEEDS = int(os.environ.get("STREAM_SEEDS", 2))
JOBS, STEPS = 10, 30
FIELDS = {"T": '"T"', "S": '"S"', "Tmax": '{ name = "Tmax", from = "T", operation = "maximum" }',
          "Tlev": '{ name = "Tlev", from = "T", operation = "maximum", scalars = { height = 2 }, '
                  'levels = { along = "lev", by = "P", name = "plev", values = [2] } }',
          "Tsd": '{ name = "Tsd", from = "T", operation = "standard-deviation", attrs = { comment = "spread" } }'}
PLACES = {"e": 'box = { lon = [-20, 20] }\nstatic = []',
          "f": 'points = [{ name = "x", lat = 0, lon = 40 }, { name = "y", lat = 0, lon = 35 }]\nattrs = { run = 1 }'}
COLUMNS = {"e": [0, 1, 19], "f": [2, 2]}  # that those places keep, of longitudes that are 18 degrees apart
HOURS = {"a": 2, "b": 5, "d": 4, "e": 6, "f": 4, "T": 3, "S": 3}  # of a window, by the first letter of a series' files
Record = collections.namedtuple("Record", "start end values")


@dataclasses.dataclass(frozen=True)
class Edit:
    fields: tuple = tuple(FIELDS)
    compression: str = "none"
    type: str = "double"

    def text(self):
        fields = f'fields = [{", ".join(FIELDS[name] for name in self.fields)}]'
        streams = [
            f'file = "a.{{start:%Y-%j-%H}}.nc"\nevery = "2 hours"\nsplit = "12 hours"\ntype = "{self.type}"\n'
            f'compression = "{self.compression}"\n{fields}',
            f'file = "b.nc"\nevery = "5 hours"\nanchor = "start"\nformat = "cdf5"\ntype = "double"\n{fields}',
            f'file = "d.{{start:%j%H}}-{{end:%j%H}}.nc"\nevery = "4 steps"\nformat = "cdf2"\ntype = "double"\n{fields}',
            'file = "{field}.{end:%Y%j%H}.nc"\nevery = "3 hours"\nsplit = "9 hours"\noperation = "instant"\n'
            'initial = true\nformat = "cdf5"\nfields = ["T", "S"]']
        streams += [f'file = "{letter}.nc"\nevery = "{HOURS[letter]} hours"\nformat = "cdf5"\ntype = "double"\n'
                    f'{place}\nof = {{ operation = "minimum", every = "2 hours" }}\n'
                    f'{fields[:-1]}, {{ name = "dust", optional = true }}]' for letter, place in PLACES.items()]
        return "".join(f"[[stream]]\n{stream}\n" for stream in streams)

    def changed(self, random):
        fields = ["T", *(name for name in list(FIELDS)[1:] if random.random() < 0.6)]
        return Edit(tuple(map(str, random.permutation(fields))), random.choice(["none", "deflate:1"]),
                    self.type if random.random() < 0.6 else random.choice(["float", "double"]))


def sample(job, step, name):
    if name == "P":  # it is 2 at a level that changes, so that no interpolation rounds
        return np.arange(3.0)[:, None] + np.random.default_rng([job, step]).integers(0, 3, SHAPE[1])
    return np.random.default_rng([job, step, ord(name)]).normal(280, 10, SHAPE)


def expected(history, series, record, name):
    """`history` has the job and the edit of each step, from step 0."""
    if series in "TS":
        return sample(history[record.end][0], record.end, series)
    steps = range(record.start + 1, record.end + 1)
    values = np.array([sample(history[step][0], step, name[0]) for step in steps])
    if name == "Tlev":
        values = (values * [sample(history[step][0], step, "P") == 2 for step in steps]).sum(1, keepdims=True)
    if series in PLACES:
        values = np.minimum(values[::2], values[1::2])[..., COLUMNS[series]]
    if name == "Tsd":
        return standard_deviation(values, float(HOUR * (2 if series in PLACES else 1)))
    return np.max(values, 0) if name in ("Tmax", "Tlev") else sum(values) / len(values)


def standard_deviation(values, weight):
    """By West's update, so that the bits are those of an unbroken run."""
    mean = squares = total = 0
    for value in values:
        shift = (value - mean) * (weight / (total + weight))
        mean, squares, total = mean + shift, squares + total * (value - mean) * shift, total + weight
    return np.sqrt(squares / total)


def is_of(history, series, record):
    """A field may be missing only if the stream lacked it during a part of the window."""
    if record.end >= len(history):
        return False
    for name in [series] if series in "TS" else FIELDS:
        values = record.values.get(name, np.ma.masked)
        if np.ma.getmaskarray(values).all():
            if series in "TS" or all(name in edit.fields for _, edit in history[record.start + 1:record.end + 1]):
                return False
        elif not np.array_equal(values, expected(history, series, record, name).astype(values.dtype)):
            return False
    return True


def ends_until(series, step):
    return list(range(0 if series in "TS" else HOURS[series], step + 1, HOURS[series]))


def model(job, first, last, restart, checkpoints):
    def body(io):
        rank = Rank(io, columns="apart")
        options = {"restart": restart} if restart else {"start": f"0001-01-{1 + first // 24} {first % 24}:00"}
        with io.streams("output.toml", calendar="noleap", **options) as out:
            grid = out.grid(rank.cells, DIMENSIONS)
            out.static_field("area", grid, rank.part(np.ones(SHAPE)))
            out.coordinate("lat", np.zeros(SHAPE[1]), ["ncol"], attrs={"units": "degrees_north"})
            out.coordinate("lon", 18.0 * np.arange(SHAPE[1]), ["ncol"], attrs={"units": "degrees_east"})
            fields = {name: out.field(name, grid) for name in "TPS"}
            for step in range(first, last + 1):
                if step > first:
                    out.advance(HOUR)
                for name, field in fields.items():
                    if field.wanted:
                        field.send(rank.part(sample(job, step, name)))
                if step in checkpoints:
                    out.checkpoint(f"state.{job}.{step}")
    return body


class RandomCampaigns(StreamTest):
    @classmethod
    def start_server(cls):
        home = pathlib.Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        cls.watched, cls.images = home / "watched", home / "images"
        plain = cls.environment
        cls.environment = dict(plain, KILL_DIRECTORY=str(cls.watched), KILL_IMAGES=str(cls.images),
                               LD_PRELOAD=f"{plain.get('LD_PRELOAD', '')} {os.environ['KILL_SHIM']}".strip())
        super().start_server()
        cls.environment = plain

    def records_in(self, path):
        if os.path.exists(f"{path}.journal"):
            copy = shutil.copy(path, self.scratch)
            shutil.copy(f"{path}.journal", self.scratch)
            self.millrace("recover", copy)
            path = copy
        with netCDF4.Dataset(path) as file:
            times = file["time_bnds"][:] if "time_bnds" in file.variables else np.stack([file["time"][:]] * 2, 1)
            values = {name: file[name][:] for name in FIELDS if name in file.variables}
            return [Record(int(start) // HOUR, int(end) // HOUR, {name: each[i] for name, each in values.items()})
                    for i, (start, end) in enumerate(times)]

    def survey(self):
        """The records of each series, and every time that is stored in any file."""
        series, times = {letter: [] for letter in HOURS}, set()
        for name in self.files():
            is_in_place = name.endswith(".nc") or name.endswith(".shortened") and not os.path.exists(name[:-10])
            if is_in_place or name.rstrip("0123456789").endswith(".displaced"):
                records = self.records_in(name)
                series[name[0]] += records if is_in_place else []
                times |= {(name[0], record.end) for record in records}
        return {letter: sorted(records, key=lambda each: each.end) for letter, records in series.items()}, times

    def run_job(self, body, ranks, kill):
        """Returns the error, if the job is refused. `kill` chooses one of the images."""
        if kill is None:
            return run_ranks(ranks, body, self.contact)[0]
        shutil.copytree(self.directory, self.watched)
        self.images.mkdir()
        os.chdir(self.watched)
        error = run_ranks(ranks, body, self.contact)[0]
        os.chdir(self.directory)
        if not error:
            calls = (self.images / "calls").read_text().splitlines()
            for name in self.files():
                os.remove(name)
            shutil.copytree(self.images / str(kill(calls)), self.directory, dirs_exist_ok=True)
        shutil.rmtree(self.watched)
        shutil.rmtree(self.images)
        return error

    def run_campaign(self, random):
        def any_instant(calls):
            moving = [i for i, call in enumerate(calls[:-1]) if ".displaced" in call or ".shortened" in call]
            renaming = [i for i in moving if " rename " in calls[i]]
            choices = [range(len(calls)), range(len(calls)), moving, renaming][random.integers(4)]
            return random.choice(choices or range(len(calls)))

        edit, histories, checkpoints = Edit(), [[]], {}
        series, times = self.survey()
        for job in range(JOBS):
            saved = [name for name in checkpoints if os.path.exists(name) and len(checkpoints[name]) <= STEPS]
            action = random.choice(["go on", "repeat", "forget", "begin"], p=[0.5, 0.32, 0.1, 0.08])
            restart = None if not saved or action == "begin" else random.choice(saved) if action == "repeat" \
                else saved[-1]
            before = checkpoints.get(restart, [])
            first = max(len(before) - 1, 0)
            last = min(STEPS, first + random.integers(1, 14))
            forgets = action == "forget" and first > 0 and series["b"]
            edit = edit.changed(random) if random.random() < 0.4 else edit
            history = before + [(job, edit)] * (last + 1 - len(before))
            steps = {last, random.integers(first + 1, last + 1)}
            kill = any_instant if random.random() < 0.4 else None
            self.log.append(f"job {job}: {first} to {last} from {restart}, {action}, {edit}, killed: {bool(kill)}")
            pathlib.Path("output.toml").write_text(edit.text())
            error = self.run_job(model(job, first, last, None if forgets else restart, steps),
                                 random.integers(1, 4), kill)
            earlier, earlier_times = series, times
            series, times = self.survey()
            self.assertLessEqual(earlier_times, times, "a stored time has vanished")
            if forgets or error:
                self.assertIsInstance(error, millrace.Error)
                self.assertRegex(str(error), "without a checkpoint" if forgets else "restart from a checkpoint of")
                self.assertTrue(forgets or not self.holds(earlier, before, first), error)
                self.assertEqual(repr(series), repr(earlier))
                continue
            histories.append(history)
            checkpoints |= {f"state.{job}.{step}": history[:step + 1] for step in sorted(steps)}
            for letter, records in series.items():
                self.assertEqual([each.end for each in records], ends_until(letter, records[-1].end if records else -1))
                self.assertTrue(any(all(is_of(each, letter, record) for record in records) for each in histories),
                                f"the files of {letter} are of no one run")
            if not kill and any(ends_until(letter, last) != ends_until(letter, len(before) - 1) for letter in HOURS):
                self.assertTrue(self.holds(series, history, last))
                self.assertLessEqual(max(record.end for records in series.values() for record in records), last)
                self.assert_named_after_their_ends()

    @staticmethod
    def holds(series, history, step):
        """Whether the files have every record of that history, up to the step."""
        return all([record.end for record in records if record.end <= step and is_of(history, letter, record)]
                   == ends_until(letter, step) for letter, records in series.items())

    def assert_named_after_their_ends(self):
        for path in self.directory.glob("[dTS].*.nc"):
            end = self.records_in(path)[-1].end
            self.assertEqual(path.name[-8:-3], f"{1 + end // 24:03}{end % 24:02}")

    def test_the_files_hold_one_series_and_no_time_vanishes(self):
        self.scratch = self.new_directory()
        first = int(os.environ.get("STREAM_FIRST_SEED", 0))
        for seed in range(first, first + SEEDS):
            for name in self.files():
                os.remove(name)
            self.log = []
            with self.subTest(seed=seed), self.warnings():
                try:
                    self.run_campaign(np.random.default_rng(seed))
                    pathlib.Path("output.toml").write_text(Edit().text())
                    self.run_model(model(JOBS, 0, STEPS, None, ()))
                    left = [name for name in self.files() if not name.endswith((".nc", ".toml"))]
                    self.assertEqual([name for name in left if ".displaced" in name or ".shortened" in name], [])
                except Exception as failure:
                    failure.add_note("\n".join([*self.log, *self.files()]))
                    raise
