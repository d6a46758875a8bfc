"""bench: the file that it writes, and the figures that it gives."""
import itertools
import os
import pty
import signal
import subprocess

import numpy as np

from harness import DATA_MODELS, MILLRACE, PATIENCE, CommandTest, attributes, open_raw, ramp, text_map, wait_for


class Joined(CommandTest):
    server_flags = ["--aggregators", "3"]

    def test_every_pattern_gives_the_ramp(self):
        variety = zip(itertools.cycle(DATA_MODELS), itertools.cycle(["int", "float", "double"]))
        cases = itertools.product(["box", "subset"], ["block", "roundrobin", "tile", "random"])
        for (rearranger, pattern), (format_name, type_name) in zip(cases, variety):
            with self.subTest(rearranger=rearranger, pattern=pattern, format=format_name, type=type_name):
                self.bench("--decomp", pattern, "--rearranger", rearranger, "--format", format_name, "--type",
                           type_name, "--shape", "3x101x97", "--clients", 3, "--vars", 4, "--frames", 5, "--read")
                self.assert_ramp((3, 101, 97), variables=4, frames=5)
                with self.output() as file:
                    self.assertEqual(file.data_model, DATA_MODELS[format_name])
                    self.assertEqual(file["var0000"].dtype, {"int": "i4", "float": "f4", "double": "f8"}[type_name])

    def test_the_ramp_wraps_and_its_records_share_memory(self):
        for pattern in ["block", "roundrobin"]:
            result = self.bench("--decomp", pattern, "--shape", 1100000, "--clients", 2, "--vars", 2, "--frames", 4,
                                "--type", "int")
            self.assert_ramp((1100000,), variables=2, frames=4)
            self.assertLess(result["client_values_mib"] * 2**20, result["bytes"] / 2 / 3)

    def test_the_figures_agree_with_each_other(self):
        result = self.bench("--shape", "50x40", "--vars", 3, "--frames", 2, "--compute-ms", 50, "--read")
        self.assertEqual((result["bytes"], result["clients"], result["aggregators"]), (3 * 2 * 2000 * 8, 4, 3))
        self.assertEqual(result["file_bytes"], (self.directory / "out.nc").stat().st_size)
        self.assertAlmostEqual(result["write_mb_s"] * result["write_s"], result["bytes"] / 1e6)
        self.assertLessEqual(result["blocked_s"], result["write_s"] - 0.1)
        for key in ["blocked_s", "setup_s", "raw_mb_s", "read_mb_s", "client_peak_rss_mib", "aggregator_peak_rss_mib"]:
            self.assertGreater(result[key], 0, key)

    def test_a_terminal_gets_a_progress_bar_unless_json_is_asked_for(self):
        for flags, shown in [([], True), (["--json"], False)]:
            screen, terminal = pty.openpty()
            subprocess.run([MILLRACE, "bench", "--shape", "10", *flags], cwd=self.directory, env=self.environment,
                           stdout=subprocess.DEVNULL, stderr=terminal, timeout=PATIENCE, check=True)
            os.write(terminal, b"end\n")
            with open(screen, "rb") as lines, open(terminal, "wb"):
                self.assertEqual(b"100%" in lines.readline(), shown)

    def test_many_clients_to_a_process_and_more_clients_than_cells(self):
        for transport in ["ipc", "tcp", "shm"]:
            result = self.bench("--clients", 40, "--processes", 3, "--shape", "5x7", "--decomp", "tile", "--vars", 2,
                                "--frames", 2, "--transport", transport, "--read")
            self.assertEqual(result["client_processes"], 3)
            self.assert_ramp((5, 7), variables=2, frames=2)

    def test_a_crowd_of_clients(self):
        clients = int(os.environ.get("BENCH_CLIENTS", 100))
        self.bench("--clients", clients, "--processes", 4, "--shape", "3x100x100", "--decomp", "tile", "--vars", 2,
                   "--frames", 2)
        self.assert_ramp((3, 100, 100), variables=2, frames=2)

    def test_a_decomposition_file_gives_shape_clients_and_holes(self):
        (self.directory / "map.dat").write_text(text_map((2, 3), [[5, -1, 0], [], [1, 2]]))
        self.assertEqual(self.bench("--decomp", "map.dat", "--vars", 2, "--frames", 2, "--read")["clients"], 3)
        self.assert_ramp((2, 3), variables=2, frames=2, held=np.array([[1, 1, 1], [0, 0, 1]]))
        self.refused("bench", "--decomp", "map.dat", "--clients", 2, saying="is for 3 ranks, but --clients is 2")
        self.refused("bench", "--decomp", "map.dat", "--shape", "7", saying="has the shape 2x3")

    def test_the_smooth_field_is_the_same_however_it_is_written(self):
        fields, sizes = [], []
        for flags in [["--decomp", "random"], ["--decomp", "tile", "--compression", "deflate:1"],
                      ["--compression", "deflate", "--keep-bits", 8]]:
            result = self.bench("--field", "smooth", "--shape", "4x100x120", "--vars", 1, "--frames", 2, "--read",
                                "--stripe-size", 1, *flags)
            sizes.append(result["file_bytes"])
            with self.output() as file:
                fields.append(file["var0000"][:])
        np.testing.assert_array_equal(fields[0], fields[1])
        np.testing.assert_allclose(fields[2], fields[0], rtol=2**-9)
        self.assertLess(np.abs(np.diff(fields[0])).mean(), fields[0].std() / 10)
        self.assertGreater(sizes[0], sizes[1])
        self.assertGreater(sizes[1], 3 * sizes[2])

    def test_like_takes_a_files_definitions(self):
        with open_raw(self.directory / "template.nc", "w") as template:
            template.title = "ocean"
            for name, length in [("t", None), ("y", 20), ("x", 30)]:
                template.createDimension(name, length)
            template.createVariable("depth", "i2", ("y", "x")).units = "m"
            template.createVariable("salt", "f4", ("t", "y", "x"), fill_value=-1.0)
            template.createVariable("t", "f8", ("t",))
            template.createVariable("g", "f8", ())
        self.bench("--like", "template.nc", "--frames", 3, "--read")
        with open_raw(self.directory / "template.nc") as template, self.output() as file:
            self.assertEqual((file.data_model, file.title), ("NETCDF4", "ocean"))
            for name, variable in template.variables.items():
                self.assertEqual(attributes(file[name]), attributes(variable))
            np.testing.assert_array_equal(file["depth"][:], ramp((20, 30), 0, 0))
            np.testing.assert_array_equal(file["salt"][:], [ramp((20, 30), 1, record) for record in range(3)])
            np.testing.assert_array_equal(file["t"][:], [ramp((), 2, record) for record in range(3)])
        self.refused("bench", "--like", "template.nc", "--output", "template.nc", saying="the template and the output")

    def test_what_cannot_work_is_refused_before_anything_is_written(self):
        for flags, words, status in [
            (["--shape", "25x"], "--shape: '25x' is not a shape", 2),
            (["--shape", "4x0"], "cannot have the length 0", 2),
            (["--shape", "4000000000x4000000000"], "beyond the limit", 2),
            (["--clients", "-1"], "--clients: '-1' is not a whole number", 2),
            (["--type", "char"], "not a type of number", 2),
            (["--decomp", "blokc"], "neither block, roundrobin, tile, random nor a file", 1),
            (["--format", "cdf5", "--compression", "deflate"], "--compression needs netcdf4", 1),
            (["--format", "cdf2", "--shape", "700000000", "--vars", 2], "(?i)var000.*CDF-?5", 1),
            (["--shape", "1000000x1000000x100"], "would take .* of this machine's", 1),
        ]:
            self.refused("bench", *flags, saying=words, status=status)
        self.assertEqual(self.files(), [])


class Alone(CommandTest):
    def test_it_prints_a_table_and_leaves_nothing(self):
        result = self.millrace("bench", "--shape", "100x100", "--vars", 1, "--aggregators", 2)
        self.assertRegex(result.stdout, r"(?s)1 variable x.*through 2 aggregators.*write +[0-9.]+ MB/s.*raw pwrite")
        self.assertEqual(result.stderr, "")
        self.assertEqual(self.files(), [])

    def test_a_missing_directory_is_named(self):
        self.refused("bench", "--shape", "10", "--output", "no/out.nc", saying="no/out.nc.*No such file")

    def test_a_cell_claimed_twice_is_an_error_and_the_old_file_stays(self):
        (self.directory / "map.dat").write_text(text_map((4,), [[0, 1], [1, 2]]))
        self.bench("--shape", 10, "--vars", 1, "--frames", 1)
        self.refused("bench", "--decomp", "map.dat", "--output", "out.nc", saying="index 1")
        self.assertEqual(self.files(), ["map.dat", "out.nc"])
        self.assert_ramp((10,), variables=1, frames=1)

    def test_an_interrupt_leaves_nothing(self):
        process = self.start("bench", "--shape", "10", "--frames", 100000, "--compute-ms", 20)
        wait_for(self.files, "the file to be begun")
        process.send_signal(signal.SIGTERM)
        self.assertEqual(process.wait(PATIENCE), 143)
        self.assertEqual(self.files(), [])
