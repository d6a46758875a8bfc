! The arguments of a write or a read, once its values are a buffer and its region a slab.
class(millrace_attributes), intent(in) :: variable
type(millrace_decomposition), intent(in) :: cells
type(buffer), intent(in) :: values
type(slab), intent(in), target :: region
include "outcome.inc"
class(*), intent(in), optional :: record
