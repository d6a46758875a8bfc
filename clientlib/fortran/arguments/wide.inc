! As undecomposed.inc, with int64. `start` must be there, for the compiler to tell the two apart.
class(millrace_variable), intent(in) :: self
integer(int64), intent(in) :: start(:)
integer(int64), intent(in), optional :: count(:), stride(:)
include "outcome.inc"
