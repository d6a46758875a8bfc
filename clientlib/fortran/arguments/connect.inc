! The arguments that every form of millrace_connect takes.
character(*), intent(in), optional :: job, contact, save_decompositions
class(*), intent(in), optional :: staging
integer, intent(in), optional :: transport, timeout_ms
procedure(millrace_while_waiting), optional :: while_waiting
include "outcome.inc"
