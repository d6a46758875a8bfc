! As decomposed.inc, for a region of int64. `start` must be there, for the compiler to tell the two apart.
class(millrace_variable), intent(in) :: self
type(millrace_decomposition), intent(in) :: cells
integer(int64), intent(in) :: start(:)
integer(int64), intent(in), optional :: count(:), stride(:)
include "outcome.inc"
