! The constants of millrace.h.
module millrace_constants
  implicit none

  enum, bind(c)
    enumerator :: millrace_ok, millrace_error_invalid, millrace_error_not_found, millrace_error_exists
    enumerator :: millrace_error_bounds, millrace_error_range, millrace_error_unsupported, millrace_error_denied
    enumerator :: millrace_error_bad_file, millrace_error_storage, millrace_error_disagreement
    enumerator :: millrace_error_connection
    enumerator :: millrace_error_memory = 100, millrace_error_interrupted, millrace_error_system

    ! Not C's numbers, so that a kind such as real32, which is 4, is refused and not taken for another type.
    enumerator :: millrace_int8 = 1001, millrace_text, millrace_int16, millrace_int32, millrace_real32
    enumerator :: millrace_real64, millrace_uint8, millrace_uint16, millrace_uint32, millrace_int64
    enumerator :: millrace_uint64, millrace_string

    enumerator :: millrace_cdf1 = 1, millrace_cdf2, millrace_cdf5, millrace_netcdf4, millrace_netcdf4_classic
    enumerator :: millrace_mode_read = 0, millrace_mode_append
    enumerator :: millrace_rearranger_automatic = 0, millrace_rearranger_box, millrace_rearranger_subset
    enumerator :: millrace_transport_automatic = 1, millrace_transport_ipc, millrace_transport_tcp
    enumerator :: millrace_transport_shm
    enumerator :: millrace_uncompressed = 0, millrace_deflate, millrace_zstd
  end enum

  integer, parameter :: millrace_unlimited = -huge(0)
end module
