! The generic procedures that move values, for arrays of any rank. Generics of one name merge where they meet.
module millrace_pio_short
#define ELEMENT integer(i2)
#define XTYPE pio_short
#include "transfers.inc"
end module

module millrace_pio_int
#define ELEMENT integer(i4)
#define XTYPE pio_int
#include "transfers.inc"
end module

module millrace_pio_real
#define ELEMENT real(r4)
#define XTYPE pio_real
#include "transfers.inc"
end module

module millrace_pio_double
#define ELEMENT real(r8)
#define XTYPE pio_double
#include "transfers.inc"
end module

module millrace_pio_char
#define ELEMENT character(*)
#define XTYPE pio_char
#define IS_TEXT
#include "transfers.inc"
end module

module pionfatt_mod
  use millrace_pio_short, only: put_att, get_att, inq_var_fill
  use millrace_pio_int, only: put_att, get_att, inq_var_fill
  use millrace_pio_real, only: put_att, get_att, inq_var_fill
  use millrace_pio_double, only: put_att, get_att, inq_var_fill
  use millrace_pio_char, only: put_att, get_att, inq_var_fill
end module

module pionfput_mod
  use millrace_pio_short, only: put_var
  use millrace_pio_int, only: put_var
  use millrace_pio_real, only: put_var
  use millrace_pio_double, only: put_var
  use millrace_pio_char, only: put_var
end module

module pionfget_mod
  use millrace_pio_short, only: get_var
  use millrace_pio_int, only: get_var
  use millrace_pio_real, only: get_var
  use millrace_pio_double, only: get_var
  use millrace_pio_char, only: get_var
end module

module piodarray
  use millrace_pio_short, only: pio_write_darray, pio_read_darray
  use millrace_pio_int, only: pio_write_darray, pio_read_darray
  use millrace_pio_real, only: pio_write_darray, pio_read_darray
  use millrace_pio_double, only: pio_write_darray, pio_read_darray
  implicit none
  private :: exchange_buffer_size_limit

  ! The limit is only remembered. MILLRACE_STAGING bounds the memory instead.
  interface pio_set_buffer_size_limit
    module procedure pio_set_buffer_size_limit, exchange_buffer_size_limit
  end interface

contains

  subroutine pio_set_buffer_size_limit(limit)
    use pio_kinds, only: pio_offset_kind
    integer(pio_offset_kind), intent(in) :: limit
    integer(pio_offset_kind) :: unwanted
    call exchange_buffer_size_limit(limit, unwanted)
  end subroutine

  subroutine exchange_buffer_size_limit(limit, prev_limit)
    use millrace_pio_c, only: PIOc_set_buffer_size_limit
    use pio_kinds, only: pio_offset_kind
    integer(pio_offset_kind), intent(in) :: limit
    integer(pio_offset_kind), intent(out) :: prev_limit
    prev_limit = PIOc_set_buffer_size_limit(limit)
  end subroutine
end module
