! Output streams: the model sends its fields at every step, and a TOML file says what is stored.
module millrace_output_streams
  use, intrinsic :: iso_fortran_env, only: int32, int64, real32, real64
  use millrace_attribute_owners
  use millrace_buffers
  use millrace_c_functions
  use millrace_constants
  use millrace_conventions
  use millrace_decompositions, only: millrace_decomposition
  implicit none
  private
  public :: millrace_streams, millrace_grid, millrace_field, open_streams

  type :: millrace_grid
    type(c_handle) :: handle
  end type

  ! The attributes of these two types can be set, but not read.
  type, extends(millrace_attributes) :: millrace_field
  contains
    procedure :: wanted
    generic :: send => send_int32, send_real32, send_real64
    procedure, private :: send_int32, send_real32, send_real64
  end type

  type, extends(millrace_attributes) :: millrace_streams
  contains
    procedure :: grid => add_grid
    procedure :: field => add_field
    procedure :: time => present_time
    procedure :: checkpoint, close, abandon
    generic :: static_field => static_int32, static_real32, static_real64
    generic :: coordinate => coordinate_int32, coordinate_real32, coordinate_real64
    generic :: advance => advance_int32, advance_real32, advance_real64
    procedure, private :: static_int32, static_real32, static_real64, coordinate_int32, coordinate_real32, &
      coordinate_real64, advance_int32, advance_real32, advance_real64
  end type

contains

  type(millrace_streams) function open_streams(io, path, calendar, start, keys, restart, stat, errmsg) result(streams)
    type(c_handle), intent(in) :: io
    character(*), intent(in) :: path
    character(*), intent(in), optional :: calendar, start, keys(:), restart
    include "outcome.inc"
    type(c_streams_options) :: options
    type(c_list), target :: list
    character(:), allocatable, target :: c_calendar, c_start, c_restart

    options%struct_size = c_sizeof(options)
    options%calendar = address_of(calendar, c_calendar)
    options%start = address_of(start, c_start)
    options%restart = address_of(restart, c_restart)
    if (present(keys)) options%keys = list%address(keys, size(keys, kind=c_size_t))
    call check(c_open_streams(io, to_c(path), options, streams%handle), stat, errmsg)
  end function

  ! `dimensions` are in Fortran's order, as the decomposition's shape is.
  type(millrace_grid) function add_grid(self, cells, dimensions, stat, errmsg) result(grid)
    class(millrace_streams), intent(in) :: self
    type(millrace_decomposition), intent(in) :: cells
    character(*), intent(in) :: dimensions(:)
    include "outcome.inc"
    type(c_list), target :: list
    type(c_ptr) :: names

    names = list%address(dimensions(size(dimensions):1:-1), size(dimensions, kind=c_size_t))
    call check(c_add_grid(self%handle, cells%handle, size(dimensions), names, grid%handle), stat, errmsg)
  end function

  ! `number` must be a target, and outlive the options. False if the fill value was refused.
  logical function field_options(fill_value, number, options, stat, errmsg) result(valid)
    class(*), intent(in), optional :: fill_value
    real(c_double), intent(out), target :: number
    type(c_field_options), intent(out) :: options
    include "outcome.inc"

    valid = .true.
    number = 0
    options%struct_size = c_sizeof(options)
    if (.not. present(fill_value)) return
    options%fill_value = c_loc(number)
    select type (fill_value)
    type is (integer(int32))
      number = fill_value
    type is (real(real32))
      number = fill_value
    type is (real(real64))
      number = fill_value
    class default
      valid = .false.
      call refuse(millrace_error_invalid, "millrace: fill_value must be an int32, a real32 or a real64", stat, errmsg)
    end select
  end function

  type(millrace_field) function add_field(self, name, grid, fill_value, stat, errmsg) result(added)
    include "field.inc"
    type(c_field_options) :: options
    real(c_double), target :: number
    logical :: valid

    valid = field_options(fill_value, number, options, stat, errmsg)
    if (valid) call check(c_add_field(self%handle, to_c(name), grid%handle, options, added%handle), stat, errmsg)
  end function

  type(millrace_field) function static_buffer(self, name, grid, values, fill_value, stat, errmsg) result(added)
    type(buffer), intent(in) :: values
    include "field.inc"
    type(c_field_options) :: options
    real(c_double), target :: number
    logical :: valid

    valid = field_options(fill_value, number, options, stat, errmsg)
    if (valid) call check(c_add_static_field(self%handle, to_c(name), grid%handle, type_to_c(values%type), &
                                             values%address, values%count, options, added%handle), stat, errmsg)
  end function

  ! Without `dimensions`, a list of values lies along the dimension `name`.
  type(millrace_field) function coordinate_buffer(self, name, values, lengths, dimensions, stat, errmsg) result(added)
    type(buffer), intent(in) :: values
    integer(int64), intent(in) :: lengths(:)
    include "coordinate.inc"
    type(c_list), target :: list
    type(c_ptr) :: names

    if (.not. present(dimensions)) then
      names = list%address(spread(name, 1, size(lengths)), size(lengths, kind=c_size_t))
    else if (size(dimensions) == size(lengths)) then
      names = list%address(dimensions(size(dimensions):1:-1), size(lengths, kind=c_size_t))
    else
      call refuse(millrace_error_invalid, "millrace: coordinate '" // trim(name) // &
                  "' needs one name for each dimension of its values", stat, errmsg)
      return
    end if
    call check(c_add_coordinate(self%handle, to_c(name), size(lengths), names, reversed(lengths), &
                                type_to_c(values%type), values%address, values%count, added%handle), stat, errmsg)
  end function

  function present_time(self) result(text)
    class(millrace_streams), intent(in) :: self
    character(:), allocatable :: text
    type(c_ptr) :: block

    call check(c_streams_time(self%handle, block))
    text = taken_text(block)
  end function

  subroutine checkpoint(self, path, stat, errmsg)
    class(millrace_streams), intent(in) :: self
    character(*), intent(in) :: path
    include "outcome.inc"

    call check(c_checkpoint(self%handle, to_c(path)), stat, errmsg)
  end subroutine

  subroutine close(self, stat, errmsg)
    class(millrace_streams), intent(in) :: self
    include "outcome.inc"

    call check(c_close_streams(self%handle), stat, errmsg)
  end subroutine

  subroutine abandon(self, stat, errmsg)
    class(millrace_streams), intent(in) :: self
    include "outcome.inc"

    call check(c_abandon_streams(self%handle), stat, errmsg)
  end subroutine

  logical function wanted(self)
    class(millrace_field), intent(in) :: self
    logical(c_bool) :: answer

    call check(c_wanted(self%handle, answer))
    wanted = answer
  end function

  subroutine send_buffer(self, values, stat, errmsg)
    class(millrace_field), intent(in) :: self
    type(buffer), intent(in) :: values
    include "outcome.inc"

    call check(c_send(self%handle, type_to_c(values%type), values%address, values%count), stat, errmsg)
  end subroutine

  include "stream_numbers.inc"
end module
