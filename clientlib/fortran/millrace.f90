! The client library for Fortran. This is the only module that a model uses; the others may change.
module millrace
  use millrace_attribute_owners, only: millrace_attributes
  use millrace_communicators, only: millrace_connect
  use millrace_connections, only: millrace_connection, millrace_statistics
  use millrace_constants
  use millrace_conventions, only: millrace_line
  use millrace_decompositions, only: millrace_box, millrace_decomposition
  use millrace_files, only: millrace_file, millrace_group, millrace_pending
  use millrace_joining, only: millrace_connect, millrace_fresh_job_id, millrace_while_waiting
  use millrace_output_streams, only: millrace_field, millrace_grid, millrace_streams
  use millrace_variables, only: millrace_compression, millrace_dimension, millrace_variable
  implicit none
end module
