! One rank's membership of a job.
module millrace_connections
  use, intrinsic :: iso_fortran_env, only: int32, int64, real64
  use millrace_c_functions
  use millrace_conventions
  use millrace_decompositions
  use millrace_files
  use millrace_output_streams
  implicit none
  private
  public :: millrace_connection, millrace_statistics

  type :: millrace_statistics
    real(real64) :: blocked_seconds  ! inside the library
    integer(int64) :: bytes_written, bytes_read
  end type

  type :: millrace_connection
    type(c_handle) :: handle
  contains
    procedure :: rank => job_rank
    procedure :: size => job_size
    procedure :: aggregators, statistics, create, open, streams, finish, disconnect
    generic :: decomposition => by_indices_int32, by_long_indices_int32, by_box_int32, by_boxes_int32, &
      by_indices_int64, by_long_indices_int64, by_box_int64, by_boxes_int64
    procedure, private :: by_indices_int32, by_long_indices_int32, by_box_int32, by_boxes_int32, &
      by_indices_int64, by_long_indices_int64, by_box_int64, by_boxes_int64
  end type

contains

  type(c_connection_info) function info_of(self) result(info)
    class(millrace_connection), intent(in) :: self

    info%struct_size = c_sizeof(info)
    call check(c_inquire_connection(self%handle, info))
  end function

  ! From 0, as in MPI.
  integer function job_rank(self)
    class(millrace_connection), intent(in) :: self
    type(c_connection_info) :: info

    info = info_of(self)
    job_rank = info%rank
  end function

  integer function job_size(self)
    class(millrace_connection), intent(in) :: self
    type(c_connection_info) :: info

    info = info_of(self)
    job_size = info%size
  end function

  integer function aggregators(self)
    class(millrace_connection), intent(in) :: self
    type(c_connection_info) :: info

    info = info_of(self)
    aggregators = info%aggregators
  end function

  type(millrace_statistics) function statistics(self)
    class(millrace_connection), intent(in) :: self
    type(c_connection_info) :: info

    info = info_of(self)
    statistics = millrace_statistics(info%blocked_seconds, info%bytes_written, info%bytes_read)
  end function

  type(millrace_file) function create(self, path, format, clobber, publish_at_sync, header_reserve, stripe_size, &
                                      stripe_count, hints, stat, errmsg) result(file)
    class(millrace_connection), intent(in) :: self
    character(*), intent(in) :: path
    integer, intent(in), optional :: format, header_reserve, stripe_size, stripe_count
    logical, intent(in), optional :: clobber, publish_at_sync
    character(*), intent(in), optional :: hints(:)
    include "outcome.inc"
    type(c_create_options) :: options
    type(c_list), target :: list

    options%struct_size = c_sizeof(options)
    if (present(format)) options%format = format
    if (present(clobber)) options%no_clobber = .not. clobber
    if (present(publish_at_sync)) options%publish_at_sync = publish_at_sync
    if (present(header_reserve)) options%header_reserve = merge(-1, header_reserve, header_reserve == 0)
    if (present(stripe_size)) options%stripe_size = stripe_size
    if (present(stripe_count)) options%stripe_count = stripe_count
    if (present(hints)) options%hints = list%address(hints, size(hints, kind=c_size_t))
    call check(c_create(self%handle, to_c(path), options, file%handle), stat, errmsg)
  end function

  ! `read_ahead` comes last because programs may pass `stat` and `errmsg` by position.
  type(millrace_file) function open(self, path, mode, stripe_size, hints, stat, errmsg, read_ahead) result(file)
    class(millrace_connection), intent(in) :: self
    character(*), intent(in) :: path
    integer, intent(in), optional :: mode, stripe_size
    character(*), intent(in), optional :: hints(:)
    include "outcome.inc"
    logical, intent(in), optional :: read_ahead
    type(c_open_options) :: options
    type(c_list), target :: list

    options%struct_size = c_sizeof(options)
    if (present(mode)) options%mode = mode
    if (present(stripe_size)) options%stripe_size = stripe_size
    if (present(hints)) options%hints = list%address(hints, size(hints, kind=c_size_t))
    if (present(read_ahead)) options%read_ahead = read_ahead
    call check(c_open(self%handle, to_c(path), options, file%handle), stat, errmsg)
  end function

  ! Has the server read a stream file, and waits. Each of `keys` is "name=value".
  type(millrace_streams) function streams(self, path, calendar, start, keys, restart, stat, errmsg)
    class(millrace_connection), intent(in) :: self
    character(*), intent(in) :: path
    character(*), intent(in), optional :: calendar, start, keys(:), restart
    include "outcome.inc"

    streams = open_streams(self%handle, path, calendar, start, keys, restart, stat, errmsg)
  end function

  ! Closes the files that are still open, waits for everything, and reports any failure not yet seen.
  subroutine finish(self, stat, errmsg)
    class(millrace_connection), intent(in) :: self
    include "outcome.inc"

    call check(c_finish(self%handle), stat, errmsg)
  end subroutine

  ! Ends the connection at once, and leaves its open files unpublished. Not collective.
  subroutine disconnect(self, stat, errmsg)
    class(millrace_connection), intent(in) :: self
    include "outcome.inc"

    call check(c_disconnect(self%handle), stat, errmsg)
  end subroutine

  include "decompositions.inc"
end module
