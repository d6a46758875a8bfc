! The functions of millrace.h for streams.
module millrace_c_stream_functions
  use, intrinsic :: iso_c_binding
  use millrace_c_types
  implicit none

  interface
    integer(c_int) function c_open_streams(io, path, options, streams) bind(c, name="millrace_open_streams")
      import
      type(c_handle), value :: io
      character(kind=c_char), intent(in) :: path(*)
      type(c_streams_options), intent(in) :: options
      type(c_handle), intent(inout) :: streams
    end function

    integer(c_int) function c_add_grid(streams, cells, ndims, dimensions, grid) bind(c, name="millrace_add_grid")
      import
      type(c_handle), value :: streams, cells
      integer(c_int), value :: ndims
      type(c_ptr), value :: dimensions
      type(c_handle), intent(inout) :: grid
    end function

    integer(c_int) function c_add_field(streams, name, grid, options, field) bind(c, name="millrace_add_field")
      import
      type(c_handle), value :: streams, grid
      character(kind=c_char), intent(in) :: name(*)
      type(c_field_options), intent(in) :: options
      type(c_handle), intent(inout) :: field
    end function

    integer(c_int) function c_add_static_field(streams, name, grid, type, values, count, options, field) &
        bind(c, name="millrace_add_static_field")
      import
      type(c_handle), value :: streams, grid
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type
      type(c_ptr), value :: values
      integer(c_size_t), value :: count
      type(c_field_options), intent(in) :: options
      type(c_handle), intent(inout) :: field
    end function

    integer(c_int) function c_add_coordinate(streams, name, ndims, dimensions, shape, type, values, count, field) &
        bind(c, name="millrace_add_coordinate")
      import
      type(c_handle), value :: streams
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: ndims, type
      type(c_ptr), value :: dimensions, values
      integer(c_int64_t), intent(in) :: shape(*)
      integer(c_size_t), value :: count
      type(c_handle), intent(inout) :: field
    end function

    integer(c_int) function c_advance(streams, seconds) bind(c, name="millrace_advance")
      import
      type(c_handle), value :: streams
      real(c_double), value :: seconds
    end function

    integer(c_int) function c_streams_time(streams, text) bind(c, name="millrace_streams_time")
      import
      type(c_handle), value :: streams
      type(c_ptr), intent(inout) :: text
    end function

    integer(c_int) function c_wanted(field, wanted) bind(c, name="millrace_wanted")
      import
      type(c_handle), value :: field
      logical(c_bool), intent(inout) :: wanted
    end function

    integer(c_int) function c_send(field, type, values, count) bind(c, name="millrace_send")
      import
      type(c_handle), value :: field
      integer(c_int), value :: type
      type(c_ptr), value :: values
      integer(c_size_t), value :: count
    end function

    integer(c_int) function c_checkpoint(streams, path) bind(c, name="millrace_checkpoint")
      import
      type(c_handle), value :: streams
      character(kind=c_char), intent(in) :: path(*)
    end function

    integer(c_int) function c_close_streams(streams) bind(c, name="millrace_close_streams")
      import
      type(c_handle), value :: streams
    end function

    integer(c_int) function c_abandon_streams(streams) bind(c, name="millrace_abandon_streams")
      import
      type(c_handle), value :: streams
    end function
  end interface
end module
