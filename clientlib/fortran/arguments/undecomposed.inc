! The arguments of a put or a get, but for the values.
class(millrace_variable), intent(in) :: self
integer(int32), intent(in), optional :: start(:), count(:), stride(:)
include "outcome.inc"
