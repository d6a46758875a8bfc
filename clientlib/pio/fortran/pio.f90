! ParallelIO's Fortran interface, served by Millrace. docs/parallelio.md lists what is offered and what differs.
module pio
  use, intrinsic :: iso_c_binding  ! models count on getting these names from here
  use pio_kinds, only: pio_offset_kind
  use pio_nf
  use pio_support, only: pio_readdof, pio_writedof, pio_write_nc_dof
  use pio_types
  use piodarray
  use piolib_mod
  use pionfatt_mod, only: pio_put_att => put_att, pio_get_att => get_att, pio_inq_var_fill => inq_var_fill
  use pionfget_mod, only: pio_get_var => get_var
  use pionfput_mod, only: pio_put_var => put_var
  implicit none
end module
