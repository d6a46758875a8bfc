"""What programs do with netCDF-C besides writing one file."""
import os
import subprocess

from harness import open_raw
from intercept_harness import PROGRAMS, InterceptTest, on_ranks, python


class Habits(InterceptTest):
    def test_a_program_without_netcdf_runs_as_before_and_the_summary_says_so(self):
        result = self.intercept("sh", "-c", "echo text > a && mv a b && cat b")
        self.assertEqual(result.stdout, "text\n")
        self.assertIn("no call that writes through netCDF-C or PnetCDF reached Millrace", result.stderr)

    def test_each_rank_writes_a_file_of_its_own_and_appends_to_it(self):
        result = self.intercept(*on_ranks(4, *python("""
write(f'{rank}.nc', 9, 'NETCDF4' if rank % 2 else 'NETCDF3_CLASSIC')
netCDF4.Dataset(f'{rank}.nc').close()
open(f'{rank}.log', 'w')
with netCDF4.Dataset(f'{rank}.nc', 'a') as file:
    file['v'][:] = file['v'][:] - 9 + rank""")))
        self.assertRegex(result.stderr, "(?s)stored as 8 files.*served 8 files")
        for rank in range(4):
            self.assert_holds(f"{rank}.nc", rank)

    def test_the_example_writes_what_it_writes_alone(self):
        self.intercept(*on_ranks(2, PROGRAMS / "netcdf_model", "served.nc"))
        self.millrace("run", "--", *on_ranks(2, PROGRAMS / "netcdf_model", "alone.nc"))
        self.assert_same_file("alone.nc", "served.nc")

    def test_open_mpi_passes_it_on_to_the_ranks_that_it_starts_by_ssh(self):
        ssh = self.temporary / "ssh"
        ssh.write_text('#!/bin/sh\nshift\nexec env -i PATH="$PATH" sh -c "$*"\n')
        ssh.chmod(0o700)
        self.environment |= {"OMPI_MCA_plm_rsh_agent": str(ssh), "OMPI_MCA_oob_tcp_if_include": "lo"}
        launcher = subprocess.run([os.environ["MPIEXEC"], "--version"], capture_output=True, text=True, check=False)
        if " 4." not in launcher.stdout:
            self.skipTest("only Open MPI 4 starts its daemons over loopback")
        for flags, variables in [(["-x", "PATH"], {}), ([], {"OMPI_MCA_mca_base_env_list": "PATH"})]:
            self.environment |= variables
            result = self.intercept(*on_ranks(1, "-H", "127.0.0.2", *flags, *python("write('a.nc', 1)")))
            self.assertIn("served 1 file", result.stderr)

    def test_threads_write_a_file_each(self):
        self.intercept(*python("""
import threading
def rewrite(file, value):
    for _ in range(50):
        file['v'][:] = value
        file.sync()
files = [write(f'{n}.nc', -1, 'NETCDF3_CLASSIC', close=False) for n in range(4)]
threads = [threading.Thread(target=rewrite, args=(file, n)) for n, file in enumerate(files)]
for action in threading.Thread.start, threading.Thread.join:
    list(map(action, threads))
for file in files:
    file.close()"""))
        for number in range(4):
            self.assert_holds(f"{number}.nc", number)

    def test_a_file_that_was_replaced_at_once_opens_as_the_later_one(self):
        self.intercept(*python("""
write('a.nc', 1)
with write('a.nc', 2, close=False) as file:
    file.createGroup('g')
with netCDF4.Dataset('a.nc', 'a') as file:
    assert list(file.groups) == ['g'] and file['v'][0] == 2"""))

    def test_a_file_that_a_rule_has_compressed_can_be_handed_over(self):
        self.intercept(*python("""
file = write('a.nc', 1, 'NETCDF3_CLASSIC', close=False)
netCDF4.Dataset('a.nc').close()
file['v'][:] = 2
file.close()"""), flags=["--file", '{match="*.nc", compression="deflate:1"}'])
        self.assert_holds("a.nc", 2)

    def test_a_coordinate_that_is_renamed_under_a_rule_keeps_its_values(self):
        self.intercept(*python("""
with write('a.nc', 1, 'NETCDF3_CLASSIC', close=False) as file:
    file.createVariable('x', 'f4', ['x'])[:] = 2
    file.renameVariable('v', 'earlier')
    file.renameDimension('x', 'v')
    file.renameVariable('x', 'v')"""), flags=["--file", '{match="*.nc", compression="deflate:1"}'])
        self.assert_holds("a.nc", 2)

    def test_a_new_file_that_is_renamed_while_it_is_open_is_the_new_one(self):
        self.intercept(*python("""
write('a.nc', 1)
with write('a.nc', 2, close=False):
    os.rename('a.nc', 'b.nc')
os.mkdir('d')
with write('d/c.nc', 3, close=False):
    os.rename('d', 'e')
with write('f.nc', 4, close=False):
    assert os.path.exists('f.nc')"""))
        for path, value in {"b.nc": 2, "e/c.nc": 3, "f.nc": 4}.items():
            self.assert_holds(path, value)

    def test_a_fill_value_of_another_type_is_stored_as_nco_makes_it(self):
        self.intercept(*python("""
with netCDF4.Dataset('a.nc', 'w') as file:
    file.createDimension('x', 2)
    file.createVariable('v', 'f4', ['x'], fill_value=-1)[:] = [1, 3]"""))
        self.intercept("ncpdq", "a.nc", "b.nc")
        self.millrace("run", "--", "ncpdq", "--history", "a.nc", "c.nc")
        with open_raw(self.directory / "b.nc") as served, open_raw(self.directory / "c.nc") as alone:
            self.assertEqual(list(served["v"][:]), list(alone["v"][:]))

    def test_a_close_that_refuses_its_definitions_keeps_the_earlier_values(self):
        self.intercept(*python("""
write('a.nc', 1, 'NETCDF3_CLASSIC')
netcdf, program, file = ctypes.CDLL('libnetcdf.so', ctypes.RTLD_GLOBAL), ctypes.CDLL(None), ctypes.c_int()
assert program.nc_open(b'a.nc', 1, ctypes.byref(file)) == 0
netcdf.nc_put_var_int(file, 0, (ctypes.c_int * 2000)(*[2] * 2000))
netcdf.nc_redef(file)
for name in b'large', b'larger':
    netcdf.nc_def_var(file, name, 6, 3, (ctypes.c_int * 3)(), None)
assert netcdf.nc_close(file) == -62
write('b.nc', 3)"""))
        self.assert_holds("a.nc", 2)
        self.assert_holds("b.nc", 3)

    def test_a_directory_that_is_removed_through_descriptors_has_no_pending_file(self):
        self.intercept(*python("import shutil; os.mkdir('d'); write('d/a.nc', 1); shutil.rmtree('d')"))
        self.assertEqual(self.files(), [])

    def test_a_rule_by_path_compresses_a_classic_file(self):
        self.intercept(*python("write('a.nc', 1, 'NETCDF3_CLASSIC')"),
                       flags=["--file", '{match="*.nc", compression="deflate:1"}'])
        self.assert_holds("a.nc", 1)
        with open_raw(self.directory / "a.nc") as file:
            self.assertTrue(file["v"].filters()["zlib"])

    def test_a_file_is_handed_over_with_its_values_at_its_first_user_type(self):
        result = self.intercept(*python("""
file = write('a.nc', 3, close=False)
group = file.createGroup('g')
group.createVariable('e', group.createEnumType('u1', 'kind', {'a': 1, 'b': 255}), ['x'])[:] = 1
file.close()"""))
        self.assertIn("netCDF-C itself wrote 1 file with a user-defined type", result.stderr)
        self.assert_holds("a.nc", 3)
        with open_raw(self.directory / "a.nc") as file:
            self.assertEqual(set(file["g/e"][:]), {1})

    def test_a_second_handle_or_a_descriptor_sees_what_was_written(self):
        self.intercept(*python("""
first = write('a.nc', 4, 'NETCDF3_CLASSIC', close=False)
first.sync()
assert netCDF4.Dataset('a.nc')['v'][0] == 4
with open('b.nc', 'w+b') as held:
    write('b.nc', 5, 'NETCDF3_CLASSIC')
    assert held.read(3) == b'CDF'"""))

    def test_what_a_program_leaves_open_is_stored_unless_it_fails(self):
        leave = "file = write('a.nc', {}, close=False); ctypes.CDLL(None).exit({})"
        self.intercept(*python(leave.format(6, 0)))
        self.assert_holds("a.nc", 6)
        self.intercept(*python(leave.format(7, 3)), status=3)
        self.assert_holds("a.nc", 6)

    def test_a_forked_child_writes_by_itself(self):
        self.intercept(*python("""
write('parent.nc', 1)
if os.fork() == 0:
    write('child.nc', 2)
    os._exit(0)
assert os.wait()[1] == 0"""))
        self.assert_holds("child.nc", 2)

    def test_a_missing_directory_is_reported_by_the_call(self):
        result = self.intercept(*python("write('no/a.nc', 1, 'NETCDF3_CLASSIC')"), status=1)
        self.assertIn("FileNotFoundError", result.stderr)
