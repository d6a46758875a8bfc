! The calls that mirror netCDF's.
module pio_nf
  use millrace_pio_dimensions
  use millrace_pio_storage
  use millrace_pio_variables
  implicit none
  private :: set_log_level, set_system_log_level

  interface pio_set_log_level
    module procedure set_log_level, set_system_log_level
  end interface

contains

  integer function pio_strerror(errcode, errmsg) result(status)
    use millrace_pio_c, only: from_c, name_room, PIOc_strerror
    integer, intent(in) :: errcode
    character(*), intent(out) :: errmsg
    character(name_room) :: text
    status = PIOc_strerror(errcode, text)
    errmsg = from_c(text)
  end function

  integer function set_log_level(log_level) result(status)
    use millrace_pio_c, only: PIOc_set_log_level
    integer, intent(in) :: log_level
    status = PIOc_set_log_level(log_level)
  end function

  integer function set_system_log_level(iosys, log_level) result(status)
    use millrace_pio_c, only: PIOc_set_global_log_level
    use pio_types, only: iosystem_desc_t
    type(iosystem_desc_t), intent(in) :: iosys
    integer, intent(in) :: log_level
    status = PIOc_set_global_log_level(iosys%iosysid, log_level)
  end function
end module
