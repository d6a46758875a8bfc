"""Whenever an aggregator dies, netCDF-C finds in the recovered file just what was confirmed.

An image is a copy of the directory from before a call, and so what a kill at that call leaves. Every image is judged.
Aggregators are really killed at a sample of the calls, or at all of them with MILLRACE_TEST_KILLS=all.
"""
import collections
import json
import os
import pathlib
import random
import shutil
import subprocess
import tempfile
import unittest

import numpy as np

from harness import MILLRACE, PATIENCE, until_ended
from storage_worker import Aggregators
from scripted_model import Contents, ScriptedModel

KINDS = ("cdf5", "netcdf4", "deflate")
EVERY_KILL = os.environ.get("MILLRACE_TEST_KILLS") == "all"
SECTOR = 512
OUTCOMES = ("no journal", "restored", "last sync kept", "nothing confirmed", "other content")

Call = collections.namedtuple("Call", "rank kind name other")


def shimmed(directory, **variables):
    return ["env", f"LD_PRELOAD={os.environ['KILL_SHIM']}", f"KILL_DIRECTORY={directory}",
            *(f"{name}={value}" for name, value in variables.items())]


def calls_in(images):
    log = images / "calls"
    return [Call(*line.split()[:4]) for line in log.read_text().splitlines()] if log.exists() else []


def files_in(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def after_power_loss(stored, cached, chance):
    """Each sector that was not flushed has reached the disk or not, and so has the size."""
    size = len(chance.choice([stored, cached]))
    share = chance.choice([0, 0.5, 1])
    versions = [content.ljust(size, b"\0") for content in (stored, cached + stored[len(cached):])]
    return b"".join(versions[chance.random() < share][at:at + SECTOR] for at in range(0, size, SECTOR))[:size]


def holds(found, before, after):
    """The definitions are those of `before`, and each value is its own or one that the model has since put there."""
    if found.outline() != before.outline():
        return False
    for name, values in before.variables.items():
        later = after.variables.get(name, values)
        later = later[:len(values)] if len(later) >= len(values) else values
        if not np.all((found.variables[name] == values) | (found.variables[name] == later)):
            return False
    return True


def includes(found, before, after):
    """As holds(), but with anything added."""
    kept = {name: found.variables[name][:len(values)] for name, values in before.variables.items()}
    return holds(Contents(kept, before.attributes), before, after)


class Kills(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.recoverer = Aggregators(1)  # does what `millrace recover` does, without starting a process for each image
        cls.addClassCleanup(cls.recoverer.end)

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = pathlib.Path(scratch.name).resolve()

    def directory(self, name, files=None):
        directory = self.scratch / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
        for file_name, content in (files or {}).items():
            (directory / file_name).write_bytes(content)
        return directory

    def take_images(self, kind, aggregators):
        output, images = self.directory("output"), self.directory("images")
        with Aggregators(aggregators, files=1, wrapper=shimmed(output, KILL_IMAGES=images)) as team:
            model = ScriptedModel(team, output, kind, lambda: len(calls_in(images)))
            model.run()
        self.assertEqual(list(files_in(output)), ["out.nc"])
        self.assertTrue(holds(Contents.of(model.path), model.contents, model.contents))
        return model.confirmations, calls_in(images), images

    def judge(self, directory, confirmations, moment):
        done = [each.contents for each in confirmations if each.ended <= moment]
        if not done:
            return
        following = next((each for each in confirmations if each.ended > moment), confirmations[-1])
        before, after = done[-1], following.contents
        outcomes = {path: OUTCOMES[self.recoverer.ask("recover", path=str(path))]
                    for path in (directory / "out.nc", directory / "out.nc.partial") if path.exists()}
        for path, outcome in outcomes.items():
            if outcome in OUTCOMES[3:]:
                continue
            found = Contents.of(path)
            confirming = following.begun <= moment and found.outline() == after.outline()
            if holds(found, before, after) or (confirming and holds(found, after, after)):
                return
        self.fail(f"{outcomes}: none has {before.outline()[0]}")

    def sweep(self, kind, aggregators):
        confirmations, calls, images = self.take_images(kind, aggregators)
        judged = set()
        for moment, call in enumerate(calls):
            files = files_in(images / str(moment))
            key = (sum(each.ended <= moment for each in confirmations), *sorted(files.items()))
            if key not in judged:
                judged.add(key)
                with self.subTest(kind=kind, moment=moment, call=call):
                    self.judge(images / str(moment), confirmations, moment)
        self.assertGreater(len(judged), 30)
        print(f"{kind} on {aggregators}: {len(calls)} images, {len(judged)} different")

    def test_every_image_on_one_aggregator(self):
        for kind in KINDS:
            self.sweep(kind, 1)

    def test_every_image_on_two_aggregators(self):
        for kind in KINDS:
            self.sweep(kind, 2)

    def test_every_image_of_appending_to_the_files_of_other_programs(self):
        for kind in ("paged", "latest", "checksums"):
            self.sweep(kind, 2)

    def test_every_image_of_a_file_whose_free_space_is_used_again(self):
        self.sweep("reopened", 2)

    def test_adding_records_needs_no_journal(self):
        for kind in KINDS:
            confirmations, calls, images = self.take_images(kind, 2)
            before, after = confirmations[4:6]  # an appended record, and two that split a node of the index
            for moment in range(before.ended, after.ended):
                if calls[moment].kind != "torn":
                    with self.subTest(kind=kind, moment=moment):
                        found = Contents.of(images / str(moment) / "out.nc")
                        self.assertTrue(includes(found, before.contents, before.contents))

    def test_a_loss_of_power_before_each_flush(self):
        chance = random.Random(5)
        for kind in KINDS:
            confirmations, calls, images = self.take_images(kind, 1)
            stored = {}
            for moment, call in enumerate(calls):
                cached = files_in(images / str(moment))
                after_confirmation = any(each.ended == moment for each in confirmations)
                for _ in range(4 if call.kind == "flush" or after_confirmation else 0):
                    files = {name: after_power_loss(stored.get(name, b""), content, chance)
                             for name, content in cached.items()}
                    with self.subTest(kind=kind, moment=moment, call=call):
                        self.judge(self.directory("disk", files), confirmations, moment)
                if call.kind == "flush" and call.name in cached:
                    stored[call.name] = cached[call.name]
                elif call.kind in ("rename", "remove"):
                    stored[call.other] = stored.pop(call.name, b"")

    def test_recovery_may_be_killed_and_run_again(self):
        for kind in KINDS:
            confirmations, calls, images = self.take_images(kind, 1)
            moment = confirmations[1].begun  # records and definitions have been added that were not confirmed
            for call in range(1, 1000, 1 if EVERY_KILL else 3):
                directory = self.directory("killed", files_in(images / str(moment)))
                command = [*shimmed(directory, KILL_AT=f"0:{call}"), MILLRACE, "recover", directory / "out.nc"]
                status = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False).returncode
                with self.subTest(kind=kind, call=call):
                    self.judge(directory, confirmations, moment - 1)
                if status >= 0:
                    break
            self.assertGreater(call, 4)

    def test_opening_to_append_recovers_too(self):
        for kind in KINDS:
            confirmations, calls, images = self.take_images(kind, 2)
            before, after = confirmations[4:6]
            with Aggregators(2) as team:
                for moment in range(before.ended, after.ended):
                    path = images / str(moment) / "out.nc"
                    team.open(path, append=True).ask("close")
                    found = Contents.of(path)
                    self.assertTrue(any(holds(found, each.contents, each.contents) for each in (before, after)))
                    self.assertEqual(list(files_in(path.parent)), ["out.nc"])

    def kill(self, kind, aggregators, victim, call, confirmations):
        output = self.directory("output")
        team = Aggregators(aggregators, files=1, wrapper=shimmed(output, KILL_AT=f"{victim}:{call}"))
        model = ScriptedModel(team, output, kind)
        with until_ended(team.ask("processes")):
            with self.assertRaises(json.JSONDecodeError):
                model.run()
            team.end(status=None)
        if model.confirmations:
            latest = confirmations[len(model.confirmations) - 1]
            self.judge(output, confirmations, latest.begun if model.confirmations[-1].ended else latest.ended)

    def test_real_kills(self):
        chance = random.Random(11)
        for kind in KINDS:
            for aggregators in (1, 2):
                confirmations, calls, _ = self.take_images(kind, aggregators)
                counts = collections.Counter(call.rank for call in calls if call.kind != "torn")
                points = [(rank, call + 1) for rank, count in counts.items() for call in range(count)]
                for victim, call in points if EVERY_KILL else chance.sample(points, 3):
                    with self.subTest(kind=kind, aggregators=aggregators, victim=victim, call=call):
                        self.kill(kind, aggregators, victim, call, confirmations)
                print(f"{kind} on {aggregators}: {len(points)} calls")

    def test_a_sync_of_records_flushes_the_journal_once(self):
        for kind in KINDS:
            for aggregators in (1, 2):
                confirmations, calls, images = self.take_images(kind, aggregators)
                # After appending, a sync fills a confirmed chunk of `unwritten`, which the journal saves first.
                appended = [1] if kind == "cdf5" else [1, 2]
                for number, flushes in ((0, [1]), (4, appended), (5, appended), (-2, [1])):
                    sync = confirmations[number]
                    flushed = [call.name for call in calls[sync.begun:sync.ended] if call.kind == "flush"]
                    self.assertIn(sum(name.endswith(".journal") for name in flushed), flushes, (kind, number, flushed))
