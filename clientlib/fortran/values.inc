  ! The specific procedures of a variable's write, read, put and get. buffers.f90 says why each kind has one.

  subroutine write_int8(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int8), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of(millrace_int8, values), slab_of(start, count, stride), &
                      stat, errmsg, record)
  end subroutine

  subroutine write_int16(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int16), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of(millrace_int16, values), slab_of(start, count, stride), &
                      stat, errmsg, record)
  end subroutine

  subroutine write_int32(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int32), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of(millrace_int32, values), slab_of(start, count, stride), &
                      stat, errmsg, record)
  end subroutine

  subroutine write_int64(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int64), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of(millrace_int64, values), slab_of(start, count, stride), &
                      stat, errmsg, record)
  end subroutine

  subroutine write_real32(self, cells, values, record, stat, errmsg, start, count, stride)
    real(real32), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of(millrace_real32, values), slab_of(start, count, stride), &
                      stat, errmsg, record)
  end subroutine

  subroutine write_real64(self, cells, values, record, stat, errmsg, start, count, stride)
    real(real64), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of(millrace_real64, values), slab_of(start, count, stride), &
                      stat, errmsg, record)
  end subroutine

  subroutine write_text(self, cells, values, record, stat, errmsg, start, count, stride)
    character(*), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg, record)
  end subroutine

  subroutine read_int8(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int8), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg, record)
  end subroutine

  subroutine read_int16(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int16), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of(millrace_int16, values), slab_of(start, count, stride), &
                     stat, errmsg, record)
  end subroutine

  subroutine read_int32(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int32), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of(millrace_int32, values), slab_of(start, count, stride), &
                     stat, errmsg, record)
  end subroutine

  subroutine read_int64(self, cells, values, record, stat, errmsg, start, count, stride)
    integer(int64), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of(millrace_int64, values), slab_of(start, count, stride), &
                     stat, errmsg, record)
  end subroutine

  subroutine read_real32(self, cells, values, record, stat, errmsg, start, count, stride)
    real(real32), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of(millrace_real32, values), slab_of(start, count, stride), &
                     stat, errmsg, record)
  end subroutine

  subroutine read_real64(self, cells, values, record, stat, errmsg, start, count, stride)
    real(real64), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of(millrace_real64, values), slab_of(start, count, stride), &
                     stat, errmsg, record)
  end subroutine

  subroutine read_text(self, cells, values, record, stat, errmsg, start, count, stride)
    character(*), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg, record)
  end subroutine

  subroutine put_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call put_characters(c_put, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_put_all, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call put_characters(c_put_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call get_characters(c_get_strings, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_int8(self, values, start, count, stride, stat, errmsg)
    integer(int8), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int8, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_int16(self, values, start, count, stride, stat, errmsg)
    integer(int16), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int16, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_int32(self, values, start, count, stride, stat, errmsg)
    integer(int32), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_int64(self, values, start, count, stride, stat, errmsg)
    integer(int64), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_int64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_real32(self, values, start, count, stride, stat, errmsg)
    real(real32), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_real32, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_real64(self, values, start, count, stride, stat, errmsg)
    real(real64), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call pass_slab(c_get_all, self, buffer_of(millrace_real64, values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call get_characters(c_get_strings_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine
