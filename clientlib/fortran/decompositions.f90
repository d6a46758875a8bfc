! Which elements of a global array a rank holds.
module millrace_decompositions
  use, intrinsic :: iso_fortran_env, only: int32, int64
  use millrace_c_functions
  use millrace_constants
  use millrace_conventions
  implicit none
  private
  public :: millrace_decomposition, millrace_box, decompose, decompose_boxes

  type :: millrace_decomposition
    type(c_handle) :: handle
  contains
    procedure :: shape => global_shape
    procedure :: local_size, save, free
  end type

  ! A rectangle of the global array, which lies in the rank's buffer inside a margin of halo cells.
  type :: millrace_box
    private
    integer(int64), allocatable :: start(:), count(:), halo(:), halo_after(:)  ! in C's terms
  end type

  interface millrace_box
    module procedure box_int32, box_int64
  end interface

contains

  pure type(millrace_box) function box_int64(start, count, halo, halo_after) result(box)
    integer(int64), intent(in) :: start(:), count(:)
    integer, intent(in), optional :: halo(:), halo_after(:)

    allocate (box%start, source=reversed(start) - 1)
    allocate (box%count, source=reversed(count))
    if (present(halo)) then
      allocate (box%halo, source=reversed(int(halo, int64)))
    else
      allocate (box%halo, source=0 * box%start)
    end if
    if (present(halo_after)) then
      allocate (box%halo_after, source=reversed(int(halo_after, int64)))
    else
      allocate (box%halo_after, source=box%halo)
    end if
  end function

  pure type(millrace_box) function box_int32(start, count, halo, halo_after) result(box)
    integer(int32), intent(in) :: start(:), count(:)
    integer, intent(in), optional :: halo(:), halo_after(:)

    box = box_int64(int(start, int64), int(count, int64), halo, halo_after)
  end function

  logical function fits(box, ndims)
    type(millrace_box), intent(in) :: box
    integer, intent(in) :: ndims

    fits = allocated(box%start)
    if (fits) fits = all([size(box%start), size(box%count), size(box%halo), size(box%halo_after)] == ndims)
  end function

  type(c_decomposition_options) function options_for(rearranger) result(options)
    integer, intent(in), optional :: rearranger

    options%struct_size = c_sizeof(options)
    if (present(rearranger)) options%rearranger = rearranger
  end function

  ! `from_zero` are C's indices.
  type(millrace_decomposition) function decompose(io, shape, from_zero, rearranger, stat, errmsg) result(cells)
    type(c_handle), intent(in) :: io
    integer(int64), intent(in) :: shape(:), from_zero(:)
    integer, intent(in), optional :: rearranger
    include "outcome.inc"

    call check(c_decompose(io, size(shape), reversed(shape), from_zero, size(from_zero, kind=c_size_t), &
                           options_for(rearranger), cells%handle), stat, errmsg)
  end function

  type(millrace_decomposition) function decompose_boxes(io, shape, boxes, rearranger, stat, errmsg) result(cells)
    type(c_handle), intent(in) :: io
    integer(int64), intent(in) :: shape(:)
    type(millrace_box), intent(in), target :: boxes(:)
    integer, intent(in), optional :: rearranger
    include "outcome.inc"
    type(c_box), allocatable :: list(:)
    integer :: i

    allocate (list(size(boxes)))
    do i = 1, size(boxes)
      if (.not. fits(boxes(i), size(shape))) then
        call refuse(millrace_error_invalid, "millrace: a box's start, count and halos need one entry for each " // &
                    "dimension of the shape", stat, errmsg)
        return
      else if (any(boxes(i)%start < 0)) then
        call refuse(millrace_error_bounds, "millrace: a box's start counts from 1", stat, errmsg)
        return
      else if (size(shape) > 0) then
        list(i) = c_box(c_loc(boxes(i)%start), c_loc(boxes(i)%count), c_loc(boxes(i)%halo), &
                        c_loc(boxes(i)%halo_after))
      end if
    end do
    call check(c_decompose_boxes(io, size(shape), reversed(shape), list, size(list, kind=c_size_t), &
                                 options_for(rearranger), cells%handle), stat, errmsg)
  end function

  type(c_decomposition_info) function info_of(self) result(info)
    class(millrace_decomposition), intent(in) :: self

    info%struct_size = c_sizeof(info)
    call check(c_inquire_decomposition(self%handle, info))
  end function

  function global_shape(self) result(extents)
    class(millrace_decomposition), intent(in) :: self
    integer(int64), allocatable :: extents(:)
    type(c_decomposition_info) :: info

    info = info_of(self)
    extents = reversed(info%shape(:info%ndims))
  end function

  ! The elements in this rank's buffers, skipped ones and halos included.
  integer(int64) function local_size(self)
    class(millrace_decomposition), intent(in) :: self
    type(c_decomposition_info) :: info

    info = info_of(self)
    local_size = info%local_size
  end function

  subroutine save(self, path, stat, errmsg)
    class(millrace_decomposition), intent(in) :: self
    character(*), intent(in) :: path
    include "outcome.inc"

    call check(c_save_decomposition(self%handle, to_c(path)), stat, errmsg)
  end subroutine

  subroutine free(self, stat, errmsg)
    class(millrace_decomposition), intent(in) :: self
    include "outcome.inc"

    call check(c_free_decomposition(self%handle), stat, errmsg)
  end subroutine
end module
