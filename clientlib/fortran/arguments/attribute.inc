! The arguments of a call about one attribute, but for the values.
class(millrace_attributes), intent(in) :: self
character(*), intent(in) :: name
include "outcome.inc"
