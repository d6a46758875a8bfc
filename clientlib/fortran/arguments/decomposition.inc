! The arguments of a call that makes a decomposition, but for the shape and the cells.
class(millrace_connection), intent(in) :: self
integer, intent(in), optional :: rearranger
include "outcome.inc"
