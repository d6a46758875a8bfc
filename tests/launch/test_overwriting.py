"""No command changes a file that it reads, and bench replaces only its own."""
import os
import shutil
import signal

from harness import PATIENCE, CommandTest, open_raw, text_map, wait_for

SMALL = ["--shape", "4", "--vars", "1", "--frames", "1", "--clients", "1"]
SIDE_FILES = [".partial", ".journal", ".partial.journal", ".partial.moving", ".partial.old1", ".partial.old2",
              ".partial.old1.journal"]


class OverwritingTest(CommandTest):
    def make_data(self, name):
        with open_raw(self.directory / name, "w", format="NETCDF3_CLASSIC") as file:
            file.createDimension("x", 4)
            file.createVariable("v", "i4", ("x",))[:] = [1, 2, 3, 4]
        return self.directory / name

    def contents(self):
        return {path.name: (path.lstat().st_ino, path.read_bytes() if path.exists() else None)
                for path in self.directory.iterdir()}

    def assert_harmless(self, *arguments, saying):
        with self.subTest(arguments):
            before = self.contents()
            self.refused(*arguments, saying=saying)
            self.assertEqual(self.contents(), before)


class Inputs(OverwritingTest):
    def test_an_input_may_not_be_a_side_file_of_the_output(self):
        for suffix in SIDE_FILES:
            name = self.make_data("h.nc" + suffix).name
            if ".old" in suffix:
                self.make_data("h.nc.partial.old1")
            advice = f"would replace '{name}'.*write to another name"
            self.assert_harmless("copy", name, "h.nc", saying=advice)
            self.assert_harmless("bench", "--like", name, "--output", "h.nc", saying=advice)
            self.assert_harmless("decomp", name, "h.nc", saying=advice)
            for path in self.directory.iterdir():
                path.unlink()

    def test_the_advice_works(self):
        self.make_data("h.nc.partial")
        self.millrace("copy", "h.nc.partial", "saved.nc")
        self.assert_same_file("h.nc.partial", "saved.nc")

    def test_links_hide_nothing(self):
        data = self.make_data("h.nc.partial")
        os.link(data, self.directory / "hard.nc")
        for link, target in [("soft.nc", data.name), ("dangling.nc", "h.nc")]:
            (self.directory / link).symlink_to(target)
        around = self.new_directory() / "around"
        around.symlink_to(self.directory)
        for source, copy in [("soft.nc", "h.nc"), ("hard.nc", "h.nc"), (data.name, "dangling.nc"),
                             (data.name, around / "h.nc"), (data.name, "soft.nc"), (data.name, "hard.nc")]:
            self.assert_harmless("copy", source, copy, saying="the input")

    def test_a_long_name_whose_side_files_are_shortened(self):
        name = "n" * 250 + ".nc"
        process = self.start("bench", *SMALL, "--compute-ms", 100000, "--output", name)
        wait_for(lambda: list(self.directory.glob("*.partial")), "the file to be begun")
        (partial,) = self.directory.glob("*.partial")
        process.terminate()
        process.wait(PATIENCE)
        self.make_data(partial.name)
        self.assert_harmless("copy", partial.name, name, saying="which is the input")

    def test_every_kind_of_input_is_kept_from_every_kind_of_output(self):
        for name in "in.nc", "weights.nc", "maps.nc":
            self.make_data(name)
        (self.directory / "map.dat").write_text(text_map((4,), [range(4)]))
        (self.directory / "site.toml").write_text('staging = "1MiB"\n')
        copy = ["copy", "in.nc", "--decomp", "map.dat", "--decomp", "maps.nc:D1", "--regrid", "weights.nc",
                "--config", "site.toml"]
        for name, role in [("in.nc", "input"), ("map.dat", "decomposition"), ("maps.nc", "decomposition"),
                           ("weights.nc", "weight"), ("site.toml", "settings")]:
            self.assert_harmless(*copy, name, saying=f"both the {role}.* and the copy")
            for flag in "--trace", "--report", "--contact":
                self.assert_harmless(*copy, "out.nc", flag, name, saying=f"both the {role}.* and the {flag[2:]}")
        self.assert_harmless("copy", "in.nc", "out.nc", "--trace", "out.nc", saying="both the copy and the trace")
        self.assert_harmless("copy", "in.nc", "in.nc.journal", saying="belongs to the input")
        self.assert_harmless("bench", "--like", "in.nc", "--report", "in.nc", saying="the template")
        self.assert_harmless("bench", "--decomp", "map.dat", "--output", "map.dat", saying="decomposition")
        self.assert_harmless("decomp", "map.dat", "map.dat", saying="decomposition")
        self.assert_harmless("run", "--config", "site.toml", "--trace", "site.toml", "--", "true", saying="settings")
        self.environment["MILLRACE_CONFIG"] = "site.toml"
        self.assert_harmless("serve", "--contact", "site.toml", "--idle-timeout", "1s", saying="settings")


class Bench(OverwritingTest):
    server_flags = []

    def test_another_programs_file_is_not_replaced(self):
        for suffix in ["", *SIDE_FILES[:-1]]:
            data = self.make_data("history.nc" + suffix)
            self.assert_harmless("bench", *SMALL, "--output", "history.nc", saying=f"{data.name}' would be replaced")
            data.unlink()
        (self.directory / "notes").write_text("precious")
        (self.directory / "link.nc").symlink_to("notes")
        self.assert_harmless("bench", *SMALL, "--output", "link.nc", saying="notes' would be replaced")

    def test_its_own_file_is_replaced_but_not_a_copy_of_it(self):
        self.bench(*SMALL, "--format", "netcdf4")
        self.bench(*SMALL, "--frames", 2)
        self.assert_ramp((4,), variables=1, frames=2)
        shutil.copy(self.directory / "out.nc", self.directory / "mine.nc")
        self.assert_harmless("bench", *SMALL, "--output", "mine.nc", saying="mine.nc' would be replaced")
        (self.directory / "link.nc").symlink_to("out.nc")
        self.millrace("bench", *SMALL, "--output", "link.nc")
        self.assertEqual(self.files(), ["link.nc", "mine.nc"])

    def test_a_file_that_appears_meanwhile_stays(self):
        process = self.start("bench", *SMALL, "--compute-ms", 1500, "--output", "out.nc")
        wait_for(self.files, "the file to be begun")
        (self.directory / "out.nc").write_text("precious")
        self.assertEqual(process.wait(PATIENCE), 1)
        self.assertEqual((self.directory / "out.nc").read_text(), "precious")

    def test_decompositions_that_were_saved_before_stay(self):
        for pattern in "block", "roundrobin":
            self.bench("--shape", 4, "--clients", 2, "--vars", 1, "--decomp", pattern, "--save-decompositions", "maps")
        saved = []
        for path in (self.directory / "maps").iterdir():
            with open_raw(path) as file:
                saved.append(file["map"][:].tolist())
        self.assertEqual(sorted(saved), [[[0, 1], [2, 3]], [[0, 2], [1, 3]]])


class Interrupted(OverwritingTest):
    def begin(self, output):
        process = self.start("bench", *SMALL, "--frames", 100000, "--compute-ms", 20, "--output", output)
        partial = self.directory / "out.nc.partial"
        wait_for(lambda: partial.exists() and partial.stat().st_size > 0, "values to be written")
        return process, partial

    def interrupt(self, process):
        process.send_signal(signal.SIGTERM)
        self.assertEqual(process.wait(PATIENCE), 143)

    def test_a_partial_file_that_took_the_name_stays(self):
        process, partial = self.begin("out.nc")
        self.make_data("other.nc").rename(partial)
        self.interrupt(process)
        with open_raw(partial) as file:
            self.assertEqual(file["v"][:].tolist(), [1, 2, 3, 4])

    def test_the_partial_file_is_the_one_beside_a_links_target(self):
        (self.directory / "link.nc").symlink_to("out.nc")
        self.make_data("link.nc.partial")
        self.interrupt(self.begin("link.nc")[0])
        self.assertEqual(self.files(), ["link.nc", "link.nc.partial"])
