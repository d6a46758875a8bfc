! A model that knows only ParallelIO's Fortran interface. It runs on four ranks and checks what comes back;
! test_fortran.py judges the files.
program model
  use mpi
  use pio
  use pio_kinds, only: i2, r4, r8
  use pio_support, only: piodie
  implicit none

  integer, parameter :: nx = 2, ny = 4, nz = 3, offset = pio_offset_kind
  type(iosystem_desc_t) :: system
  type(io_desc_t) :: rows
  integer :: rank, status
  character(20) :: scenario

  call mpi_init(status)
  call mpi_comm_rank(mpi_comm_world, rank, status)
  call get_command_argument(1, scenario)
  select case (scenario)
  case ("history")
    call start()
    call write_history("classic.nc", pio_iotype_pnetcdf)
    call read_history("classic.nc")
    call write_history("netcdf4.nc", pio_iotype_netcdf4p)
    call read_history("netcdf4.nc")
    call map_file()
    call errors()
    call pio_freedecomp(system, rows)
    call pio_finalize(system, status)
    call ok(status, "finalize")
  case ("roms")
    call io_task_that_computes_on()
  case ("scorpio")
    call scorpio_names()
  case ("components")
    call components()
  case default
    call piodie("model.f90", 7, "no scenario " // trim(scenario) // " among", 2)
  end select
  call mpi_finalize(status)

contains

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) call piodie("model.f90", 0, "wrong: " // what, mpirank=rank)
  end subroutine

  subroutine ok(outcome, what)
    integer, intent(in) :: outcome
    character(*), intent(in) :: what
    call expect(outcome == pio_noerr, what)
  end subroutine

  ! Each rank has one y. Its values are their own positions, from 1.
  function positions()
    integer :: positions(nx, nz), x, z
    positions = reshape([((x + nx * rank + nx * ny * (z - 1), x = 1, nx), z = 1, nz)], [nx, nz])
  end function

  subroutine start()
    call pio_init(rank, mpi_comm_world, 2, 0, 2, pio_rearr_subset, system, base=1)
    call expect(pio_iam_iotask(system) .eqv. mod(rank, 2) == 1, "I/O tasks")
    call pio_initdecomp(system, pio_double, [nx, ny, nz], pack(positions(), .true.), rows)
  end subroutine

  subroutine write_history(path, iotype)
    character(*), intent(in) :: path
    integer, intent(in) :: iotype
    type(file_desc_t) :: file
    type(var_desc_t) :: field, mask, names, date, step, table
    integer :: x, y, z, time, letters, frame
    real(r8) :: with_halo(0:nx + 1, nz)

    call ok(pio_createfile(system, file, iotype, path // "   ", ior(pio_clobber, pio_64bit_data)), "create")
    call ok(pio_def_dim(file, "x", nx, x), "x")
    call ok(pio_def_dim(file%fh, "y", int(ny, offset), y), "y")
    call ok(pio_def_dim(file, "z", nz, z), "z")
    call ok(pio_def_dim(file, "time", pio_unlimited, time), "time")
    call ok(pio_def_dim(file, "letters", 5, letters), "letters")
    call ok(pio_def_var(file, "field", pio_real, [x, y, z, time], field), "field")
    call ok(pio_def_var(file, "mask", pio_short, [x, y, z], mask), "mask")
    call ok(pio_def_var(file, "names", pio_char, [letters, x], names), "names")
    call ok(pio_def_var(file, "date", pio_char, [letters, time], date), "date")
    call ok(pio_def_var(file, "step", pio_int, step), "step")
    call ok(pio_def_var(file%fh, "table", pio_double, [x, z], table%varid), "table")
    call ok(pio_put_att(file, field, "units", "K    "), "units")
    call ok(pio_put_att(file, field, "_FillValue", -1.0_r4), "fill")
    call ok(pio_put_att(file, pio_global, "levels", [1.5_r8, 2.5_r8]), "levels")
    call ok(pio_put_att(file%fh, pio_global, "blank", " "), "blank")
    if (iotype == pio_iotype_netcdf4p) then
      call ok(pio_def_var_chunking(file, field, 0, [nx, ny, 1, 1]), "chunks")
      call ok(pio_inq_filter_avail(file, 1), "the deflate filter")
      call ok(pio_def_var_deflate(file, field, 1, 1, 3), "deflate")
    end if
    call ok(pio_enddef(file), "enddef")

    with_halo = -99
    do frame = 1, 2
      with_halo(1:nx, :) = 100 * frame + positions()
      call pio_setframe(file, field, int(frame, offset))
      call pio_write_darray(file, field, rows, with_halo(1:nx, :), status, fillval=-1.0_r8)
      call ok(status, "write")
      call ok(pio_put_var(file, date, [1, frame], "day " // achar(iachar("0") + frame)), "put date")
    end do
    call pio_write_darray(file, mask, rows, reshape(int(positions(), i2), [1, nx, 1, 1, nz, 1, 1]), status)
    call ok(status, "write of rank 7")
    call ok(pio_put_var(file, names, ["Oslo ", "Li ma"]), "put names")
    call ok(pio_put_var(file, step%varid, rank), "put step")
    call ok(pio_put_var(file, table, reshape([1, 2, 3, 4, 5, 6], [nx, nz])), "put table")
    call ok(pio_put_var(file, table, [2, 2], [1, 2], [40.0_r4, 60.0_r4]), "put slab")
    call ok(pio_put_var(file, table, [1, 3], 50.0_r8), "put one")
    call pio_syncfile(file)
    call pio_closefile(file)
    call expect(.not. pio_file_is_open(file), "closed")
  end subroutine

  subroutine read_history(path)
    character(*), intent(in) :: path
    type(file_desc_t) :: file
    type(var_desc_t) :: field, other
    type(io_desc_t) :: halo
    integer :: variables, unlimited, length, ndims, dimids(pio_max_var_dims), xtype, no_fill, ends(3), row(2, nz)
    integer(offset) :: count
    real(r4) :: fill, with_halo(0:nx + 1, nz)
    real(r8) :: levels(2)
    character(8) :: text
    character(5) :: names(nx)

    call ok(pio_openfile(system, file, pio_iotype_netcdf, path, pio_nowrite), "open")
    call ok(pio_inquire(file, nvariables=variables, unlimiteddimid=unlimited), "inquire")
    call ok(pio_inquire_dimension(file, unlimited, text, length), "dimension")
    call expect(variables == 6 .and. unlimited == 4 .and. text == "time" .and. length == 2, "the file")
    call ok(pio_inq_varid(file, "field", field), "varid")
    call ok(pio_inquire_variable(file, field, text, xtype, ndims, dimids), "variable")
    call expect(text == "field" .and. xtype == pio_real .and. all(dimids(:ndims) == [1, 2, 3, 4]), "the variable")
    call ok(pio_inq_var_fill(file, field, no_fill, fill), "fill")
    call ok(pio_inq_attname(file, field, 1, text), "attname")
    call ok(pio_inq_attlen(file, field, text, count), "attlen")
    call expect(fill == -1 .and. text == "units" .and. count == 1, "the attributes")
    call ok(pio_get_att(file, field, "units", text), "get units")
    call ok(pio_get_att(file, pio_global, "levels", levels), "get levels")
    call expect(text == "K" .and. all(levels == [1.5, 2.5]), "the attributes' values")

    with_halo = -99
    call pio_setframe(file, field, 2_offset)
    call pio_read_darray(file, field, rows, with_halo(1:nx, :), status)
    call expect(all(with_halo(1:nx, :) == 200 + positions()) .and. all(with_halo(0, :) == -99), "the read")
    call pio_initdecomp_readonly(system, pio_int, [nx, ny, nz], [1_offset, 0_offset, 24_offset], halo)
    ends = -99
    call pio_read_darray(file, field, halo, ends, status)
    call expect(all(ends == [201, 0, 224]), "the read of shared and skipped cells")
    call pio_freedecomp(file, halo)

    call ok(pio_inq_varid(file, "names", other), "names")
    call ok(pio_get_var(file, other, names), "get names")
    call expect(all(names == ["Oslo ", "Li ma"]), "the names")
    call ok(pio_inq_varid(file, "table", other), "table")
    row = 0
    call ok(pio_get_var(file, other, [2, 1], [1, nz], row(2, :)), "get slab")
    call ok(pio_get_var(file, other%varid, [1, 3], length), "get one")
    call expect(all(row(2, :) == [2, 40, 60]) .and. all(row(1, :) == 0) .and. length == 50, "the table")
    call pio_closefile(file)
  end subroutine

  subroutine map_file()
    integer :: ndims
    integer, pointer :: dims(:)
    integer(offset), pointer :: map(:)
    call pio_writedof("map.txt", [nx, ny, nz], int(pack(positions(), .true.), offset), mpi_comm_world)
    call pio_readdof("map.txt", ndims, dims, map, mpi_comm_world)
    call expect(ndims == 3 .and. all(dims == [nx, ny, nz]) .and. all(map == pack(positions(), .true.)), "the map")
    deallocate (dims, map)
  end subroutine

  subroutine errors()
    type(file_desc_t) :: file
    type(var_desc_t) :: variable
    integer :: former, too_few(2)
    character(pio_max_name) :: message
    character(3) :: short

    call pio_seterrorhandling(system, pio_bcast_error, former)
    call expect(former == pio_internal_error, "the default handling")
    call expect(pio_openfile(system, file, pio_iotype_pnetcdf, "absent.nc") == 2, "a missing file")
    call expect(.not. pio_file_is_open(file), "not open")
    call ok(pio_openfile(system, file, pio_iotype_pnetcdf, "classic.nc"), "open")
    variable%varid = 77
    status = pio_inq_varid(file, "absent", variable)
    call expect(status == -49 .and. variable%varid == 77, "a missing variable")
    call ok(pio_strerror(status, message), "strerror")
    call expect(index(message, "No such variable") == 1 .and. index(message, "'absent'") > 0, "the message")
    call ok(pio_inq_varid(file, "mask", variable), "mask")
    call expect(pio_get_var(file, variable, too_few) == -36, "a buffer that is too short")
    call pio_read_darray(file, variable, rows, too_few, status)
    call expect(status == -36, "an array that is too short")
    call ok(pio_inq_varid(file, "date", variable), "date")
    call ok(pio_get_var(file, variable, short), "text that is cut")
    call expect(short == "day", "the cut text")
    call pio_closefile(file)
    call pio_deletefile(system, "undeletable.nc")  ! has no status to return, so it prints the cause
  end subroutine

  ! Rank 3 is set aside for I/O.
  subroutine components()
    type(iosystem_desc_t) :: systems(2)
    type(file_desc_t) :: file
    type(var_desc_t) :: variable
    integer :: comms(2), io_comm, mine, n, held
    call pio_init(systems, mpi_comm_world, [2, 1], reshape([2, 0, 1, -1], [2, 2]), [3], pio_rearr_box, comms, io_comm)
    call expect((io_comm /= mpi_comm_null) .eqv. rank == 3, "the I/O communicator")
    if (rank == 3) return
    mine = merge(2, 1, rank == 1)
    call mpi_comm_size(comms(mine), held, status)
    call mpi_comm_rank(comms(mine), n, status)
    call pio_initdecomp(systems(mine), pio_int, [held], [n + 1_offset], [1_offset], rows)
    call ok(pio_createfile(systems(mine), file, pio_iotype_netcdf, merge("pair.nc", "lone.nc", mine == 1)), "create")
    call ok(pio_def_dim(file, "n", held, n), "n")
    call ok(pio_def_var(file, "rank", pio_int, [n], variable), "rank")
    call pio_write_darray(file, variable, rows, [rank], status)
    call pio_closefile(file)
    call pio_finalize(systems(mine), status)
  end subroutine

  ! As ROMS does, every rank goes on with the compute communicator.
  subroutine io_task_that_computes_on()
    type(iosystem_desc_t) :: systems(1)
    integer :: comms(1), io_comm, held
    call pio_init(systems, mpi_comm_world, [3], reshape([1, 2, 3], [3, 1]), [0], pio_rearr_box, comms, io_comm)
    call mpi_comm_size(comms(1), held, status)
    call expect(rank /= 0 .and. held == 3, "a compute rank")
    call pio_finalize(systems(1), status)
  end subroutine

  subroutine scorpio_names()
    use pio_nf_utils, only: copy_pio_var
    type(file_desc_t) :: files(2)
    type(var_desc_t) :: variables(2)
    integer, parameter :: iotypes(2) = [pio_iotype_adios, pio_iotype_hdf5]
    integer(offset) :: former
    integer :: f, dims(2)
    call pio_set_buffer_size_limit(5_offset)
    call pio_set_buffer_size_limit(-1_offset, prev_limit=former)
    call expect(former == 5 .and. achar(pio_fill_char) == c_null_char, "the limit and the fill")
    call pio_init(rank, mpi_comm_world, 1, 0, 1, pio_rearr_any, system)
    do f = 1, 2
      call ok(pio_createfile(system, files(f), iotypes(f), merge("from.nc", "copy.nc", f == 1)), "create")
      call ok(pio_def_dim(files(f), "x", 2, dims(1)), "x")
      call ok(pio_def_dim(files(f), "time", pio_unlimited, dims(2)), "time")
      call ok(pio_def_var(files(f), "v", pio_int, dims, variables(f)), "v")
    end do
    call ok(pio_put_att(files(1), variables(1), "units", "m"), "units")
    call ok(pio_put_var(files(1), variables(1), [1, 1], [2, 2], [1, 2, 3, 4]), "values")
    call ok(pio_copy_att(files(1), variables(1)%varid, "units", files(2), pio_global), "copy the units")
    call copy_pio_var(files(1), files(2), variables(1), variables(2), [2, 2])
    call pio_finalize(system, status)
  end subroutine
end program
