! The functions of millrace.h.
module millrace_c_functions
  use, intrinsic :: iso_c_binding
  use millrace_c_types
  implicit none

  abstract interface
    integer(c_int) function c_action(object) bind(c)
      import
      type(c_handle), value :: object
    end function

    integer(c_int) function c_start(file, pending) bind(c)
      import
      type(c_handle), value :: file
      type(c_ptr), value :: pending
    end function

    integer(c_int) function c_by_name(file, name, part) bind(c)
      import
      type(c_handle), value :: file
      character(kind=c_char), intent(in) :: name(*)
      type(c_handle), intent(inout) :: part
    end function

    integer(c_int) function c_by_index(file, index, part) bind(c)
      import
      type(c_handle), value :: file
      integer(c_size_t), value :: index
      type(c_handle), intent(inout) :: part
    end function

    integer(c_int) function c_decomposed(variable, cells, type, values, count, record) bind(c)
      import
      type(c_handle), value :: variable, cells
      integer(c_int), value :: type
      type(c_ptr), value :: values
      integer(c_size_t), value :: count
      integer(c_int64_t), value :: record
    end function

    integer(c_int) function c_undecomposed(variable, type, values, count, slab) bind(c)
      import
      type(c_handle), value :: variable
      integer(c_int), value :: type
      type(c_ptr), value :: values
      integer(c_size_t), value :: count
      type(c_slab), intent(in) :: slab
    end function

    integer(c_int) function c_string_source(variable, strings, count, slab) bind(c)
      import
      type(c_handle), value :: variable
      type(c_ptr), intent(inout) :: strings
      integer(c_size_t), intent(inout) :: count
      type(c_slab), intent(in) :: slab
    end function

    integer(c_int) function c_attribute(owner, name, type, values, count) bind(c)
      import
      type(c_handle), value :: owner
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type
      type(c_ptr), value :: values
      integer(c_size_t), value :: count
    end function
  end interface

  ! Call each of these by name at most once in a module: from the second call on, gfortran 12 ignores `value`.
  procedure(c_action), bind(c, name="millrace_finish") :: c_finish
  procedure(c_action), bind(c, name="millrace_disconnect") :: c_disconnect
  procedure(c_action), bind(c, name="millrace_free_decomposition") :: c_free_decomposition
  procedure(c_action), bind(c, name="millrace_check") :: c_check
  procedure(c_action), bind(c, name="millrace_sync") :: c_sync
  procedure(c_action), bind(c, name="millrace_close") :: c_close
  procedure(c_action), bind(c, name="millrace_wait") :: c_wait
  procedure(c_action), bind(c, name="millrace_abandon") :: c_abandon
  procedure(c_start), bind(c, name="millrace_sync_async") :: c_sync_async
  procedure(c_start), bind(c, name="millrace_close_async") :: c_close_async
  procedure(c_by_name), bind(c, name="millrace_add_group") :: c_add_group
  procedure(c_by_name), bind(c, name="millrace_find_group") :: c_find_group
  procedure(c_by_name), bind(c, name="millrace_find_dimension") :: c_find_dimension
  procedure(c_by_name), bind(c, name="millrace_find_variable") :: c_find_variable
  procedure(c_by_index), bind(c, name="millrace_group_at") :: c_group_at
  procedure(c_by_index), bind(c, name="millrace_dimension_at") :: c_dimension_at
  procedure(c_by_index), bind(c, name="millrace_variable_at") :: c_variable_at
  procedure(c_decomposed), bind(c, name="millrace_write") :: c_write
  procedure(c_decomposed), bind(c, name="millrace_read") :: c_read
  procedure(c_undecomposed), bind(c, name="millrace_put") :: c_put
  procedure(c_undecomposed), bind(c, name="millrace_put_all") :: c_put_all
  procedure(c_undecomposed), bind(c, name="millrace_get") :: c_get
  procedure(c_undecomposed), bind(c, name="millrace_get_all") :: c_get_all
  procedure(c_string_source), bind(c, name="millrace_get_strings") :: c_get_strings
  procedure(c_string_source), bind(c, name="millrace_get_strings_all") :: c_get_strings_all
  procedure(c_attribute), bind(c, name="millrace_set_attribute") :: c_set_attribute
  procedure(c_attribute), bind(c, name="millrace_get_attribute") :: c_get_attribute

  interface
    type(c_ptr) function c_error_message() bind(c, name="millrace_error_message")
      import
    end function

    integer(c_int) function c_connect(options, io) bind(c, name="millrace_connect")
      import
      type(c_connect_options), intent(in) :: options
      type(c_handle), intent(inout) :: io
    end function

    integer(c_int) function c_fresh_job_id(id) bind(c, name="millrace_fresh_job_id")
      import
      character(kind=c_char), intent(inout) :: id(*)
    end function

    integer(c_int) function c_connect_as(id, rank, size, options, io) bind(c, name="millrace_connect_as")
      import
      character(kind=c_char), intent(in) :: id(*)
      integer(c_int), value :: rank, size
      type(c_connect_options), intent(in) :: options
      type(c_handle), intent(inout) :: io
    end function

    integer(c_int) function c_inquire_connection(io, info) bind(c, name="millrace_inquire_connection")
      import
      type(c_handle), value :: io
      type(c_connection_info), intent(inout) :: info
    end function

    integer(c_int) function c_decompose(io, ndims, shape, indices, count, options, cells) &
        bind(c, name="millrace_decompose")
      import
      type(c_handle), value :: io
      integer(c_int), value :: ndims
      integer(c_int64_t), intent(in) :: shape(*), indices(*)
      integer(c_size_t), value :: count
      type(c_decomposition_options), intent(in) :: options
      type(c_handle), intent(inout) :: cells
    end function

    integer(c_int) function c_decompose_boxes(io, ndims, shape, boxes, count, options, cells) &
        bind(c, name="millrace_decompose_boxes")
      import
      type(c_handle), value :: io
      integer(c_int), value :: ndims
      integer(c_int64_t), intent(in) :: shape(*)
      type(c_box), intent(in) :: boxes(*)
      integer(c_size_t), value :: count
      type(c_decomposition_options), intent(in) :: options
      type(c_handle), intent(inout) :: cells
    end function

    integer(c_int) function c_inquire_decomposition(cells, info) bind(c, name="millrace_inquire_decomposition")
      import
      type(c_handle), value :: cells
      type(c_decomposition_info), intent(inout) :: info
    end function

    integer(c_int) function c_save_decomposition(cells, path) bind(c, name="millrace_save_decomposition")
      import
      type(c_handle), value :: cells
      character(kind=c_char), intent(in) :: path(*)
    end function

    integer(c_int) function c_create(io, path, options, file) bind(c, name="millrace_create")
      import
      type(c_handle), value :: io
      character(kind=c_char), intent(in) :: path(*)
      type(c_create_options), intent(in) :: options
      type(c_handle), intent(inout) :: file
    end function

    integer(c_int) function c_open(io, path, options, file) bind(c, name="millrace_open")
      import
      type(c_handle), value :: io
      character(kind=c_char), intent(in) :: path(*)
      type(c_open_options), intent(in) :: options
      type(c_handle), intent(inout) :: file
    end function

    integer(c_int) function c_inquire_file(file, info) bind(c, name="millrace_inquire_file")
      import
      type(c_handle), value :: file
      type(c_file_info), intent(inout) :: info
    end function

    integer(c_int) function c_prefetch(file, cells, record) bind(c, name="millrace_prefetch")
      import
      type(c_handle), value :: file, cells
      integer(c_int64_t), value :: record
    end function

    integer(c_int) function c_ready(pending, ready) bind(c, name="millrace_ready")
      import
      type(c_handle), value :: pending
      logical(c_bool), intent(inout) :: ready
    end function

    integer(c_int) function c_add_dimension(file, name, length, dimension) bind(c, name="millrace_add_dimension")
      import
      type(c_handle), value :: file
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), value :: length
      type(c_handle), intent(inout) :: dimension
    end function

    integer(c_int) function c_add_variable(file, name, type, ndims, dimensions, options, variable) &
        bind(c, name="millrace_add_variable")
      import
      type(c_handle), value :: file
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type, ndims
      type(c_handle), intent(in) :: dimensions(*)
      type(c_variable_options), intent(in) :: options
      type(c_handle), intent(inout) :: variable
    end function

    integer(c_int) function c_inquire_group(group, info) bind(c, name="millrace_inquire_group")
      import
      type(c_handle), value :: group
      type(c_group_info), intent(inout) :: info
    end function

    integer(c_int) function c_inquire_dimension(dimension, info) bind(c, name="millrace_inquire_dimension")
      import
      type(c_handle), value :: dimension
      type(c_dimension_info), intent(inout) :: info
    end function

    integer(c_int) function c_inquire_variable(variable, info) bind(c, name="millrace_inquire_variable")
      import
      type(c_handle), value :: variable
      type(c_variable_info), intent(inout) :: info
    end function

    integer(c_int) function c_get_fill_value(variable, type, value) bind(c, name="millrace_get_fill_value")
      import
      type(c_handle), value :: variable
      integer(c_int), value :: type
      type(c_ptr), value :: value
    end function

    integer(c_int) function c_set_chunks(variable, ndims, chunks) bind(c, name="millrace_set_chunks")
      import
      type(c_handle), value :: variable
      integer(c_int), value :: ndims
      integer(c_int64_t), intent(in) :: chunks(*)
    end function

    integer(c_int) function c_set_compression(variable, compression) bind(c, name="millrace_set_compression")
      import
      type(c_handle), value :: variable
      type(c_compression), value :: compression
    end function

    integer(c_int) function c_set_keep_bits(variable, keep_bits) bind(c, name="millrace_set_keep_bits")
      import
      type(c_handle), value :: variable
      integer(c_int), value :: keep_bits
    end function

    integer(c_int) function c_remove_attribute(owner, name) bind(c, name="millrace_remove_attribute")
      import
      type(c_handle), value :: owner
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_attribute_names(owner, names, count) bind(c, name="millrace_attribute_names")
      import
      type(c_handle), value :: owner
      type(c_ptr), intent(inout) :: names
      integer(c_size_t), intent(inout) :: count
    end function

    integer(c_int) function c_inquire_attribute(owner, name, type, count) bind(c, name="millrace_inquire_attribute")
      import
      type(c_handle), value :: owner
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), intent(inout) :: type
      integer(c_size_t), intent(inout) :: count
    end function

    integer(c_int) function c_get_attribute_text(owner, name, text) bind(c, name="millrace_get_attribute_text")
      import
      type(c_handle), value :: owner
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(inout) :: text
    end function

    integer(c_int) function c_get_attribute_strings(owner, name, strings, count) &
        bind(c, name="millrace_get_attribute_strings")
      import
      type(c_handle), value :: owner
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(inout) :: strings
      integer(c_size_t), intent(inout) :: count
    end function

    integer(c_int) function c_count(variable, slab, count) bind(c, name="millrace_count")
      import
      type(c_handle), value :: variable
      type(c_slab), intent(in) :: slab
      integer(c_size_t), intent(inout) :: count
    end function
  end interface
end module
