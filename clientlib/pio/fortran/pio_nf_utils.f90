! SCORPIO's copying of a variable that is not decomposed. All of it is copied, so the sizes are not needed.
module pio_nf_utils
  use millrace_pio_c, only: millrace_pio_copy, millrace_pio_report
  use pio_types, only: file_desc_t, var_desc_t
  implicit none
  private
  public :: copy_pio_var

  interface copy_pio_var
    module procedure copy_with_size, copy_with_shape
  end interface

contains

  subroutine copy_with_size(ifile, ofile, ivdesc, ovdesc, varsz, strlength, ierr)
    type(file_desc_t), intent(in) :: ifile, ofile
    type(var_desc_t), intent(in) :: ivdesc, ovdesc
    integer, intent(in) :: varsz
    integer, intent(in), optional :: strlength
    integer, intent(out), optional :: ierr
    call copy_with_shape(ifile, ofile, ivdesc, ovdesc, [varsz], ierr)
  end subroutine

  subroutine copy_with_shape(ifile, ofile, ivdesc, ovdesc, varsz, ierr)
    type(file_desc_t), intent(in) :: ifile, ofile
    type(var_desc_t), intent(in) :: ivdesc, ovdesc
    integer, intent(in) :: varsz(:)
    integer, intent(out), optional :: ierr
    integer :: status
    status = millrace_pio_copy(ifile%fh, ivdesc%varid, ofile%fh, ovdesc%varid)
    if (present(ierr)) then
      ierr = status
    else
      call millrace_pio_report(status)
    end if
  end subroutine
end module
