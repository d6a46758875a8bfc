! What the Fortran modules call in C.
module millrace_pio_c
  use, intrinsic :: iso_c_binding
  use pio_types, only: pio_max_name
  implicit none

  integer, parameter :: name_room = pio_max_name + 1

  ! `count` numbers, or `count` strings of `length` characters.
  type, bind(c) :: buffer_t
    type(c_ptr) :: first
    integer(c_size_t) :: count, length
    integer(c_int) :: xtype
  end type

  ! The C interface.
  interface
    integer(c_int) function PIOc_free_iosystem(iosysid) bind(c, name="PIOc_free_iosystem")
      import
      integer(c_int), value :: iosysid
    end function
    integer(c_int) function PIOc_iosystem_is_active(iosysid, active) bind(c, name="PIOc_iosystem_is_active")
      import
      integer(c_int), value :: iosysid
      logical(c_bool) :: active
    end function
    integer(c_int) function PIOc_get_numiotasks(iosysid, count) bind(c, name="PIOc_get_numiotasks")
      import
      integer(c_int), value :: iosysid
      integer(c_int) :: count
    end function
    integer(c_int) function PIOc_iotask_rank(iosysid, rank) bind(c, name="PIOc_iotask_rank")
      import
      integer(c_int), value :: iosysid
      integer(c_int) :: rank
    end function
    integer(c_int) function PIOc_iotype_available(iotype) bind(c, name="PIOc_iotype_available")
      import
      integer(c_int), value :: iotype
    end function
    integer(c_int) function PIOc_set_hint(iosysid, hint, value) bind(c, name="PIOc_set_hint")
      import
      integer(c_int), value :: iosysid
      character(kind=c_char), intent(in) :: hint(*), value(*)
    end function
    integer(c_int) function PIOc_strerror(status, text) bind(c, name="PIOc_strerror")
      import
      integer(c_int), value :: status
      character(kind=c_char) :: text(*)
    end function
    integer(c_int) function PIOc_Set_IOSystem_Error_Handling(iosysid, method) &
        bind(c, name="PIOc_Set_IOSystem_Error_Handling")
      import
      integer(c_int), value :: iosysid, method
    end function
    integer(c_int) function PIOc_createfile(iosysid, ncid, iotype, path, mode) bind(c, name="PIOc_createfile")
      import
      integer(c_int), value :: iosysid, mode
      integer(c_int) :: ncid
      integer(c_int), intent(in) :: iotype
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function PIOc_openfile(iosysid, ncid, iotype, path, mode) bind(c, name="PIOc_openfile")
      import
      integer(c_int), value :: iosysid, mode
      integer(c_int) :: ncid
      integer(c_int), intent(in) :: iotype
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function PIOc_redef(ncid) bind(c, name="PIOc_redef")
      import
      integer(c_int), value :: ncid
    end function
    integer(c_int) function PIOc_enddef(ncid) bind(c, name="PIOc_enddef")
      import
      integer(c_int), value :: ncid
    end function
    integer(c_int) function PIOc_sync(ncid) bind(c, name="PIOc_sync")
      import
      integer(c_int), value :: ncid
    end function
    integer(c_int) function PIOc_closefile(ncid) bind(c, name="PIOc_closefile")
      import
      integer(c_int), value :: ncid
    end function
    integer(c_int) function PIOc_deletefile(iosysid, path) bind(c, name="PIOc_deletefile")
      import
      integer(c_int), value :: iosysid
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function PIOc_File_is_Open(ncid) bind(c, name="PIOc_File_is_Open")
      import
      integer(c_int), value :: ncid
    end function
    integer(c_int) function PIOc_set_fill(ncid, mode, former) bind(c, name="PIOc_set_fill")
      import
      integer(c_int), value :: ncid, mode
      integer(c_int) :: former
    end function
    integer(c_int) function PIOc_inq(ncid, ndims, nvars, natts, unlimited) bind(c, name="PIOc_inq")
      import
      integer(c_int), value :: ncid
      integer(c_int) :: ndims, nvars, natts, unlimited
    end function
    integer(c_int) function PIOc_def_dim(ncid, name, length, dimid) bind(c, name="PIOc_def_dim")
      import
      integer(c_int), value :: ncid
      character(kind=c_char), intent(in) :: name(*)
      integer(c_long_long), value :: length
      integer(c_int) :: dimid
    end function
    integer(c_int) function PIOc_inq_dim(ncid, dimid, name, length) bind(c, name="PIOc_inq_dim")
      import
      integer(c_int), value :: ncid, dimid
      character(kind=c_char) :: name(*)
      integer(c_long_long) :: length
    end function
    integer(c_int) function PIOc_inq_dimid(ncid, name, dimid) bind(c, name="PIOc_inq_dimid")
      import
      integer(c_int), value :: ncid
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int) :: dimid
    end function
    integer(c_int) function PIOc_def_var(ncid, name, xtype, ndims, dimids, varid) bind(c, name="PIOc_def_var")
      import
      integer(c_int), value :: ncid, xtype, ndims
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), intent(in) :: dimids(*)
      integer(c_int) :: varid
    end function
    integer(c_int) function PIOc_inq_varid(ncid, name, varid) bind(c, name="PIOc_inq_varid")
      import
      integer(c_int), value :: ncid
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int) :: varid
    end function
    integer(c_int) function PIOc_inq_varname(ncid, varid, name) bind(c, name="PIOc_inq_varname")
      import
      integer(c_int), value :: ncid, varid
      character(kind=c_char) :: name(*)
    end function
    integer(c_int) function PIOc_inq_vartype(ncid, varid, xtype) bind(c, name="PIOc_inq_vartype")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: xtype
    end function
    integer(c_int) function PIOc_inq_varndims(ncid, varid, ndims) bind(c, name="PIOc_inq_varndims")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: ndims
    end function
    integer(c_int) function PIOc_inq_vardimid(ncid, varid, dimids) bind(c, name="PIOc_inq_vardimid")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: dimids(*)
    end function
    integer(c_int) function PIOc_inq_varnatts(ncid, varid, natts) bind(c, name="PIOc_inq_varnatts")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: natts
    end function
    integer(c_int) function PIOc_def_var_chunking(ncid, varid, storage, chunks) &
        bind(c, name="PIOc_def_var_chunking")
      import
      integer(c_int), value :: ncid, varid, storage
      integer(c_long_long), intent(in) :: chunks(*)
    end function
    integer(c_int) function PIOc_inq_var_chunking(ncid, varid, storage, chunks) &
        bind(c, name="PIOc_inq_var_chunking")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: storage
      integer(c_long_long) :: chunks(*)
    end function
    integer(c_int) function PIOc_def_var_deflate(ncid, varid, shuffle, deflate, level) &
        bind(c, name="PIOc_def_var_deflate")
      import
      integer(c_int), value :: ncid, varid, shuffle, deflate, level
    end function
    integer(c_int) function PIOc_inq_var_deflate(ncid, varid, shuffle, deflate, level) &
        bind(c, name="PIOc_inq_var_deflate")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: shuffle, deflate, level
    end function
    integer(c_int) function PIOc_def_var_zstandard(ncid, varid, level) bind(c, name="PIOc_def_var_zstandard")
      import
      integer(c_int), value :: ncid, varid, level
    end function
    integer(c_int) function PIOc_inq_filter_avail(ncid, id) bind(c, name="PIOc_inq_filter_avail")
      import
      integer(c_int), value :: ncid, id
    end function
    integer(c_int) function PIOc_def_var_quantize(ncid, varid, method, bits) &
        bind(c, name="PIOc_def_var_quantize")
      import
      integer(c_int), value :: ncid, varid, method, bits
    end function
    integer(c_int) function PIOc_inq_var_quantize(ncid, varid, method, bits) &
        bind(c, name="PIOc_inq_var_quantize")
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: method, bits
    end function
    integer(c_int) function PIOc_inq_att(ncid, varid, name, xtype, length) bind(c, name="PIOc_inq_att")
      import
      integer(c_int), value :: ncid, varid
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int) :: xtype
      integer(c_long_long) :: length
    end function
    integer(c_int) function PIOc_inq_attname(ncid, varid, number, name) bind(c, name="PIOc_inq_attname")
      import
      integer(c_int), value :: ncid, varid, number
      character(kind=c_char) :: name(*)
    end function
    integer(c_int) function PIOc_InitDecomp(iosysid, xtype, ndims, lengths, held, map, ioid, rearranger, &
        iostart, iocount) bind(c, name="PIOc_InitDecomp")
      import
      integer(c_int), value :: iosysid, xtype, ndims, held
      integer(c_int), intent(in) :: lengths(*), rearranger
      integer(c_long_long), intent(in) :: map(*)
      integer(c_int) :: ioid
      type(c_ptr), value :: iostart, iocount
    end function
    integer(c_int) function PIOc_InitDecomp_ReadOnly(iosysid, xtype, ndims, lengths, held, map, ioid, &
        rearranger, iostart, iocount) bind(c, name="PIOc_InitDecomp_ReadOnly")
      import
      integer(c_int), value :: iosysid, xtype, ndims, held
      integer(c_int), intent(in) :: lengths(*), rearranger
      integer(c_long_long), intent(in) :: map(*)
      integer(c_int) :: ioid
      type(c_ptr), value :: iostart, iocount
    end function
    integer(c_int) function PIOc_InitDecomp_bc(iosysid, xtype, ndims, lengths, start, count, ioid) &
        bind(c, name="PIOc_InitDecomp_bc")
      import
      integer(c_int), value :: iosysid, xtype, ndims
      integer(c_int), intent(in) :: lengths(*)
      integer(c_long_long), intent(in) :: start(*), count(*)
      integer(c_int) :: ioid
    end function
    integer(c_int) function PIOc_get_local_array_size(ioid) bind(c, name="PIOc_get_local_array_size")
      import
      integer(c_int), value :: ioid
    end function
    integer(c_int) function PIOc_freedecomp(iosysid, ioid) bind(c, name="PIOc_freedecomp")
      import
      integer(c_int), value :: iosysid, ioid
    end function
    integer(c_int) function PIOc_write_nc_decomp(iosysid, path, mode, ioid, title, history, fortran_order) &
        bind(c, name="PIOc_write_nc_decomp")
      import
      integer(c_int), value :: iosysid, mode, ioid, fortran_order
      character(kind=c_char), intent(in) :: path(*), title(*), history(*)
    end function
    integer(c_int) function PIOc_setframe(ncid, varid, frame) bind(c, name="PIOc_setframe")
      import
      integer(c_int), value :: ncid, varid, frame
    end function
    integer(c_int) function PIOc_advanceframe(ncid, varid) bind(c, name="PIOc_advanceframe")
      import
      integer(c_int), value :: ncid, varid
    end function
    integer(c_int) function PIOc_set_rearr_opts(iosysid, comm_type, direction, handshake_out, isend_out, &
        pending_out, handshake_in, isend_in, pending_in) bind(c, name="PIOc_set_rearr_opts")
      import
      integer(c_int), value :: iosysid, comm_type, direction, pending_out, pending_in
      logical(c_bool), value :: handshake_out, isend_out, handshake_in, isend_in
    end function
    integer(c_int) function PIOc_set_blocksize(bytes) bind(c, name="PIOc_set_blocksize")
      import
      integer(c_int), value :: bytes
    end function
    integer(c_long_long) function PIOc_set_buffer_size_limit(bytes) bind(c, name="PIOc_set_buffer_size_limit")
      import
      integer(c_long_long), value :: bytes
    end function
    integer(c_int) function PIOc_copy_att(from_ncid, from_varid, name, to_ncid, to_varid) bind(c, name="PIOc_copy_att")
      import
      integer(c_int), value :: from_ncid, from_varid, to_ncid, to_varid
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function PIOc_set_log_level(level) bind(c, name="PIOc_set_log_level")
      import
      integer(c_int), value :: level
    end function
    integer(c_int) function PIOc_set_global_log_level(iosysid, level) bind(c, name="PIOc_set_global_log_level")
      import
      integer(c_int), value :: iosysid, level
    end function
    integer(c_int) function PIOc_set_chunk_cache(iosysid, iotype, bytes, slots, preemption) &
        bind(c, name="PIOc_set_chunk_cache")
      import
      integer(c_int), value :: iosysid, iotype
      integer(c_long_long), value :: bytes, slots
      real(c_float), value :: preemption
    end function
    integer(c_int) function PIOc_get_chunk_cache(iosysid, iotype, bytes, slots, preemption) &
        bind(c, name="PIOc_get_chunk_cache")
      import
      integer(c_int), value :: iosysid, iotype
      integer(c_long_long) :: bytes, slots
      real(c_float) :: preemption
    end function
    integer(c_int) function PIOc_set_var_chunk_cache(ncid, varid, bytes, slots, preemption) &
        bind(c, name="PIOc_set_var_chunk_cache")
      import
      integer(c_int), value :: ncid, varid
      integer(c_long_long), value :: bytes, slots
      real(c_float), value :: preemption
    end function
    integer(c_int) function PIOc_get_var_chunk_cache(ncid, varid, bytes, slots, preemption) &
        bind(c, name="PIOc_get_var_chunk_cache")
      import
      integer(c_int), value :: ncid, varid
      integer(c_long_long) :: bytes, slots
      real(c_float) :: preemption
    end function
  end interface

  ! bridge.cpp. These take Fortran's ids, communicators and order of dimensions.
  interface
    integer(c_int) function millrace_pio_init(comm, num_iotasks, stride, base, rearranger, iosysid) bind(c)
      import
      integer(c_int), value :: comm, num_iotasks, stride, base, rearranger
      integer(c_int) :: iosysid
    end function
    integer(c_int) function millrace_pio_init_async(world, io_count, io_ranks, count, sizes, column, ranks, &
        io_comm, comms, rearranger, iosysids) bind(c)
      import
      integer(c_int), value :: world, io_count, count, column, rearranger
      integer(c_int), intent(in) :: io_ranks(*), sizes(*), ranks(*)
      integer(c_int) :: io_comm, comms(*), iosysids(*)
    end function
    integer(c_int) function millrace_pio_init_from_comms(world, count, comms, io_comm, rearranger, iosysids) &
        bind(c)
      import
      integer(c_int), value :: world, count, io_comm, rearranger
      integer(c_int), intent(in) :: comms(*)
      integer(c_int) :: iosysids(*)
    end function
    integer(c_int) function millrace_pio_decompose(iosysid, xtype, ndims, lengths, held, map, ioid, rearranger) bind(c)
      import
      integer(c_int), value :: iosysid, xtype, ndims, held, rearranger
      integer(c_int), intent(in) :: lengths(*), map(*)
      integer(c_int) :: ioid
    end function
    integer(c_int) function millrace_pio_write_map(path, ndims, lengths, held, map, comm) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int), value :: ndims, comm
      integer(c_int), intent(in) :: lengths(*)
      integer(c_long_long), value :: held
      integer(c_long_long), intent(in) :: map(*)
    end function
    integer(c_int) function millrace_pio_read_map(path, ndims, lengths, held, map, comm) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int) :: ndims
      type(c_ptr) :: lengths, map
      integer(c_long_long) :: held
      integer(c_int), value :: comm
    end function
    integer(c_int) function millrace_pio_put_att(ncid, varid, name, values) bind(c)
      import
      integer(c_int), value :: ncid, varid
      character(kind=c_char), intent(in) :: name(*)
      type(buffer_t), intent(in) :: values
    end function
    integer(c_int) function millrace_pio_get_att(ncid, varid, name, values) bind(c)
      import
      integer(c_int), value :: ncid, varid
      character(kind=c_char), intent(in) :: name(*)
      type(buffer_t), intent(in) :: values
    end function
    integer(c_int) function millrace_pio_get_fill(ncid, varid, no_fill, value) bind(c)
      import
      integer(c_int), value :: ncid, varid
      integer(c_int) :: no_fill
      type(buffer_t), intent(in) :: value
    end function
    integer(c_int) function millrace_pio_put(ncid, varid, starts, start, counts, count, values) bind(c)
      import
      integer(c_int), value :: ncid, varid, starts, counts
      integer(c_int), intent(in) :: start(*), count(*)
      type(buffer_t), intent(in) :: values
    end function
    integer(c_int) function millrace_pio_get(ncid, varid, starts, start, counts, count, values) bind(c)
      import
      integer(c_int), value :: ncid, varid, starts, counts
      integer(c_int), intent(in) :: start(*), count(*)
      type(buffer_t), intent(in) :: values
    end function
    integer(c_int) function millrace_pio_copy(from_ncid, from_varid, to_ncid, to_varid) bind(c)
      import
      integer(c_int), value :: from_ncid, from_varid, to_ncid, to_varid
    end function
    integer(c_int) function millrace_pio_write(ncid, varid, ioid, values, fill) bind(c)
      import
      integer(c_int), value :: ncid, varid, ioid
      type(buffer_t), intent(in) :: values
      type(c_ptr), value :: fill
    end function
    integer(c_int) function millrace_pio_read(ncid, varid, ioid, values) bind(c)
      import
      integer(c_int), value :: ncid, varid, ioid
      type(buffer_t), intent(in) :: values
    end function
    ! For a subroutine that has no status to return: prints the cause, if `status` is a failure.
    subroutine millrace_pio_report(status) bind(c)
      import
      integer(c_int), value :: status
    end subroutine
    subroutine millrace_pio_abort() bind(c)
    end subroutine
    subroutine c_free(memory) bind(c, name="free")
      import
      type(c_ptr), value :: memory
    end subroutine
  end interface

contains

  pure function to_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1) :: to_c
    to_c = trim(text) // c_null_char
  end function

  pure function from_c(text)
    character(*), intent(in) :: text
    character(len(text)) :: from_c
    from_c = text(:index(text // c_null_char, c_null_char) - 1)
  end function

  ! The id that a C call gave, or -1 if it failed.
  pure integer function fortran_id(id, status)
    integer, intent(in) :: id, status
    fortran_id = -1
    if (status == 0) fortran_id = id + 1
  end function
end module
