"""The rule for closes in the background, on storage that stalls or fails."""
from intercept_harness import InterceptTest, on_ranks, python

MEETING = """
from mpi4py import MPI
meet = MPI.COMM_WORLD.Barrier
"""


class FaultyStorage(InterceptTest):
    def run_ranks(self, script, status=0):
        """With netCDF-C loaded from the start, as it is in a compiled model."""
        preload = 'LD_PRELOAD="$LD_PRELOAD:libnetcdf.so" exec "$@"'
        return self.intercept(*on_ranks(3, "sh", "-c", preload, "sh", *python(MEETING + script)), status=status)

    def test_a_close_returns_while_storage_stalls_and_no_pointer_gets_ahead_of_it(self):
        self.use_faulty_storage("slow", "stall")
        self.intercept(*python("""
write('restart.nc', 7)
netcdf, program, file = ctypes.CDLL('libnetcdf.so', ctypes.RTLD_GLOBAL), ctypes.CDLL(None), ctypes.c_int()
assert program.nc_open(b'restart.nc', 1, ctypes.byref(file)) == 0  # netCDF4 would look for the file first
assert netcdf.nc_put_var_int(file, 0, (ctypes.c_int * 2000)(*[8] * 2000)) == 0 and netcdf.nc_close(file) == 0
assert bare.access(b'restart.nc', 0) != 0
bare.unlink(b'stall')
open('pointer', 'w').close()
assert bare.access(b'restart.nc', 0) == 0"""))
        self.assert_holds("restart.nc", 8)

    def test_no_pointer_gets_ahead_of_the_files_of_other_ranks(self):
        self.use_faulty_storage("slow", "stall")
        self.run_ranks("""
if rank > 0:
    write(f'{rank}.nc', rank)
meet()
if rank == 0:
    assert bare.access(b'1.nc', 0) != 0 and bare.access(b'2.nc', 0) != 0
    bare.unlink(b'stall')
    open('pointer', 'w').close()
    assert bare.access(b'1.nc', 0) == 0 and bare.access(b'2.nc', 0) == 0
meet()""")

    def test_a_reader_that_syncs_finds_what_another_rank_has_synced(self):
        self.use_faulty_storage("slow")
        self.run_ranks("""
if rank == 0:
    file = netCDF4.Dataset('a.nc', 'w', format='NETCDF3_CLASSIC')
    file.createVariable('v', 'i4', [file.createDimension('time', None)])
    file.sync()
meet()
if rank > 0:
    file = netCDF4.Dataset('a.nc', 'rs')
for record in range(5):
    if rank == 0:
        file['v'][record] = record
        file.sync()
    meet()
    file.sync()
    assert file['v'][record] == record
    meet()
file.close()""")

    def test_after_a_failed_close_no_pointer_is_written(self):
        self.use_faulty_storage("fail-flush")
        result = self.intercept(*python("write('restart.nc', 8); open('pointer', 'w')"), status=1)
        self.assertIn("earlier output has failed", result.stderr)
        self.assertFalse({"pointer", "restart.nc"} & set(self.files()))

    def test_after_one_ranks_close_has_failed_no_other_rank_stores_a_file(self):
        self.use_faulty_storage()
        for directory in "bad", "good":
            (self.directory / directory).mkdir()
        for fault in "stall", "fail-flush":
            (self.directory / "bad" / fault).touch()
        self.run_ranks("""
if rank == 2:
    write('bad/history.nc', 1)
meet()
if rank < 2:
    write(f'good/{rank}.nc', 2)
meet()
bare.unlink(b'bad/stall')""", status=1)
        self.assertEqual(list((self.directory / "good").glob("*.nc")), [])
