"""No command shows the control characters of a name as they are."""
import os
import subprocess

from harness import MILLRACE, PATIENCE, CommandTest, open_raw, text_map

NAME = "a\x1b[2J\nforged\r\x9b\u202e\udc9b'\\é"
SHOWN = r"a\x1b[2J\x0aforged\x0d\x9b\xe2\x80\xae\x9b'\é"
SMALL = ["--shape", "4x4", "--vars", "1"]


class Names(CommandTest):
    server_flags = []

    def printed(self, *arguments):
        result = subprocess.run([MILLRACE, *arguments], cwd=self.directory, env=self.environment, timeout=PATIENCE,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        text = result.stdout.decode()
        self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|\nforged")
        return text

    def assert_shown(self, *commands):
        for command in commands:
            with self.subTest(command):
                self.assertIn(SHOWN, self.printed(*command))

    def test_errors_of_arguments(self):
        self.assert_shown([NAME], ["copy", "--" + NAME, "in", "out"], ["run", "--memory", NAME, "--", "true"],
                          ["status", "--config", NAME], ["bench", "--shape", NAME])

    def test_errors_of_commands(self):
        self.assert_shown(["copy", NAME, "out.nc"], ["recover", NAME], ["bench", "--like", NAME], ["decomp", NAME],
                          ["plan", "--like", NAME], ["streams", NAME], ["status", "--contact", NAME],
                          ["stop", "--contact", NAME], ["doctor", NAME], ["serve", "--contact", "c", "--root", NAME],
                          ["run", "--contact", "c", "--", NAME])

    def test_what_commands_say_when_they_succeed(self):
        with open_raw(self.directory / "in.nc", "w") as file:
            file.createDimension("x", 4)
            file.createVariable("v", "f4", "x")[:] = 1
        (self.directory / "in.nc").rename(self.directory / f"{NAME}.nc")
        (self.directory / f"{NAME}.txt").write_text(text_map((4,), [[0, 1], [2, 3]]))
        (self.directory / NAME).mkdir()
        self.assert_shown(["copy", f"{NAME}.nc", f"{NAME}.copy", "--decomp", f"{NAME}.txt"],
                          ["recover", f"{NAME}.nc"],
                          ["decomp", f"{NAME}.txt"], ["doctor", NAME, "--aggregators", "1"])
        self.printed("bench", *SMALL, "--frames", "1", "--output", f"{NAME}.bench", "--json")

    def test_a_dry_run_can_still_be_given_to_a_shell(self):
        model = self.printed("run", "--dry-run", "--contact", NAME, "--", "printf", "%s", NAME).splitlines()[1]
        self.assertEqual(subprocess.check_output(["bash", "-c", model], timeout=PATIENCE), os.fsencode(NAME))
