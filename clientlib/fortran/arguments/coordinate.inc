! The arguments of a call that defines a coordinate, but for its values.
class(millrace_streams), intent(in) :: self
character(*), intent(in) :: name
character(*), intent(in), optional :: dimensions(:)
include "outcome.inc"
