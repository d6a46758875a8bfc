  ! The procedures of values.inc, for a slab of int64.

  subroutine wide_write_int8(self, cells, values, start, count, stride, stat, errmsg)
    integer(int8), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_write_int16(self, cells, values, start, count, stride, stat, errmsg)
    integer(int16), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_write_int32(self, cells, values, start, count, stride, stat, errmsg)
    integer(int32), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_write_int64(self, cells, values, start, count, stride, stat, errmsg)
    integer(int64), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_write_real32(self, cells, values, start, count, stride, stat, errmsg)
    real(real32), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_write_real64(self, cells, values, start, count, stride, stat, errmsg)
    real(real64), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_write_text(self, cells, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_int8(self, cells, values, start, count, stride, stat, errmsg)
    integer(int8), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_int16(self, cells, values, start, count, stride, stat, errmsg)
    integer(int16), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_int32(self, cells, values, start, count, stride, stat, errmsg)
    integer(int32), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_int64(self, cells, values, start, count, stride, stat, errmsg)
    integer(int64), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_real32(self, cells, values, start, count, stride, stat, errmsg)
    real(real32), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_real64(self, cells, values, start, count, stride, stat, errmsg)
    real(real64), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_read_text(self, cells, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call put_characters(c_put, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call put_characters(c_put_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call get_characters(c_get_strings, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call get_characters(c_get_strings_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine
