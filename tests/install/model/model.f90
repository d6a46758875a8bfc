! Each rank writes its own number into one cell, and reads back the next rank's.
program model
  use millrace
  implicit none
  type(millrace_connection) :: io
  type(millrace_decomposition) :: theirs
  type(millrace_file) :: file
  type(millrace_variable) :: cell
  integer :: next, value

  io = millrace_connect()
  next = mod(io%rank() + 1, io%size())
  file = io%create("out.nc")
  cell = file%add_variable("cell", millrace_int32, [file%add_dimension("rank", io%size())])
  call cell%write(io%decomposition([io%size()], [io%rank() + 1]), 10 + io%rank())
  call file%close()

  value = 0
  theirs = io%decomposition([io%size()], [next + 1])
  file = io%open("out.nc", read_ahead=.true.)
  call file%prefetch(theirs)
  cell = file%variable("cell")
  call cell%read(theirs, value)
  call io%finish()
  if (value /= 10 + next) error stop 1
end program
