"""run, serve and stop."""
import json
import os
import pathlib
import signal
import subprocess
import sys

from harness import BINARY_DIR, MILLRACE, PATIENCE, CommandTest, open_raw, until_ended, wait_for

SMALL_BENCH = ["bench", "--shape", "10x10", "--vars", "2", "--frames", "2", "--keep", "--output", "out.nc"]


def aggregators_of(contact):
    """The ids of the server processes that were given this contact file."""
    found = []
    for entry in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = entry.read_bytes().split(b"\0")
            if (entry.parent / "comm").read_text() == "millrace-helper\n":
                continue
        except OSError:
            continue
        if words[1:2] == [b"serve"] and os.fsencode(f"--contact={contact}") in words:
            found.append(int(entry.parent.name))
    return found


class Run(CommandTest):
    def start_waiting_model(self, *flags):
        """Returns the process and its contact file. The model ends with its input, or with 7 on SIGTERM."""
        model = ("import os, signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit(7));"
                 "print(os.environ['MILLRACE_CONTACT'], flush=True); sys.stdin.read()")
        process = self.start("run", *flags, "--", sys.executable, "-c", model, stdin=subprocess.PIPE)
        return process, process.stdout.readline().strip()

    def test_an_mpi_model_needs_no_flags(self):
        self.millrace("run", "--aggregators", 2, "--save-decompositions", "maps", "--", "mpirun", "-n", 5,
                      BINARY_DIR / "shallow_water", "--hours", 1, "--nx", 32, "--ny", 24)
        self.assertEqual(self.files(), ["history.nc", "maps", "restart.nc", "restart.streams.nc", "streams.toml"])
        saved = min((self.directory / "maps").iterdir())
        self.assertRegex(self.millrace("decomp", saved).stdout, r"shape +24x32\n +ranks +5,(.|\n)*holes +0 ")
        with open_raw(self.directory / "history.nc") as history:
            self.assertEqual(history["eta"].shape, (2, 24, 32))

    def test_arguments_settings_and_status_pass_through_untouched(self):
        (self.directory / "site.toml").write_text('staging = "1MiB"\n')
        words = ["[a,b]", "++", "--", "--memory", "a b", "$HOME;x", ""]
        model = ("import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['MILLRACE_STAGING'],"
                 "os.environ['MILLRACE_TRANSPORT']])); sys.exit(42)")
        result = self.millrace("run", "--config", "site.toml", "--transport", "tcp", "--", sys.executable, "-c",
                               model, *words, status=42)
        self.assertEqual(json.loads(result.stdout), [words, "1MiB", "tcp"])

    def test_a_model_that_is_missing_or_killed_gives_a_shells_status(self):
        self.refused("run", "--", "./no-such-model", saying="cannot run './no-such-model': No such", status=127)
        self.millrace("run", "--", "sh", "-c", "kill -KILL $$", status=137)

    def test_a_signal_reaches_the_model_and_the_server_is_drained(self):
        process, contact = self.start_waiting_model("--aggregators", 2)
        self.assertEqual(len(aggregators_of(contact)), 2)
        process.send_signal(signal.SIGTERM)
        self.assertEqual(process.wait(PATIENCE), 7)
        self.assertEqual(aggregators_of(contact), [])

    def test_nothing_outlives_a_killed_launcher(self):
        self.environment["TMPDIR"] = str(self.directory)
        process, contact = self.start_waiting_model()
        self.assertEqual(len(aggregators_of(contact)), 1)
        process.kill()
        process.stdout.read()  # ends when the model has
        wait_for(lambda: not aggregators_of(contact), "the server to end")

    def test_a_server_that_dies_fails_the_run(self):
        process, contact = self.start_waiting_model("--aggregators", 2)
        os.kill(aggregators_of(contact)[0], signal.SIGKILL)
        self.assertTrue(any("the server has ended before the model" in line for line in process.stderr))
        process.stdin.close()
        process.stdin = None
        self.assertEqual(process.wait(PATIENCE), 1)

    def test_failed_output_fails_the_run_even_if_the_model_hides_it(self):
        (self.directory / "minimal.nc").mkdir()
        script = 'ASAN_OPTIONS=$ASAN_OPTIONS:handle_abort=0 "$0"; true'  # the example aborts, as it catches nothing
        self.refused("run", "--", "sh", "-c", script, BINARY_DIR / "minimal", saying="not all output was stored")

    def test_the_model_does_not_start_without_a_server(self):
        self.refused("run", "--contact", "no/contact", "--", "touch", "ran", saying="while starting")
        self.refused("run", "--launcher", "no-such-launcher", "--", "touch", "ran", saying="no-such-launcher")
        self.assertEqual(self.files(), [])

    def test_a_file_in_the_contact_files_place_is_left_alone(self):
        (self.directory / "notes").write_text("mine")
        self.refused("run", "--contact", "notes", "--", "true", saying="notes' exists")
        self.assertEqual((self.directory / "notes").read_text(), "mine")

    def test_a_contact_file_is_taken_over_only_when_its_server_is_known_to_have_ended(self):
        path = self.directory / "contact"
        process, contact = self.start_waiting_model("--contact", path)
        text = path.read_text()
        self.refused("run", "--contact", path, "--", "touch", "ran", saying="still running")
        self.assertEqual(path.read_text(), text)
        with until_ended(aggregators_of(contact)):
            os.kill(aggregators_of(contact)[0], signal.SIGKILL)

        elsewhere = json.loads(text)
        elsewhere["aggregators"][0].update(host="node7", machine="another")
        (self.directory / "far").write_text(json.dumps(elsewhere))
        self.refused("run", "--contact", "far", "--", "touch", "ran", saying="on node7, may still be running")
        self.assertEqual(self.files(), ["contact", "far"])

        # The first command ends while the second runs, and must leave the new file alone.
        successor, _ = self.start_waiting_model("--contact", path)
        process.communicate("", timeout=PATIENCE)
        self.millrace(*SMALL_BENCH, "--contact", path)
        self.assert_ramp((10, 10), variables=2, frames=2)
        successor.communicate("", timeout=PATIENCE)
        self.assertEqual(successor.returncode, 0)

        path.write_text(json.dumps(dict(json.loads(text), protocol=2)))
        self.millrace("run", "--contact", path, "--", MILLRACE, "status")
        self.assertEqual(self.files(), ["far", "out.nc"])

    def test_usage(self):
        self.refused("run", saying="after '--'", status=2)
        self.refused("run", "--memroy", "1", "--", "true", saying="--memroy", status=2)
        self.refused("frobnicate", saying="frobnicate", status=2)
        self.refused("serve", saying="--contact")
        self.assertIn("--aggregators", self.millrace("run", "--help").stdout)


class StandingServer(CommandTest):
    def test_it_serves_until_it_is_stopped(self):
        server = self.start("serve", "--contact", "contact")
        self.millrace(*SMALL_BENCH, "--contact", "contact")
        self.assert_ramp((10, 10), variables=2, frames=2)
        self.millrace("stop", "--contact", "contact")
        self.assertEqual(self.files(), ["out.nc"])
        self.assertEqual(server.wait(PATIENCE), 0)
        self.refused("stop", "--contact", "contact", "--timeout", "100ms", saying="contact")

    def test_it_encrypts_keeps_to_its_root_and_ends_when_idle(self):
        (self.directory / "inside").mkdir()
        server = self.start("serve", "--contact", "contact", "--encrypt", "--root", "inside")
        client = [*SMALL_BENCH, "--contact", "contact", "--transport", "tcp"]
        self.refused(*client, saying="out.nc.*confined")
        self.millrace(*client, "--output", "inside/out.nc")
        self.millrace("stop", "--contact", "contact", "--grace", "1s")
        server.wait(PATIENCE)
        self.millrace("serve", "--contact", "contact", "--idle-timeout", "10ms")
        self.assertEqual(self.files(), ["inside"])
