! A model in Fortran. Its argument names a scenario; common.py makes the input and judges the output.
module scenarios
  use, intrinsic :: iso_fortran_env
  use millrace
  implicit none

  type(millrace_connection) :: io
  integer :: stat, waits = 0
  character(300) :: errmsg

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what

    if (.not. holds) then
      write (error_unit, *) "wrong: ", what
      error stop 1
    end if
  end subroutine

  subroutine expect_failure(code, words)
    integer, intent(in) :: code
    character(*), intent(in) :: words

    call expect(stat == code .and. index(errmsg, words) > 0, "expected '" // words // "', got: " // trim(errmsg))
    errmsg = ""
  end subroutine

  ! This rank's half of the 6 x 4 grid, in an array (0:5, 5).
  type(millrace_decomposition) function my_tile()
    my_tile = io%decomposition([6, 4], millrace_box([3 * io%rank() + 1, 1], [3, 4], halo=[1, 0], halo_after=[2, 1]))
  end function

  subroutine write_decomposed(file, x, y, time)
    type(millrace_file), intent(in) :: file
    type(millrace_dimension), intent(in) :: x, y, time
    type(millrace_decomposition) :: cells
    type(millrace_variable) :: v
    real(real64) :: values(0:5, 5)
    integer :: indices(12), i, j

    v = file%add_variable("tiles", millrace_real32, [x, y, time], fill_value=-99, chunks=[6, 2, 1], &
                          compression=millrace_compression(millrace_deflate, 4, shuffle=.false.))
    call v%set_attribute("valid_range", [-1.5d0, 200d0])
    cells = my_tile()
    values = reshape([((i - 1 + 3 * io%rank() + 6 * j, i=0, 5), j=0, 4)], shape(values))
    call v%write(cells, values, 1)
    call v%write(cells, values + 100, record=3)

    indices = [(2 * i + io%rank() + 1, i=0, 11)]
    cells = io%decomposition([6, 4], merge(0, indices, indices == 24), rearranger=millrace_rearranger_subset)
    v = file%add_variable("forecast/dealt", millrace_real64, [x, y])
    call v%set_chunks([3, 4])
    call v%set_compression(millrace_compression(millrace_deflate))
    call v%write(cells, indices - 1)
    call cells%save("map.nc")
    call cells%free()
  end subroutine

  ! One decomposition of 6 x 4 serves windows of frames, and every other column of a level of a record.
  subroutine transfer_regions()
    type(millrace_file) :: file
    type(millrace_variable) :: frames, records
    type(millrace_decomposition) :: cells
    real(real64) :: values(0:5, 5)
    integer :: expected(0:5, 5), again(0:5, 5), i, j

    cells = my_tile()
    file = io%open("regions.nc", mode=millrace_mode_append)
    frames = file%variable("frames")
    records = file%variable("records")

    values = 0
    again = 0
    expected = 0
    expected(1:3, 1:4) = reshape([((80 + 8 * j + 1 + 3 * io%rank() + i, i=1, 3), j=1, 4)], [3, 4])
    call frames%read(cells, values, start=[3, 2, 3], count=[6, 4, 1])
    call expect(all(nint(values) == expected), "a region")
    call frames%write(cells, values, start=[2, 1, 2], count=[6, 4, 1])
    call records%write(cells, values, count=[6, 4, 1, 1])
    call records%write(cells, values, start=int([1, 1, 3, 2], int64), stride=int([2, 1, 1, 1], int64))
    call records%read(cells, again, start=[1, 1, 3, 2], stride=[2, 1, 1, 1])
    call expect(all(again == expected), "a region with a stride")
    again = 0
    call frames%read(cells, again, int([2, 1, 2], int64), int([6, 4, 1], int64))
    call expect(all(again == expected), "a region of int64")

    call frames%write(cells, values, start=[1, 1, 4], count=[6, 4, 1], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_bounds, "frames")
    call frames%write(cells, values, start=[0, 1, 1], count=[6, 4, 1], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_bounds, "start counts from 1")
    call frames%read(cells, values, start=[1, 1], count=[6, 4, 1], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "differ in size")
    call records%write(cells, values, 1, stat, errmsg, start=[1, 1, 1, 1], count=[6, 4, 1, 1])
    call expect_failure(millrace_error_invalid, "either a record")
    call file%close()
  end subroutine

  subroutine put_values(file, x, y)
    type(millrace_file), intent(in) :: file
    type(millrace_dimension), intent(in) :: x, y
    type(millrace_variable) :: v
    character(8) :: fill

    v = file%add_variable("slab", millrace_int16, [x, y], fill_value=-1.0)
    call v%put_all(reshape([1, 2, 3, 4, 5, 6], [3, 2]), start=[1, 2], count=[3, 2], stride=[2, 1])
    call v%put(70 + io%rank(), start=[5 + io%rank(), 4], count=[1, 1])
    v = file%add_variable("names", millrace_string, [y], fill_value="none")
    call v%put_all([character(12) :: "Oslo", "", "São Paulo"], count=[3])
    call v%get_fill_value(fill)
    call expect(fill == "none", "the fill of strings")
    v = file%add_variable("rows", millrace_text, [x, y])
    call v%put(merge("ab      ", "cdefgh  ", io%rank() == 0), start=[1, io%rank() + 1], count=[6, 1])
    v = file%add_variable("scalar", millrace_int64)
    call v%put_all(2_int64**40 + 1)
    v = file%add_variable("rounded", millrace_real32, [y], keep_bits=9)
    call expect(v%keep_bits() == 9, "keep_bits")
    call v%set_keep_bits(2)
    call v%put_all([3.1, 3.1, 2.9, 3.0])
  end subroutine

  subroutine write_files()
    type(millrace_file) :: file
    type(millrace_group) :: group
    type(millrace_dimension) :: x, y, time
    type(millrace_variable) :: v
    type(millrace_pending) :: pending
    character(40) :: padded
    logical :: published

    padded = "out.nc"
    file = io%create(padded, format=millrace_netcdf4)
    padded = "a test"
    call file%set_attribute("title   ", padded)
    call file%set_attribute("draft", "")
    call file%set_attribute("sources", ["ship  ", "buoy 7"])
    call file%remove_attribute("draft")
    group = file%add_group("forecast")
    call group%set_attribute("member", 3)
    time = file%add_dimension("time", millrace_unlimited)
    y = file%add_dimension("y", 4_int64)
    x = file%add_dimension("x", 6)
    call write_decomposed(file, x, y, time)
    call put_values(file, x, y)
    call file%sync_async(pending)
    do while (.not. pending%ready())
    end do
    call pending%wait()
    call file%close_async()

    file = io%create("classic.nc", format=millrace_cdf2, publish_at_sync=.true., header_reserve=0, stripe_size=1, &
                     hints=["romio_ds_write=disable  "])
    v = file%add_variable("v", millrace_int32)
    call file%sync()
    inquire (file="classic.nc", exist=published)
    call expect(published, "publish_at_sync")
    call file%close_async(pending)
    call pending%wait()
    file = io%open("classic.nc", mode=millrace_mode_append)
    call file%set_attribute("appended", "yes")
    call file%close()

    file = io%create("abandoned.nc")
    call file%sync()
    call file%abandon()
  end subroutine

  subroutine read_attributes(file, tiles)
    type(millrace_file), intent(in) :: file
    type(millrace_variable), intent(in) :: tiles
    type(millrace_line), allocatable :: lines(:)
    type(millrace_group), allocatable :: groups(:)
    character(20) :: text
    real :: range(2)
    integer(int8) :: small(2)

    lines = file%attribute_names()
    call expect(size(lines) == 2 .and. lines(2)%text == "sources", "attribute_names")
    lines = file%attribute_strings("sources")
    call expect(len(lines(1)%text) == 4 .and. lines(2)%text == "buoy 7", "attribute_strings")
    call file%get_attribute("title", text)
    call expect(text == "from netCDF-C" .and. text == file%attribute_text("title"), "the title")
    call file%get_attribute("title", text(:4), stat, errmsg)
    call expect_failure(millrace_error_range, "has 13 characters")
    call tiles%get_attribute("valid_range", range)
    call expect(all(range == [-1.5, 300.0]) .and. tiles%attribute_size("valid_range") == 2, "valid_range")
    call expect(tiles%attribute_type("valid_range") == millrace_real64, "attribute_type")
    call expect(tiles%has_attribute("valid_range") .and. .not. tiles%has_attribute("units"), "has_attribute")
    call tiles%get_attribute("valid_range", small, stat, errmsg)
    call expect_failure(millrace_error_range, "does not fit")
    call tiles%get_fill_value(range(1))
    groups = [file%groups(), file%group("forecast")]
    call groups(2)%get_attribute("member", range(2))
    call expect(all(range == [-99, 3]) .and. groups(1)%name() == "forecast", "the fill value and the group")
  end subroutine

  subroutine read_definitions(file, tiles)
    type(millrace_file), intent(in) :: file
    type(millrace_variable), intent(in) :: tiles
    type(millrace_dimension), allocatable :: dimensions(:)
    type(millrace_dimension) :: x
    type(millrace_variable), allocatable :: variables(:)
    type(millrace_compression) :: compression

    call expect(file%path() == "in.nc" .and. file%format() == millrace_netcdf4 .and. file%is_open(), "the file")
    call expect(file%has_group("forecast") .and. file%has_dimension("y") .and. .not. file%has_variable("y"), "has")
    call expect(tiles%name() == "tiles" .and. tiles%type() == millrace_int16 .and. tiles%has_records(), "tiles")
    call expect(all(tiles%shape() == [6, 4, 2]) .and. all(tiles%chunks() == [3, 2, 1]), "shape and chunks")
    compression = tiles%compression()
    call expect(compression%codec == millrace_deflate .and. compression%level == 5 .and. .not. compression%shuffle, &
                "compression")
    dimensions = tiles%dimensions()
    x = file%dimension("x")
    call expect(dimensions(1)%id() == x%id() .and. x%id() == size(file%dimensions()), "the first dimension")
    call expect(dimensions(3)%name() == "time" .and. dimensions(3)%is_unlimited() .and. dimensions(3)%length() == 2, &
                "the last dimension")
    variables = file%variables()
    call expect(variables(3)%id() == 3 .and. variables(3)%unsupported() == "compound", "the compound")
  end subroutine

  subroutine read_file()
    type(millrace_file) :: file
    type(millrace_variable) :: tiles, names
    type(millrace_decomposition) :: cells
    type(millrace_line), allocatable :: lines(:)
    type(millrace_statistics) :: statistics
    character(10) :: cities(4)
    integer :: values(0:5, 5), pair(2)

    file = io%open("in.nc")
    tiles = file%variable("tiles")
    call read_definitions(file, tiles)
    call read_attributes(file, tiles)

    cells = my_tile()
    call expect(cells%local_size() == 30 .and. all(cells%shape() == [6, 4]), "the decomposition")
    values = 7
    call tiles%read(cells, values, record=2_int64)
    call expect(values(0, 1) == 7 .and. all([values(1, 1), values(3, 4)] == [200, 220] + 3 * io%rank()), "read")
    cells = io%decomposition([6_int64, 4_int64], [millrace_box([6, 4], [1, 1]), millrace_box([2, 1], [1, 1])])
    call tiles%read(cells, pair, record=1)
    call expect(all(pair == [23, 1]), "two boxes")
    call tiles%get_all(pair, start=[6, 1, 2], stride=[1, 2, 1])
    call expect(all(pair == [205, 217]) .and. tiles%count(start=[6, 1, 2]) == 4, "get_all")

    names = file%variable("names")
    call names%get_all(cities)
    call expect(all(cities == [character(10) :: "Oslo", "", "São Paulo", "Lima"]), "strings")
    lines = names%get_strings_all(count=[1])
    call expect(lines(1)%text == "Oslo", "get_strings_all")
    if (io%rank() == 1) then
      lines = names%get_strings(start=[4_int64])
      call names%get(cities(2), start=[4])
      call expect(size(lines) == 1 .and. lines(1)%text == "Lima" .and. cities(2) == "Lima", "get_strings")
      call names%get(cities(1)(:3), start=[4], stat=stat, errmsg=errmsg)
      call expect_failure(millrace_error_range, "room for 3")
      call names%get(cities(:2), stat=stat, errmsg=errmsg)
      call expect_failure(millrace_error_invalid, "4 strings")
    end if
    statistics = io%statistics()
    call expect(io%aggregators() == 2 .and. statistics%bytes_read >= 24 .and. statistics%bytes_written == 0, "counts")
  end subroutine

  ! `field` is its place in common.py's forcing.nc.
  subroutine expect_field(file, cells, field, record)
    type(millrace_file), intent(in) :: file
    type(millrace_decomposition), intent(in) :: cells
    integer, intent(in) :: field
    integer, intent(in), optional :: record
    character(*), parameter :: names(3) = ["u   ", "v   ", "area"]
    type(millrace_variable) :: v
    integer :: values(0:5, 5), first, i, j

    v = file%variable(names(field))
    first = 1000 * (field - 1) + 3 * io%rank()
    if (present(record)) then
      first = first + 100 * (record - 1)
      call v%read(cells, values, record)
    else
      call v%read(cells, values)
    end if
    call expect(all(values(1:3, 1:4) == reshape([((first + i + 6 * j, i=0, 2), j=0, 3)], [3, 4])), names(field))
  end subroutine

  ! Rank 1 begins its read after rank 0 has ended its own, so a read that waits for all ranks never ends.
  subroutine expect_local(file, cells, field, record)
    use mpi, only: MPI_Barrier, MPI_COMM_WORLD
    type(millrace_file), intent(in) :: file
    type(millrace_decomposition), intent(in) :: cells
    integer, intent(in) :: field
    integer, intent(in), optional :: record
    integer :: error

    if (io%rank() == 1) call MPI_Barrier(MPI_COMM_WORLD, error)
    call expect_field(file, cells, field, record)
    if (io%rank() == 0) call MPI_Barrier(MPI_COMM_WORLD, error)
  end subroutine

  subroutine read_ahead()
    type(millrace_file) :: file
    type(millrace_decomposition) :: cells, freed
    integer :: i

    cells = my_tile()
    file = io%open("forcing.nc", read_ahead=.true.)
    call expect_field(file, cells, 1, 1)
    do i = 1, 5
      call expect_local(file, cells, mod(i, 2) + 1, i / 2 + 1)
    end do
    call file%close()

    stat = -1
    file = io%open("forcing.nc", millrace_mode_read, 0, ["romio_ds_read=disable"], stat, errmsg)
    call expect(stat == millrace_ok, "stat by position")
    call file%prefetch(cells, 3)
    call file%prefetch(cells, record=1_int64)
    call file%prefetch(cells, 4)
    call file%prefetch(cells)
    call expect_local(file, cells, 2, 3)
    call expect_local(file, cells, 3)
    call expect_local(file, cells, 1, 1)

    freed = my_tile()
    call freed%free()
    call file%prefetch(freed, 1, stat, errmsg)
    call expect_failure(millrace_error_invalid, "freed")
    do i = -1, 0
      call file%prefetch(cells, i, stat, errmsg)
      call expect_failure(millrace_error_bounds, "records count from 1")
    end do
    call file%prefetch(cells, 1.0, stat, errmsg)
    call expect_failure(millrace_error_invalid, "record must be an int32 or an int64")
    call expect_field(file, cells, 1, 2)
    call file%close()
    call file%prefetch(cells, stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "not open")
  end subroutine

  subroutine pass_arrays()
    type(millrace_file) :: file
    type(millrace_decomposition) :: cells
    type(millrace_dimension) :: n
    type(millrace_variable) :: v(3)
    integer :: ramp(128), i
    integer(int8) :: i8(128, 3)
    integer(int16) :: i16(128, 3)
    integer(int32) :: i32(128, 3)
    integer(int64) :: i64(128, 3)
    real(real32) :: r32(128, 3)
    real(real64) :: r64(128, 3)
    real :: r1(128), r2(2, 64), r3(2, 2, 32), r4(2, 2, 2, 16), r5(2, 2, 2, 2, 8), r6(2, 2, 2, 2, 2, 4)
    real :: r7(2, 2, 2, 2, 2, 2, 2), back(2, 2, 2, 2, 2, 2, 2)

    ramp = [(i, i=-64, 63)]
    file = io%create("out.nc")
    n = file%add_dimension("n", 128)
    cells = io%decomposition([128], [(int(i, int64), i=1, 128)])

    call define("int8")
    call v(1)%write(cells, int(ramp, int8))
    call v(2)%put(int(ramp, int8))
    call v(3)%put_all(int(ramp, int8))
    call v(1)%read(cells, i8(:, 1))
    call v(2)%get(i8(:, 2))
    call v(3)%get_all(i8(:, 3))
    call expect(all(i8 == spread(ramp, 2, 3)), "int8")

    call define("int16")
    call v(1)%write(cells, int(ramp, int16))
    call v(2)%put(int(ramp, int16))
    call v(3)%put_all(int(ramp, int16))
    call v(1)%read(cells, i16(:, 1))
    call v(2)%get(i16(:, 2))
    call v(3)%get_all(i16(:, 3))
    call expect(all(i16 == spread(ramp, 2, 3)), "int16")

    call define("int32")
    call v(1)%write(cells, int(ramp, int32))
    call v(2)%put(int(ramp, int32))
    call v(3)%put_all(int(ramp, int32))
    call v(1)%read(cells, i32(:, 1))
    call v(2)%get(i32(:, 2))
    call v(3)%get_all(i32(:, 3))
    call expect(all(i32 == spread(ramp, 2, 3)), "int32")

    call define("int64")
    call v(1)%write(cells, int(ramp, int64))
    call v(2)%put(int(ramp, int64))
    call v(3)%put_all(int(ramp, int64))
    call v(1)%read(cells, i64(:, 1))
    call v(2)%get(i64(:, 2))
    call v(3)%get_all(i64(:, 3))
    call expect(all(i64 == spread(ramp, 2, 3)), "int64")

    call define("real32")
    call v(1)%write(cells, real(ramp, real32))
    call v(2)%put(real(ramp, real32))
    call v(3)%put_all(real(ramp, real32))
    call v(1)%read(cells, r32(:, 1))
    call v(2)%get(r32(:, 2))
    call v(3)%get_all(r32(:, 3))
    call expect(all(r32 == spread(ramp, 2, 3)), "real32")

    call define("real64")
    call v(1)%write(cells, real(ramp, real64))
    call v(2)%put(real(ramp, real64))
    call v(3)%put_all(real(ramp, real64))
    call v(1)%read(cells, r64(:, 1))
    call v(2)%get(r64(:, 2))
    call v(3)%get_all(r64(:, 3))
    call expect(all(r64 == spread(ramp, 2, 3)), "real64")

    r1 = reshape(ramp, shape(r1))
    call define("rank1")
    call v(1)%write(cells, r1)
    r2 = reshape(ramp, shape(r2))
    call define("rank2")
    call v(1)%write(cells, r2)
    r3 = reshape(ramp, shape(r3))
    call define("rank3")
    call v(1)%write(cells, r3)
    r4 = reshape(ramp, shape(r4))
    call define("rank4")
    call v(1)%write(cells, r4)
    r5 = reshape(ramp, shape(r5))
    call define("rank5")
    call v(1)%write(cells, r5)
    r6 = reshape(ramp, shape(r6))
    call define("rank6")
    call v(1)%write(cells, r6)
    r7 = reshape(ramp, shape(r7))
    call define("rank7")
    call v(1)%write(cells, r7)
    call v(1)%read(cells, back)
    call expect(all(back == r7), "rank 7")
    call pass_sections(file)
    call pass_far_slabs()

  contains

    subroutine define(name)
      character(*), intent(in) :: name

      v(1) = file%add_variable(name // "_write", millrace_int32, [n])
      v(2) = file%add_variable(name // "_put", millrace_int32, [n])
      v(3) = file%add_variable(name // "_put_all", millrace_int32, [n])
    end subroutine
  end subroutine

  subroutine pass_far_slabs()
    integer(int64), parameter :: far = 5000000000_int64
    type(millrace_file) :: file
    type(millrace_variable) :: v
    integer :: back(3)

    file = io%create("far.nc", format=millrace_netcdf4)
    v = file%add_variable("v", millrace_int32, [file%add_dimension("particle", far)], fill_value=-1, chunks=[64], &
                          compression=millrace_compression(millrace_deflate))
    call v%put([7, 8], start=[far - 2], stride=[2_int64])
    call v%get_all(back, [far - 2], [3_int64])
    call expect(all(back == [7, -1, 8]) .and. v%count([2_int64]) == far - 1, "a slab beyond 2^32")
    call file%close()
  end subroutine

  subroutine pass_sections(file)
    type(millrace_file), intent(in) :: file
    type :: cell
      real(real64) :: salinity = 35
      real :: temperature
    end type
    type(cell), target :: column(4)
    real, pointer :: view(:)
    type(millrace_decomposition) :: cells
    type(millrace_dimension) :: four
    type(millrace_variable) :: v
    integer :: grid(4, 3), i, j
    character(2) :: letters(2)

    grid = reshape([((10 * j + i, i=1, 4), j=1, 3)], shape(grid))
    column%temperature = [5, 6, 7, 8]
    view => column%temperature
    four = file%add_dimension("four", 4)
    v = file%add_variable("sections", millrace_real64, [four, file%add_dimension("time", millrace_unlimited)])
    cells = io%decomposition([4], grid(:, 1) - 10)
    call v%write(cells, grid(2:4:2, 1:3:2), 1)
    call v%write(cells, grid(4:1:-1, 1), 2)
    call v%write(cells, column%temperature, 3)
    call v%put_all(view, start=[1, 4])
    call v%write(cells, transpose(grid(1:2, 1:2)), 5)

    call v%read(cells, grid(1:3:2, 2:3), 3)
    call expect(all(grid(:, 2) == [5, 22, 6, 24]) .and. all(grid(:, 3) == [7, 32, 8, 34]), "reading into a section")
    call v%get_all(view, start=[1, 2], count=[4, 1])
    call expect(all(column%temperature == [14, 13, 12, 11]) .and. all(column%salinity == 35), "a component")
    cells = io%decomposition([4], grid(1:0, 1))
    call v%read(cells, grid(1:0, :), 1)

    cells = io%decomposition([4], millrace_box([1], [4]))
    v = file%add_variable("letters", millrace_text, [four], fill_value="?")
    call v%write(cells, ["a ", "cd"])
    call v%read(cells, letters(2:1:-1))
    call expect(all(letters == ["cd", "a "]), "characters")
  end subroutine

  logical function stop_at_the_second_call()
    waits = waits + 1
    stop_at_the_second_call = waits == 2
  end function

  subroutine misuse_connections()
    type(millrace_connection) :: other
    type(millrace_file) :: file

    other = millrace_connect(contact="absent", timeout_ms=1, stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_connection, "absent")
    other = millrace_connect(contact="absent", while_waiting=stop_at_the_second_call, stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_interrupted, "while_waiting")
    call expect(waits == 2, "the calls of while_waiting")
    other = millrace_connect(staging=10_int64, stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "10 bytes")
    other = millrace_connect(staging=11, stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "11 bytes")
    other = millrace_connect(millrace_fresh_job_id(), rank=0, size=1, transport=millrace_transport_ipc)
    file = other%create("left.nc")
    call file%sync()
    call other%disconnect()
    call expect(.not. file%is_open(), "a file outlived its connection")
  end subroutine

  subroutine make_mistakes()
    type(millrace_file) :: file
    type(millrace_dimension) :: x, time
    type(millrace_variable) :: v
    type(millrace_decomposition) :: cells

    call file%sync(stat, errmsg)
    call expect_failure(millrace_error_invalid, "has not been set")
    file = io%create("absent/out.nc")
    call file%check(stat, errmsg)
    call expect_failure(millrace_error_not_found, "absent/out.nc")
    call file%abandon()

    file = io%create("out.nc", stat=stat, errmsg=errmsg)
    call expect(stat == millrace_ok .and. errmsg == "", "stat after a success")
    x = file%add_dimension("x", 3)
    time = file%add_dimension("time", millrace_unlimited)
    v = file%add_variable("v", millrace_int32, [x, time], chunks=[3], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "one length for each")
    v = file%add_variable("v", millrace_int32, [x, time], fill_value=.true., stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "a number or a string")
    v = file%add_variable("v", real32, [x, time], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "not a kind")
    v = file%add_variable("v", millrace_int32, [x, time])
    cells = io%decomposition([3], millrace_box([0], [3]), stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_bounds, "counts from 1")
    cells = io%decomposition([3], millrace_box([1], [3], halo=[1, 1]), stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "one entry for each")
    cells = io%decomposition([3], [4], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_bounds, "in C's terms")
    cells = io%decomposition([3], [1, 2, 3])
    call v%write(cells, [1, 2, 3], 0, stat, errmsg)
    call expect_failure(millrace_error_bounds, "records count from 1")
    call v%write(cells, [1, 2, 3], 1.0, stat, errmsg)
    call expect_failure(millrace_error_invalid, "record must be an int32 or an int64")
    call v%write(cells, [1, 2], 1, stat, errmsg)
    call expect_failure(millrace_error_invalid, "2 elements")
    call v%put(1, start=[0, 1], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_bounds, "start counts from 1")
    call v%put([1, 2], [2_int64, 1_int64], [2_int64, 1_int64], [huge(1_int64), 1_int64], stat, errmsg)
    call expect_failure(millrace_error_bounds, "with stride 9223372036854775807, pass the end")
    call v%put(1, start=[1, 1], count=[1], stat=stat, errmsg=errmsg)
    call expect_failure(millrace_error_invalid, "differ in size")
    call v%write(cells, [1, 2, 3], 1)
    call file%close()
    call v%write(cells, [1, 2, 3], 2, stat, errmsg)
    call expect_failure(millrace_error_invalid, "no open file")
    file = io%create("out.nc", clobber=.false.)
    call file%close(stat, errmsg)
    call expect_failure(millrace_error_exists, "out.nc")
    call misuse_connections()
  end subroutine
end module

program client
  use mpi
  use scenarios
  implicit none
  type(millrace_file) :: file
  character(10) :: scenario
  integer :: error

  call MPI_Init(error)
  io = millrace_connect(MPI_COMM_WORLD, job="test")
  call get_command_argument(1, scenario)
  select case (scenario)
  case ("write")
    call write_files()
  case ("read")
    call read_file()
  case ("ahead")
    call read_ahead()
  case ("regions")
    call transfer_regions()
  case ("arrays")
    call pass_arrays()
  case ("mistakes")
    call make_mistakes()
  case default
    write (error_unit, *) opens("absent.nc")
    print *, "went on"
  end select
  call io%finish()
  call MPI_Finalize(error)

contains

  logical function opens(path)
    character(*), intent(in) :: path

    file = io%open(path)
    opens = file%is_open()
  end function
end program
