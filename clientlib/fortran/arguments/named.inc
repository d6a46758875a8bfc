! The arguments that every call takes which adds or finds a group, a dimension or a variable.
class(millrace_file), intent(in) :: self
character(*), intent(in) :: name
include "outcome.inc"
