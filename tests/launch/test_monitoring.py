"""status, the summary, the trace and the report."""
import html.parser
import json
import os
import pathlib
import pty
import re
import subprocess
import sys
from typing import Any

from harness import MILLRACE, PATIENCE, CommandTest, open_raw, wait_for

NAME = '<script>"a"\\&\n\x1b[2J\x9bé'
SHOWN = '<script>"a"\\&\\x0a\\x1b[2J\\x9bé'
BYTES = 3 * 1000 * 8

# Two ranks, as threads, write three records. Rank 1 does `hook` before its last.
MODEL = """
import concurrent.futures, os, sys, numpy, millrace

def rank(number):
    with millrace.connect(job={name!r}, rank=number, size=2) as io:
        cells = io.decomposition((1000,), numpy.arange(500) + 500 * number)
        with io.create({name!r} + ".nc", format="netcdf4") as file:
            file.add_dimension("time", None)
            file.add_dimension("x", 1000)
            variable = file.add_variable("T", "f8", ("time", "x"), compression="deflate")
            for record in range(3):
                if record == 2:
                    file.sync()
                if record == 2 and number == 1:
                    {hook}
                variable.write(cells, numpy.full(500, 1.0 + record), record=record)

with concurrent.futures.ThreadPoolExecutor(2) as pool:
    list(pool.map(rank, range(2)))
"""


def model(hook: str = "pass") -> list[str]:
    return [sys.executable, "-c", MODEL.format(name=NAME, hook=hook)]


class Page(html.parser.HTMLParser):
    def __init__(self, path: pathlib.Path) -> None:
        super().__init__()
        self.tags: list[tuple[str, dict[str, str | None]]] = []
        self.texts: list[str] = []
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data: str) -> None:
        self.texts.append(data.strip())


class Monitoring(CommandTest):
    def assert_harmless(self, text: str) -> None:
        self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\x7f-\x9f]")

    def trace(self) -> tuple[list[dict[str, Any]], int]:
        trace = json.loads((self.directory / "trace.json").read_text())
        return [event for event in trace["traceEvents"] if event["ph"] == "X"], trace["otherData"]["dropped_spans"]

    def status(self, *flags: str) -> str:
        return self.millrace("status", "--contact", "contact", *flags).stdout

    def test_a_run_is_summed_up_traced_and_reported(self) -> None:
        said = self.millrace("run", "--aggregators", 2, "--trace", "trace.json", "--report", "report.html", "--",
                             *model()).stderr
        # netCDF-C reads a backslash in a path as a slash.
        with open_raw((self.directory / f"{NAME}.nc").rename(self.directory / "plain.nc")) as file:
            self.assertEqual(file["T"][:].nbytes, BYTES)
        self.assertIn(f"23.4 KiB written, stored as 1 file ({SHOWN}.nc)", said)
        self.assertRegex(said, r"model +blocked for .* on rank [01], the slowest of 2\n")
        self.assertRegex(said, r"aggregators +2, busy for (.|\n)*advice +\w")
        self.assert_harmless(said)

        spans, dropped = self.trace()
        self.assertEqual(dropped, 0)
        self.assertLessEqual({"step", "decompose", "open", "write", "codec", "flush"}, {s["name"] for s in spans})
        self.assertEqual({span["args"]["job"] for span in spans}, {NAME})
        self.assertEqual(len({span["pid"] for span in spans}), 2)
        for phase in "step", "write":
            self.assertEqual(sum(span["args"]["bytes"] for span in spans if span["name"] == phase), BYTES)
        self.assertEqual({os.path.basename(s["args"]["file"]) for s in spans if s["name"] == "write"}, {f"{NAME}.nc"})
        around = []
        for span in sorted(spans, key=lambda span: (span["pid"], span["ts"])):
            end = span["pid"], span["ts"] + span["dur"]
            while around and around[-1] < end:
                self.assertLessEqual(around.pop(), (span["pid"], span["ts"]), "spans overlap")
            self.assertTrue(around or span["name"] == "step")
            around.append(end)

        page = Page(self.directory / "report.html")
        self.assertIn(SHOWN, page.texts)
        self.assertIn(f"{self.directory.resolve()}/{SHOWN}.nc", page.texts)
        self.assertFalse([tag for tag, given in page.tags if tag == "script" or {"src", "href"} & set(given)])
        self.assertEqual(len([tag for tag, given in page.tags if tag == "path" and given["class"] == "open"
                              and given["d"]]), 2)

    def test_a_model_that_crashes_still_gets_all_three(self) -> None:
        said = self.millrace("run", "--trace", "trace.json", "--report", "report.html", "--",
                             *model("os._exit(9)"), status=9).stderr
        self.assertRegex(said, r"unfinished +1 file .*\n +model +its blocked time is unknown")
        self.assert_harmless(said)
        self.assertEqual(sum(s["args"]["bytes"] for s in self.trace()[0] if s["name"] == "write"), BYTES * 2 // 3)
        self.assertIn("abandoned", Page(self.directory / "report.html").texts)

    def test_a_full_trace_keeps_the_end_and_says_so(self) -> None:
        said = self.millrace("run", "--trace", "trace.json", "--trace-memory", "4KiB", "--", MILLRACE, "bench",
                             "--shape", "100x100", "--frames", 20, "--staging", "4KiB", "--read",
                             "--format", "netcdf4").stderr
        spans, dropped = self.trace()
        self.assertIn(f"without its first {dropped} spans", said)
        self.assertLess(len(spans), 32)
        self.assertIn("read", {span["name"] for span in spans})
        self.assertNotIn("write", {span["name"] for span in spans})
        self.assertNotRegex(said, "full staging 0 ms")

    def test_paths_are_tried_before_the_model_starts(self) -> None:
        (self.directory / "old").write_text("kept")
        for flags, saying in [(["--trace", "old", "--report", "no/r.html"], "report 'no/r.html': No such file"),
                              (["--trace", "."], r"trace '\.': Is a directory"),
                              (["--trace", "same", "--report", "./same"], "both the trace and the report")]:
            self.refused("run", *flags, "--", "touch", "ran", saying=saying)
        self.assertEqual(self.files(), ["old"])
        self.assertEqual((self.directory / "old").read_text(), "kept")

    def test_without_the_summary_only_errors_are_said(self) -> None:
        said = self.millrace("run", "--summary=false", "--trace", "/dev/full", "--", "true").stderr
        self.assertEqual(said, "millrace: error: cannot write the trace '/dev/full': No space left on device\n")

    def test_status_names_the_rank_that_is_waited_for(self) -> None:
        run = self.start("run", "--aggregators", 2, "--contact", "contact", "--",
                         *model("print(flush=True); sys.stdin.read()"), stdin=subprocess.PIPE)
        run.stdout.readline()
        stall = "waiting for rank 1 in write of T, record 2"
        wait_for(lambda: f"{stall}, for " in self.status(), "the stall to last")

        text = self.status()
        self.assertRegex(text, rf"{re.escape(SHOWN)} +2 +\d+ +{stall}, for [\d.]+ s\n")
        self.assertRegex(text, r"15.6 KiB .* writing .*\.nc\n")
        self.assertRegex(text, r"\n1 .* of 256 MiB .* 1 of 64 ")
        self.assert_harmless(text)

        status = json.loads(self.status("--json"))
        self.assertEqual([(job["name"], job["ranks"], job["stall"]) for job in status["jobs"]], [(NAME, 2, stall)])
        self.assertGreaterEqual(status["jobs"][0]["stall_s"], 1)
        self.assertEqual([file["bytes_written"] for file in status["files"]], [BYTES * 2 // 3])
        self.assertEqual([each["aggregator"] for each in status["aggregators"]], [0, 1])

        metrics = self.status("--prometheus")
        self.assert_harmless(metrics)
        label = r'\w+="(?:[^"\\]|\\["\\n])*"'
        for line in metrics.splitlines():
            self.assertRegex(line, rf"^(# (HELP|TYPE) \w+ .+|millrace_\w+(\{{{label}(,{label})*\}})? [-+.\de]+)$")
        self.assertIn(f'millrace_job_waiting{{id="1",job_name={json.dumps(SHOWN, ensure_ascii=False)}}} 1\n', metrics)
        written = re.findall(r"^millrace_written_bytes_total\{.*\} (\d+)$", metrics, re.MULTILINE)
        self.assertEqual(sum(map(int, written)), BYTES * 2 // 3)

        said = run.communicate(timeout=PATIENCE)[1]
        self.assertEqual(run.returncode, 0, said)

    def test_a_standing_server_is_watched_until_it_ends(self) -> None:
        server = self.start("serve", "--contact", "contact", "--trace", "trace.json", "--report", "report.html")
        self.environment["MILLRACE_CONTACT"] = "contact"
        self.bench("--shape", "100x100", "--clients", 3)
        watcher = self.start("status", "--watch", "--json", "--interval", "20ms")
        first, second = (json.loads(watcher.stdout.readline()) for _ in range(2))
        self.assertLess(first["aggregators"][0]["uptime_s"], second["aggregators"][0]["uptime_s"])
        job, = (job for job in second["jobs"] if job["ranks"] == 3)
        self.assertEqual((job["ended"], job["ranks_reported"]), (True, 3))
        rank = job["slowest"]
        self.assertTrue(0 < rank["staging_s"] + rank["results_s"] <= rank["blocked_s"] <= rank["connected_s"], rank)
        self.assertEqual(second["aggregators"][0]["connections"], 0)

        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        with subprocess.Popen([MILLRACE, "status", "--watch", "--interval", "20ms"], cwd=self.directory,
                              env=self.environment, stdout=terminal) as drawing:
            os.close(terminal)
            drawn = os.read(screen, 4096)
            drawing.terminate()
        self.assertTrue(drawn.startswith(b"\x1b[H\x1b[2J"), drawn)

        self.millrace("stop")
        self.assertEqual(self.files(), ["out.nc", "report.html", "trace.json"])
        self.assertEqual(sum(s["args"]["bytes"] for s in self.trace()[0] if s["name"] == "write"), 100 * 100 * 8 * 80)
        self.assertIn("the server has ended", watcher.communicate(timeout=PATIENCE)[1])
        self.assertEqual((watcher.returncode, server.wait(PATIENCE), server.stderr.read()), (0, 0, ""))

    def test_usage(self) -> None:
        self.refused("status", saying="--contact")
        self.refused("status", "--watch", "--contact", "none", saying="no server is running there")
        self.refused("status", "--json", "--prometheus", saying="--prometheus: it goes with neither", status=2)
        self.refused("status", "--interval", "0", saying="--interval", status=2)
