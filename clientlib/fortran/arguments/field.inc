! The arguments of a call that defines a field, but for its values.
class(millrace_streams), intent(in) :: self
character(*), intent(in) :: name
type(millrace_grid), intent(in) :: grid
class(*), intent(in), optional :: fill_value
include "outcome.inc"
