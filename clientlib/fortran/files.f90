! Files, their groups, and the outcomes of their syncs and closes.
module millrace_files
  use, intrinsic :: iso_fortran_env, only: int32, int64
  use millrace_attribute_owners
  use millrace_buffers
  use millrace_c_functions
  use millrace_constants
  use millrace_conventions
  use millrace_decompositions, only: millrace_decomposition
  use millrace_variables
  implicit none
  private
  public :: millrace_file, millrace_group, millrace_pending

  type :: millrace_pending
    type(c_handle) :: handle
  contains
    procedure :: ready, wait
  end type

  type, extends(millrace_attributes) :: millrace_group
  contains
    procedure :: name => group_name
  end type

  ! Its attributes are the global ones.
  type, extends(millrace_attributes) :: millrace_file
  contains
    procedure :: path, format, is_open
    procedure :: add_group, add_variable
    generic :: add_dimension => add_dimension_int32, add_dimension_int64
    procedure, private :: add_dimension_int32, add_dimension_int64
    procedure :: groups, group, has_group, dimensions, dimension, has_dimension, variables, variable, has_variable
    procedure :: prefetch
    procedure :: check => check_file
    procedure :: sync, close, sync_async, close_async, abandon
  end type

contains

  logical function ready(self, stat, errmsg)
    class(millrace_pending), intent(in) :: self
    include "outcome.inc"
    logical(c_bool) :: answer

    answer = .false.
    call check(c_ready(self%handle, answer), stat, errmsg)
    ready = answer
  end function

  subroutine wait(self, stat, errmsg)
    class(millrace_pending), intent(in) :: self
    include "outcome.inc"

    call check(c_wait(self%handle), stat, errmsg)
  end subroutine

  function group_name(self) result(name)
    class(millrace_group), intent(in) :: self
    character(:), allocatable :: name
    type(c_group_info) :: info

    info%struct_size = c_sizeof(info)
    call check(c_inquire_group(self%handle, info))
    name = from_c(info%name)
  end function

  type(c_file_info) function file_info(self) result(info)
    class(millrace_file), intent(in) :: self

    info%struct_size = c_sizeof(info)
    call check(c_inquire_file(self%handle, info))
  end function

  function path(self)
    class(millrace_file), intent(in) :: self
    character(:), allocatable :: path
    type(c_file_info) :: info

    info = file_info(self)
    path = from_c(info%path)
  end function

  integer function format(self)
    class(millrace_file), intent(in) :: self
    type(c_file_info) :: info

    info = file_info(self)
    format = info%format
  end function

  logical function is_open(self)
    class(millrace_file), intent(in) :: self
    type(c_file_info) :: info

    info%struct_size = c_sizeof(info)
    is_open = c_inquire_file(self%handle, info) == millrace_ok
  end function

  type(millrace_group) function add_group(self, name, stat, errmsg) result(added)
    include "named.inc"

    call check(c_add_group(self%handle, to_c(name), added%handle), stat, errmsg)
  end function

  type(millrace_dimension) function add_dimension_int64(self, name, length, stat, errmsg) result(added)
    integer(int64), intent(in) :: length
    include "named.inc"

    call check(c_add_dimension(self%handle, to_c(name), merge(c_unlimited, length, length == millrace_unlimited), &
                               added%handle), stat, errmsg)
  end function

  type(millrace_dimension) function add_dimension_int32(self, name, length, stat, errmsg) result(added)
    integer(int32), intent(in) :: length
    include "named.inc"

    added = add_dimension_int64(self, name, int(length, int64), stat, errmsg)
  end function

  ! A scalar has no `dimensions`. `fill_value` is a number of any kind, or a string.
  type(millrace_variable) function add_variable(self, name, type, dimensions, fill_value, chunks, compression, &
                                                keep_bits, stat, errmsg) result(added)
    integer, intent(in) :: type
    type(millrace_dimension), intent(in), optional :: dimensions(:)
    class(*), intent(in), optional, target :: fill_value
    integer, intent(in), optional :: chunks(:), keep_bits
    type(millrace_compression), intent(in), optional :: compression
    include "named.inc"
    type(c_variable_options) :: options
    type(c_handle), allocatable :: handles(:)
    integer(int64), allocatable, target :: lengths(:)
    type(c_list), target :: fill_text
    integer :: i

    if (type_to_c(type) == 0) then
      call refuse(millrace_error_invalid, "millrace: the type of variable '" // trim(name) // &
                  "' must be a constant such as millrace_real32, and not a kind", stat, errmsg)
      return
    end if
    allocate (handles(0))
    if (present(dimensions)) handles = [(dimensions(i)%handle, i=size(dimensions), 1, -1)]
    options%struct_size = c_sizeof(options)
    if (present(compression)) options%compression = compression_to_c(compression)
    if (present(keep_bits)) options%keep_bits = keep_bits
    if (present(chunks)) then
      if (size(chunks) /= size(handles) .and. size(chunks) > 0) then
        call refuse(millrace_error_invalid, "millrace: the chunks of variable '" // trim(name) // &
                    "' need one length for each of its dimensions", stat, errmsg)
        return
      end if
      allocate (lengths, source=reversed(int(chunks, int64)))
      if (size(lengths) > 0) options%chunks = c_loc(lengths)
    end if
    if (present(fill_value)) then
      call point_to_fill(options, fill_value, type, fill_text)
      if (options%fill_type == 0) then
        call refuse(millrace_error_invalid, "millrace: a fill value is a number or a string", stat, errmsg)
        return
      end if
    end if
    call check(c_add_variable(self%handle, to_c(name), type_to_c(type), size(handles), handles, options, &
                              added%handle), stat, errmsg)
  end function

  subroutine point_to_fill(options, fill_value, type, text)
    type(c_variable_options), intent(inout) :: options
    class(*), intent(in), target :: fill_value
    integer, intent(in) :: type
    type(c_list), intent(inout), target :: text
    type(buffer) :: fill

    fill = buffer_of_number(fill_value)
    select type (fill_value)
    type is (character(*))
      if (type == millrace_text .and. len(fill_value) == 1) then
        fill = buffer(millrace_text, c_loc(fill_value), 1)
      else
        fill = buffer(millrace_string, text%address([fill_value], 1_c_size_t), 1)
      end if
    end select
    options%fill_type = type_to_c(fill%type)
    options%fill_value = fill%address
  end subroutine

  logical function finds(lookup, self, name)
    procedure(c_find_group) :: lookup
    class(millrace_file), intent(in) :: self
    character(*), intent(in) :: name
    type(c_handle) :: part
    integer(c_int) :: status

    status = lookup(self%handle, to_c(name), part)
    finds = status /= millrace_error_not_found
    if (finds) call check(status)
  end function

  function groups(self)
    class(millrace_file), intent(in) :: self
    type(millrace_group), allocatable :: groups(:)
    type(c_file_info) :: info
    integer(c_size_t) :: i

    info = file_info(self)
    allocate (groups(info%groups))
    do i = 1, info%groups
      call check(c_group_at(self%handle, i - 1, groups(i)%handle))
    end do
  end function

  type(millrace_group) function group(self, name, stat, errmsg)
    include "named.inc"

    call check(c_find_group(self%handle, to_c(name), group%handle), stat, errmsg)
  end function

  logical function has_group(self, name)
    class(millrace_file), intent(in) :: self
    character(*), intent(in) :: name

    has_group = finds(c_find_group, self, name)
  end function

  function dimensions(self)
    class(millrace_file), intent(in) :: self
    type(millrace_dimension), allocatable :: dimensions(:)
    type(c_file_info) :: info
    integer(c_size_t) :: i

    info = file_info(self)
    allocate (dimensions(info%dimensions))
    do i = 1, info%dimensions
      call check(c_dimension_at(self%handle, i - 1, dimensions(i)%handle))
    end do
  end function

  type(millrace_dimension) function dimension(self, name, stat, errmsg)
    include "named.inc"

    call check(c_find_dimension(self%handle, to_c(name), dimension%handle), stat, errmsg)
  end function

  logical function has_dimension(self, name)
    class(millrace_file), intent(in) :: self
    character(*), intent(in) :: name

    has_dimension = finds(c_find_dimension, self, name)
  end function

  function variables(self)
    class(millrace_file), intent(in) :: self
    type(millrace_variable), allocatable :: variables(:)
    type(c_file_info) :: info
    integer(c_size_t) :: i

    info = file_info(self)
    allocate (variables(info%variables))
    do i = 1, info%variables
      call check(c_variable_at(self%handle, i - 1, variables(i)%handle))
    end do
  end function

  type(millrace_variable) function variable(self, name, stat, errmsg)
    include "named.inc"

    call check(c_find_variable(self%handle, to_c(name), variable%handle), stat, errmsg)
  end function

  logical function has_variable(self, name)
    class(millrace_file), intent(in) :: self
    character(*), intent(in) :: name

    has_variable = finds(c_find_variable, self, name)
  end function

  ! Starts to fetch this record of every variable that fits `cells`, or without a record every such variable that
  ! has none. Reading one of them with `cells` is then a local copy.
  subroutine prefetch(self, cells, record, stat, errmsg)
    class(millrace_file), intent(in) :: self
    type(millrace_decomposition), intent(in) :: cells
    class(*), intent(in), optional :: record
    include "outcome.inc"
    integer(int64) :: from_zero

    if (.not. record_to_c(record, from_zero, stat, errmsg)) return
    call check(c_prefetch(self%handle, cells%handle, from_zero), stat, errmsg)
  end subroutine

  ! Waits until the server has carried out every call so far. It flushes nothing.
  subroutine check_file(self, stat, errmsg)
    class(millrace_file), intent(in) :: self
    include "outcome.inc"

    call check(c_check(self%handle), stat, errmsg)
  end subroutine

  subroutine sync(self, stat, errmsg)
    class(millrace_file), intent(in) :: self
    include "outcome.inc"

    call check(c_sync(self%handle), stat, errmsg)
  end subroutine

  subroutine close(self, stat, errmsg)
    class(millrace_file), intent(in) :: self
    include "outcome.inc"

    call check(c_close(self%handle), stat, errmsg)
  end subroutine

  subroutine sync_async(self, pending, stat, errmsg)
    class(millrace_file), intent(in) :: self
    type(millrace_pending), intent(out), optional :: pending
    include "outcome.inc"

    call start(c_sync_async, self, pending, stat, errmsg)
  end subroutine

  subroutine close_async(self, pending, stat, errmsg)
    class(millrace_file), intent(in) :: self
    type(millrace_pending), intent(out), optional :: pending
    include "outcome.inc"

    call start(c_close_async, self, pending, stat, errmsg)
  end subroutine

  subroutine start(operation, self, pending, stat, errmsg)
    procedure(c_sync_async) :: operation
    class(millrace_file), intent(in) :: self
    type(millrace_pending), intent(out), optional :: pending
    include "outcome.inc"

    if (present(pending)) then
      call check(operation(self%handle, pending%handle), stat, errmsg)
    else
      call check(operation(self%handle), stat, errmsg)
    end if
  end subroutine

  ! Closes the file without publishing it, and does not wait.
  subroutine abandon(self, stat, errmsg)
    class(millrace_file), intent(in) :: self
    include "outcome.inc"

    call check(c_abandon(self%handle), stat, errmsg)
  end subroutine
end module
