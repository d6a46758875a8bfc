! The structs of millrace.h, each of which starts as zeros.
module millrace_c_types
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: max_dimensions = 32, job_id_size = 32
  integer(c_int64_t), parameter :: c_unlimited = ibset(0_c_int64_t, 63), c_no_record = c_unlimited

  type, bind(c) :: c_handle
    integer(c_int64_t) :: id = 0
  end type

  type, bind(c) :: c_connect_options
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: job = c_null_ptr
    integer(c_int) :: rank = 0, size = 0
    type(c_ptr) :: contact = c_null_ptr
    integer(c_int64_t) :: staging = 0
    integer(c_int) :: transport = 0, timeout_ms = 0
    type(c_ptr) :: save_decompositions = c_null_ptr
    type(c_funptr) :: while_waiting = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
  end type

  type, bind(c) :: c_connection_info
    integer(c_size_t) :: struct_size = 0
    integer(c_int) :: rank = 0, size = 0, aggregators = 0
    real(c_double) :: blocked_seconds = 0
    integer(c_int64_t) :: bytes_written = 0, bytes_read = 0
  end type

  type, bind(c) :: c_box
    type(c_ptr) :: start = c_null_ptr, count = c_null_ptr, halo = c_null_ptr, halo_after = c_null_ptr
  end type

  type, bind(c) :: c_decomposition_options
    integer(c_size_t) :: struct_size = 0
    integer(c_int) :: rearranger = 0, reserved = 0
  end type

  type, bind(c) :: c_decomposition_info
    integer(c_size_t) :: struct_size = 0, local_size = 0
    integer(c_int) :: ndims = 0
    integer(c_int64_t) :: shape(max_dimensions) = 0
  end type

  type, bind(c) :: c_create_options
    integer(c_size_t) :: struct_size = 0
    integer(c_int) :: format = 0
    logical(c_bool) :: no_clobber = .false., publish_at_sync = .false.
    integer(c_int64_t) :: header_reserve = 0, stripe_size = 0
    integer(c_int) :: stripe_count = 0
    type(c_ptr) :: hints = c_null_ptr
  end type

  type, bind(c) :: c_open_options
    integer(c_size_t) :: struct_size = 0
    integer(c_int) :: mode = 0
    integer(c_int64_t) :: stripe_size = 0
    type(c_ptr) :: hints = c_null_ptr
    logical(c_bool) :: read_ahead = .false.
    character(kind=c_char) :: reserved(7) = c_null_char
  end type

  type, bind(c) :: c_file_info
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: path = c_null_ptr
    integer(c_int) :: format = 0
    integer(c_size_t) :: groups = 0, dimensions = 0, variables = 0
  end type

  type, bind(c) :: c_compression
    integer(c_int) :: codec = 0, level = 0
    logical(c_bool) :: no_shuffle = .false.
  end type

  type, bind(c) :: c_variable_options
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: fill_value = c_null_ptr
    integer(c_int) :: fill_type = 0, keep_bits = 0
    type(c_compression) :: compression
    type(c_ptr) :: chunks = c_null_ptr
  end type

  type, bind(c) :: c_group_info
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: name = c_null_ptr
  end type

  type, bind(c) :: c_dimension_info
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: name = c_null_ptr
    integer(c_size_t) :: index = 0
    logical(c_bool) :: unlimited = .false.
    integer(c_int64_t) :: length = 0
  end type

  type, bind(c) :: c_variable_info
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: name = c_null_ptr
    integer(c_size_t) :: index = 0
    type(c_ptr) :: unsupported = c_null_ptr
    integer(c_int) :: type = 0, ndims = 0, keep_bits = 0
    type(c_compression) :: compression
    logical(c_bool) :: has_records = .false., has_chunks = .false.
    type(c_handle) :: dimensions(max_dimensions)
    integer(c_int64_t) :: shape(max_dimensions) = 0, chunks(max_dimensions) = 0
  end type

  type, bind(c) :: c_streams_options
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: calendar = c_null_ptr, start = c_null_ptr, keys = c_null_ptr, restart = c_null_ptr
  end type

  type, bind(c) :: c_field_options
    integer(c_size_t) :: struct_size = 0
    type(c_ptr) :: fill_value = c_null_ptr
  end type

  type, bind(c) :: c_slab
    integer(c_int) :: ndims = 0
    type(c_ptr) :: start = c_null_ptr, count = c_null_ptr, stride = c_null_ptr
  end type
end module
