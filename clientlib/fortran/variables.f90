! Dimensions and variables. Dimensions are listed fastest first, as in a declaration.
module millrace_variables
  use, intrinsic :: iso_fortran_env
  use millrace_attribute_owners
  use millrace_buffers
  use millrace_c_functions
  use millrace_constants
  use millrace_conventions
  use millrace_decompositions
  use millrace_transfers
  implicit none
  private
  public :: millrace_dimension, millrace_variable, millrace_compression, compression_to_c

  type :: millrace_compression
    integer :: codec = millrace_uncompressed
    integer :: level = 0  ! if 0: 1 for deflate, 3 for zstd
    logical :: shuffle = .true.
  end type

  type :: millrace_dimension
    type(c_handle) :: handle
  contains
    procedure :: id => dimension_id
    procedure :: name => dimension_name
    procedure :: length, is_unlimited
  end type

  type, extends(millrace_attributes) :: millrace_variable
  contains
    procedure :: id => variable_id
    procedure :: name => variable_name
    procedure :: type => variable_type
    procedure :: shape => variable_shape
    procedure :: dimensions, has_records, unsupported, get_fill_value, chunks, compression, keep_bits
    procedure :: set_chunks, set_compression, set_keep_bits
    generic :: count => slab_count, wide_slab_count
    generic :: get_strings => strings_of, wide_strings_of
    generic :: get_strings_all => strings_of_all, wide_strings_of_all
    procedure, private :: slab_count, wide_slab_count, strings_of, wide_strings_of, strings_of_all, wide_strings_of_all
    include "variable_generics.inc"
  end type

contains

  type(c_dimension_info) function dimension_info(self) result(info)
    class(millrace_dimension), intent(in) :: self

    info%struct_size = c_sizeof(info)
    call check(c_inquire_dimension(self%handle, info))
  end function

  type(c_variable_info) function variable_info(self) result(info)
    class(millrace_variable), intent(in) :: self

    info%struct_size = c_sizeof(info)
    call check(c_inquire_variable(self%handle, info))
  end function

  ! Its place in the file's dimensions().
  integer function dimension_id(self)
    class(millrace_dimension), intent(in) :: self
    type(c_dimension_info) :: info

    info = dimension_info(self)
    dimension_id = int(info%index) + 1
  end function

  function dimension_name(self) result(name)
    class(millrace_dimension), intent(in) :: self
    character(:), allocatable :: name
    type(c_dimension_info) :: info

    info = dimension_info(self)
    name = from_c(info%name)
  end function

  integer(int64) function length(self)
    class(millrace_dimension), intent(in) :: self
    type(c_dimension_info) :: info

    info = dimension_info(self)
    length = info%length
  end function

  logical function is_unlimited(self)
    class(millrace_dimension), intent(in) :: self
    type(c_dimension_info) :: info

    info = dimension_info(self)
    is_unlimited = info%unlimited
  end function

  ! Its place in the file's variables().
  integer function variable_id(self)
    class(millrace_variable), intent(in) :: self
    type(c_variable_info) :: info

    info = variable_info(self)
    variable_id = int(info%index) + 1
  end function

  function variable_name(self) result(name)
    class(millrace_variable), intent(in) :: self
    character(:), allocatable :: name
    type(c_variable_info) :: info

    info = variable_info(self)
    name = from_c(info%name)
  end function

  ! 0 for a type that is not supported.
  integer function variable_type(self)
    class(millrace_variable), intent(in) :: self
    type(c_variable_info) :: info

    info = variable_info(self)
    variable_type = type_from_c(info%type)
  end function

  ! The kind of user-defined type that keeps its values from being read; else empty.
  function unsupported(self) result(kind)
    class(millrace_variable), intent(in) :: self
    character(:), allocatable :: kind
    type(c_variable_info) :: info

    info = variable_info(self)
    kind = from_c(info%unsupported)
  end function

  function variable_shape(self) result(extents)
    class(millrace_variable), intent(in) :: self
    integer(int64), allocatable :: extents(:)
    type(c_variable_info) :: info

    info = variable_info(self)
    extents = reversed(info%shape(:info%ndims))
  end function

  function dimensions(self)
    class(millrace_variable), intent(in) :: self
    type(millrace_dimension), allocatable :: dimensions(:)
    type(c_variable_info) :: info

    info = variable_info(self)
    allocate (dimensions(info%ndims))
    dimensions%handle = info%dimensions(info%ndims:1:-1)
  end function

  ! Its last dimension is unlimited.
  logical function has_records(self)
    class(millrace_variable), intent(in) :: self
    type(c_variable_info) :: info

    info = variable_info(self)
    has_records = info%has_records
  end function

  ! As the user set them, or as an opened file has them; else empty.
  function chunks(self)
    class(millrace_variable), intent(in) :: self
    integer(int64), allocatable :: chunks(:)
    type(c_variable_info) :: info

    info = variable_info(self)
    chunks = reversed(info%chunks(:merge(info%ndims, 0, info%has_chunks)))
  end function

  type(millrace_compression) function compression(self)
    class(millrace_variable), intent(in) :: self
    type(c_variable_info) :: info

    info = variable_info(self)
    compression = millrace_compression(info%compression%codec, info%compression%level, &
                                       .not. logical(info%compression%no_shuffle))
  end function

  integer function keep_bits(self)
    class(millrace_variable), intent(in) :: self
    type(c_variable_info) :: info

    info = variable_info(self)
    keep_bits = info%keep_bits
  end function

  ! _FillValue, or netCDF's default. `value` is a number or a string.
  subroutine get_fill_value(self, value, stat, errmsg)
    class(millrace_variable), intent(in) :: self
    class(*), intent(inout), target :: value
    include "outcome.inc"
    type(buffer) :: number
    type(c_ptr), target :: block
    integer(c_int) :: status

    select type (value)
    type is (character(*))
      status = c_get_fill_value(self%handle, type_to_c(millrace_string), c_loc(block))
      call check(status, stat, errmsg)
      if (status == millrace_ok) call fit(taken_text(block), value, "the fill value", stat, errmsg)
    class default
      number = buffer_of_number(value)
      if (number%type == 0) then
        call refuse(millrace_error_invalid, "millrace: a fill value is a number or a string", stat, errmsg)
      else
        call check(c_get_fill_value(self%handle, type_to_c(number%type), number%address), stat, errmsg)
      end if
    end select
  end subroutine

  subroutine set_chunks(self, chunks, stat, errmsg)
    class(millrace_variable), intent(in) :: self
    integer, intent(in) :: chunks(:)
    include "outcome.inc"

    call check(c_set_chunks(self%handle, size(chunks), reversed(int(chunks, int64))), stat, errmsg)
  end subroutine

  pure type(c_compression) function compression_to_c(compression)
    type(millrace_compression), intent(in) :: compression

    compression_to_c = c_compression(compression%codec, compression%level, .not. compression%shuffle)
  end function

  subroutine set_compression(self, compression, stat, errmsg)
    class(millrace_variable), intent(in) :: self
    type(millrace_compression), intent(in) :: compression
    include "outcome.inc"

    call check(c_set_compression(self%handle, compression_to_c(compression)), stat, errmsg)
  end subroutine

  subroutine set_keep_bits(self, keep_bits, stat, errmsg)
    class(millrace_variable), intent(in) :: self
    integer, intent(in) :: keep_bits
    include "outcome.inc"

    call check(c_set_keep_bits(self%handle, keep_bits), stat, errmsg)
  end subroutine

  ! The elements that a get of this slab returns.
  integer(int64) function slab_count(self, start, count, stride, stat, errmsg)
    include "undecomposed.inc"

    slab_count = count_slab(self, slab_of(start, count, stride), stat, errmsg)
  end function

  function strings_of(self, start, count, stride, stat, errmsg) result(strings)
    include "undecomposed.inc"
    type(millrace_line), allocatable :: strings(:)

    call fetch_strings(c_get_strings, self, strings, slab_of(start, count, stride), stat, errmsg)
  end function

  function strings_of_all(self, start, count, stride, stat, errmsg) result(strings)
    include "undecomposed.inc"
    type(millrace_line), allocatable :: strings(:)

    call fetch_strings(c_get_strings_all, self, strings, slab_of(start, count, stride), stat, errmsg)
  end function

  integer(int64) function wide_slab_count(self, start, count, stride, stat, errmsg)
    include "wide.inc"

    wide_slab_count = count_slab(self, slab_of(start, count, stride), stat, errmsg)
  end function

  function wide_strings_of(self, start, count, stride, stat, errmsg) result(strings)
    include "wide.inc"
    type(millrace_line), allocatable :: strings(:)

    call fetch_strings(c_get_strings, self, strings, slab_of(start, count, stride), stat, errmsg)
  end function

  function wide_strings_of_all(self, start, count, stride, stat, errmsg) result(strings)
    include "wide.inc"
    type(millrace_line), allocatable :: strings(:)

    call fetch_strings(c_get_strings_all, self, strings, slab_of(start, count, stride), stat, errmsg)
  end function

  include "numbers.inc"
  include "text.inc"
end module
