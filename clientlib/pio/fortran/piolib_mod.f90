! I/O systems, files and decompositions.
module piolib_mod
  use millrace_pio_c
  use pio_kinds, only: i4, pio_offset_kind
  use pio_types
  implicit none
  private
  public :: pio_init, pio_finalize, pio_iosystem_is_active, pio_iam_iotask, pio_iotask_rank, pio_get_numiotasks, &
    pio_getnumiotasks, pio_iotype_available, pio_seterrorhandling, pio_set_hint, pio_set_rearr_opts, &
    pio_set_blocksize, pio_setdebuglevel, pio_createfile, pio_openfile, pio_syncfile, pio_closefile, &
    pio_deletefile, pio_file_is_open, pio_initdecomp, pio_initdecomp_readonly, pio_get_local_array_size, &
    pio_freedecomp, pio_setframe, pio_advanceframe

  interface pio_init
    module procedure init_together, init_from_ranks, init_from_comms
  end interface
  interface pio_getnumiotasks
    module procedure pio_get_numiotasks
  end interface
  interface pio_seterrorhandling
    module procedure handle_by_id, handle_in_system, handle_in_file
  end interface
  interface pio_initdecomp
    module procedure decompose, decompose_by_short_map, decompose_by_box
  end interface
  interface pio_freedecomp
    module procedure free_in_system, free_in_file
  end interface

contains

  subroutine init_together(comp_rank, comp_comm, num_iotasks, num_aggregator, stride, rearr, iosystem, base, &
      rearr_opts)
    integer, intent(in) :: comp_rank, comp_comm, num_iotasks, num_aggregator, stride, rearr
    type(iosystem_desc_t), intent(out) :: iosystem
    integer, intent(in), optional :: base
    type(pio_rearr_opt_t), intent(in), optional :: rearr_opts
    call millrace_pio_report( &
      millrace_pio_init(comp_comm, num_iotasks, stride, or_zero(base), rearr, iosystem%iosysid))
  end subroutine

  subroutine init_from_ranks(iosystem, incomm, procs_per_component, comp_proc_list, io_proc_list, rearranger, &
      comp_comm, io_comm)
    type(iosystem_desc_t), intent(out) :: iosystem(:)
    integer, intent(in) :: incomm, procs_per_component(:), comp_proc_list(:, :), io_proc_list(:), rearranger
    integer, intent(out) :: comp_comm(:), io_comm
    integer :: ids(size(procs_per_component)), comms(size(procs_per_component)), kept
    ids = -1
    call millrace_pio_report(millrace_pio_init_async(incomm, size(io_proc_list), io_proc_list, size(ids), &
      procs_per_component, size(comp_proc_list, 1), comp_proc_list, io_comm, comms, rearranger, ids))
    kept = min(size(ids), size(iosystem))
    iosystem(:kept)%iosysid = ids(:kept)
    kept = min(size(ids), size(comp_comm))
    comp_comm(:kept) = comms(:kept)
  end subroutine

  subroutine init_from_comms(iosystem, world_comm, comp_comms, io_comm, rearranger)
    type(iosystem_desc_t), intent(out) :: iosystem(:)
    integer, intent(in) :: world_comm, comp_comms(:), io_comm, rearranger
    integer :: ids(min(size(iosystem), size(comp_comms)))
    ids = -1
    call millrace_pio_report( &
      millrace_pio_init_from_comms(world_comm, size(ids), comp_comms, io_comm, rearranger, ids))
    iosystem(:size(ids))%iosysid = ids
  end subroutine

  subroutine pio_finalize(iosystem, ierr)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(out) :: ierr
    ierr = pio_noerr
    if (iosystem%iosysid /= -1) ierr = PIOc_free_iosystem(iosystem%iosysid)
  end subroutine

  subroutine pio_iosystem_is_active(iosystem, active)
    type(iosystem_desc_t), intent(in) :: iosystem
    logical, intent(out) :: active
    logical(c_bool) :: answer
    call millrace_pio_report(PIOc_iosystem_is_active(iosystem%iosysid, answer))
    active = answer
  end subroutine

  integer function pio_iotask_rank(iosystem) result(rank)
    type(iosystem_desc_t), intent(in) :: iosystem
    rank = -1
    call millrace_pio_report(PIOc_iotask_rank(iosystem%iosysid, rank))
  end function

  logical function pio_iam_iotask(iosystem)
    type(iosystem_desc_t), intent(in) :: iosystem
    pio_iam_iotask = pio_iotask_rank(iosystem) >= 0
  end function

  subroutine pio_get_numiotasks(iosystem, numiotasks)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(out) :: numiotasks
    call millrace_pio_report(PIOc_get_numiotasks(iosystem%iosysid, numiotasks))
  end subroutine

  logical function pio_iotype_available(iotype)
    integer, intent(in) :: iotype
    pio_iotype_available = PIOc_iotype_available(iotype) /= 0
  end function

  subroutine handle_by_id(iosysid, method, oldmethod)
    integer, intent(in) :: iosysid, method
    integer, intent(out), optional :: oldmethod
    integer :: former
    former = PIOc_Set_IOSystem_Error_Handling(iosysid, method)
    if (present(oldmethod)) oldmethod = former
  end subroutine

  subroutine handle_in_system(iosystem, method, oldmethod)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(in) :: method
    integer, intent(out), optional :: oldmethod
    call handle_by_id(iosystem%iosysid, method, oldmethod)
  end subroutine

  subroutine handle_in_file(file, method, oldmethod)
    type(file_desc_t), intent(in) :: file
    integer, intent(in) :: method
    integer, intent(out), optional :: oldmethod
    call handle_by_id(system_of(file), method, oldmethod)
  end subroutine

  subroutine pio_set_hint(iosystem, hint, hintval)
    type(iosystem_desc_t), intent(in) :: iosystem
    character(*), intent(in) :: hint, hintval
    call millrace_pio_report(PIOc_set_hint(iosystem%iosysid, to_c(hint), to_c(hintval)))
  end subroutine

  integer function pio_set_rearr_opts(ios, comm_type, fcd, enable_hs_c2i, enable_isend_c2i, max_pend_req_c2i, &
      enable_hs_i2c, enable_isend_i2c, max_pend_req_i2c) result(status)
    type(iosystem_desc_t), intent(in) :: ios
    integer, intent(in) :: comm_type, fcd, max_pend_req_c2i, max_pend_req_i2c
    logical, intent(in) :: enable_hs_c2i, enable_isend_c2i, enable_hs_i2c, enable_isend_i2c
    logical(c_bool) :: flags(4)
    flags = [enable_hs_c2i, enable_isend_c2i, enable_hs_i2c, enable_isend_i2c]
    status = PIOc_set_rearr_opts(ios%iosysid, comm_type, fcd, flags(1), flags(2), max_pend_req_c2i, flags(3), &
      flags(4), max_pend_req_i2c)
  end function

  subroutine pio_set_blocksize(blocksize)
    integer, intent(in) :: blocksize
    call millrace_pio_report(PIOc_set_blocksize(blocksize))
  end subroutine

  subroutine pio_setdebuglevel(level)
    integer, intent(in) :: level
    call millrace_pio_report(PIOc_set_log_level(level))
  end subroutine

  integer function pio_createfile(iosystem, file, iotype, fname, amode_in) result(status)
    type(iosystem_desc_t), intent(in), target :: iosystem
    type(file_desc_t), intent(out) :: file
    integer, intent(in) :: iotype
    character(*), intent(in) :: fname
    integer, intent(in), optional :: amode_in
    status = PIOc_createfile(iosystem%iosysid, file%fh, iotype, to_c(fname), or_zero(amode_in))
    file%iosystem => iosystem
  end function

  integer function pio_openfile(iosystem, file, iotype, fname, mode) result(status)
    type(iosystem_desc_t), intent(in), target :: iosystem
    type(file_desc_t), intent(out) :: file
    integer, intent(in) :: iotype
    character(*), intent(in) :: fname
    integer, intent(in), optional :: mode
    status = PIOc_openfile(iosystem%iosysid, file%fh, iotype, to_c(fname), or_zero(mode))
    file%iosystem => iosystem
  end function

  subroutine pio_syncfile(file)
    type(file_desc_t), intent(in) :: file
    call millrace_pio_report(PIOc_sync(file%fh))
  end subroutine

  ! No intent, because models pass files that they took with intent(in).
  subroutine pio_closefile(file)
    type(file_desc_t) :: file
    call millrace_pio_report(PIOc_closefile(file%fh))
    nullify (file%iosystem)
  end subroutine

  subroutine pio_deletefile(ios, fname, rc)
    type(iosystem_desc_t), intent(in) :: ios
    character(*), intent(in) :: fname
    integer, intent(out), optional :: rc
    integer :: status
    status = PIOc_deletefile(ios%iosysid, to_c(fname))
    if (present(rc)) then
      rc = status
    else
      call millrace_pio_report(status)
    end if
  end subroutine

  logical function pio_file_is_open(file)
    type(file_desc_t), intent(in) :: file
    pio_file_is_open = PIOc_File_is_Open(file%fh) /= 0
  end function

  subroutine decompose(iosystem, basepiotype, dims, compdof, iodesc, rearr, iostart, iocount)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(in) :: basepiotype, dims(:)
    integer(pio_offset_kind), intent(in) :: compdof(:)
    type(io_desc_t), intent(inout) :: iodesc
    integer, intent(in), optional :: rearr
    integer(pio_offset_kind), intent(in), optional :: iostart(:), iocount(:)
    call millrace_pio_report(PIOc_InitDecomp(iosystem%iosysid, basepiotype, size(dims), dims(size(dims):1:-1), &
      size(compdof), compdof, iodesc%ioid, or_zero(rearr)))
  end subroutine

  subroutine decompose_by_short_map(iosystem, basepiotype, dims, compdof, iodesc, rearr, iostart, iocount)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(in) :: basepiotype, dims(:)
    integer(i4), intent(in) :: compdof(:)
    type(io_desc_t), intent(inout) :: iodesc
    integer, intent(in), optional :: rearr
    integer(pio_offset_kind), intent(in), optional :: iostart(:), iocount(:)
    call millrace_pio_report(millrace_pio_decompose(iosystem%iosysid, basepiotype, size(dims), dims, size(compdof), &
      compdof, iodesc%ioid, or_zero(rearr)))
  end subroutine

  subroutine decompose_by_box(iosystem, basepiotype, dims, compstart, compcount, iodesc)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(in) :: basepiotype, dims(:)
    integer(pio_offset_kind), intent(in) :: compstart(:), compcount(:)
    type(io_desc_t), intent(out) :: iodesc
    integer :: n
    n = size(dims)
    call millrace_pio_report(PIOc_InitDecomp_bc(iosystem%iosysid, basepiotype, n, dims(n:1:-1), &
      compstart(n:1:-1) - 1, compcount(n:1:-1), iodesc%ioid))
  end subroutine

  subroutine pio_initdecomp_readonly(iosystem, basepiotype, dims, compdof, iodesc, rearr, iostart, iocount)
    type(iosystem_desc_t), intent(in) :: iosystem
    integer, intent(in) :: basepiotype, dims(:)
    integer(pio_offset_kind), intent(in) :: compdof(:)
    type(io_desc_t), intent(inout) :: iodesc
    integer, intent(in), optional :: rearr
    integer(pio_offset_kind), intent(in), optional :: iostart(:), iocount(:)
    call millrace_pio_report(PIOc_InitDecomp_ReadOnly(iosystem%iosysid, basepiotype, size(dims), &
      dims(size(dims):1:-1), size(compdof), compdof, iodesc%ioid, or_zero(rearr)))
  end subroutine

  integer function pio_get_local_array_size(iodesc)
    type(io_desc_t), intent(in) :: iodesc
    pio_get_local_array_size = PIOc_get_local_array_size(iodesc%ioid)
  end function

  subroutine free_in_system(ios, iodesc)
    type(iosystem_desc_t), intent(in) :: ios
    type(io_desc_t), intent(in) :: iodesc
    call millrace_pio_report(PIOc_freedecomp(ios%iosysid, iodesc%ioid))
  end subroutine

  subroutine free_in_file(file, iodesc)
    type(file_desc_t), intent(in) :: file
    type(io_desc_t), intent(in) :: iodesc
    call millrace_pio_report(PIOc_freedecomp(system_of(file), iodesc%ioid))
  end subroutine

  subroutine pio_setframe(file, vardesc, frame)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vardesc
    integer(pio_offset_kind), intent(in) :: frame
    call millrace_pio_report(PIOc_setframe(file%fh, vardesc%varid - 1, int(frame - 1)))
  end subroutine

  subroutine pio_advanceframe(file, vardesc)
    type(file_desc_t), intent(in) :: file
    type(var_desc_t), intent(in) :: vardesc
    call millrace_pio_report(PIOc_advanceframe(file%fh, vardesc%varid - 1))
  end subroutine

  ! A closed file gives an id that no system has.
  integer function system_of(file)
    type(file_desc_t), intent(in) :: file
    system_of = 0
    if (associated(file%iosystem)) system_of = file%iosystem%iosysid
  end function

  pure integer function or_zero(number)
    integer, intent(in), optional :: number
    or_zero = 0
    if (present(number)) or_zero = number
  end function
end module
