! The last two arguments of a call that can fail.
integer, intent(out), optional :: stat
character(*), intent(inout), optional :: errmsg
