! The arguments of a put or a get, but for the values.
class(millrace_variable), intent(in) :: self
integer, intent(in), optional :: start(:), count(:), stride(:)
include "outcome.inc"
