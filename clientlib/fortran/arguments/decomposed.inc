! The arguments of a write or a read, but for the values.
class(millrace_variable), intent(in) :: self
type(millrace_decomposition), intent(in) :: cells
class(*), intent(in), optional :: record
include "outcome.inc"
