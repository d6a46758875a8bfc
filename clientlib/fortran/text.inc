  ! A variable's procedures that move characters. The wide ones take a slab of int64.

  subroutine write_text(self, cells, values, record, stat, errmsg, start, count, stride)
    character(*), intent(in), contiguous, target :: values(..)
    include "decomposed.inc"
    call write_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg, record)
  end subroutine

  subroutine wide_write_text(self, cells, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "wide_region.inc"
    call write_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine read_text(self, cells, values, record, stat, errmsg, start, count, stride)
    character(*), intent(inout), contiguous, target :: values(..)
    include "decomposed.inc"
    call read_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg, record)
  end subroutine

  subroutine wide_read_text(self, cells, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "wide_region.inc"
    call read_buffer(self, cells, buffer_of_text(values), slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call put_characters(c_put, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call put_characters(c_put, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine put_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "undecomposed.inc"
    call put_characters(c_put_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_put_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(in), contiguous, target :: values(..)
    include "wide.inc"
    call put_characters(c_put_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call get_characters(c_get_strings, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call get_characters(c_get_strings, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine get_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "undecomposed.inc"
    call get_characters(c_get_strings_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine

  subroutine wide_get_all_text(self, values, start, count, stride, stat, errmsg)
    character(*), intent(inout), contiguous, target :: values(..)
    include "wide.inc"
    call get_characters(c_get_strings_all, self, values, slab_of(start, count, stride), stat, errmsg)
  end subroutine
