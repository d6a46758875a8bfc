! The arguments of a write or a read, but for the values. The region follows `stat` and `errmsg`, which
! programs may pass by position.
class(millrace_variable), intent(in) :: self
type(millrace_decomposition), intent(in) :: cells
class(*), intent(in), optional :: record
include "outcome.inc"
integer(int32), intent(in), optional :: start(:), count(:), stride(:)
