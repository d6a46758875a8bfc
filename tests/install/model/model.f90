! Each rank writes its own number into one cell, and reads back the next rank's.
program model
  use millrace
  implicit none
  type(millrace_connection) :: io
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
  file = io%open("out.nc")
  cell = file%variable("cell")
  call cell%read(io%decomposition([io%size()], [next + 1]), value)
  call io%finish()
  if (value /= 10 + next) error stop 1
end program
