! What the Fortran modules call in C, and how they pass strings and ids.
module millrace_pio_c
  use millrace_pio_c_functions
  use pio_types, only: pio_max_name
  implicit none

  integer, parameter :: name_room = pio_max_name + 1

  interface
    subroutine c_free(memory) bind(c, name="free")
      import
      type(c_ptr), value :: memory
    end subroutine
  end interface

contains

  pure function to_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1) :: to_c
    to_c = trim(text) // c_null_char
  end function

  pure function from_c(text)
    character(*), intent(in) :: text
    character(len(text)) :: from_c
    from_c = text(:index(text // c_null_char, c_null_char) - 1)
  end function

  ! The id that a C call gave, or -1 if it failed.
  pure integer function fortran_id(id, status)
    integer, intent(in) :: id, status
    fortran_id = -1
    if (status == 0) fortran_id = id + 1
  end function
end module
