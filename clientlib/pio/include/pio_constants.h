/* The constants of ParallelIO's C interface. Include <pio.h>, not this. */
#ifndef MILLRACE_PIO_CONSTANTS_H
#define MILLRACE_PIO_CONSTANTS_H

enum PIO_IOTYPE {
  PIO_IOTYPE_PNETCDF = 1,
  PIO_IOTYPE_NETCDF = 2,
  PIO_IOTYPE_NETCDF4C = 3,
  PIO_IOTYPE_NETCDF4P = 4,

  /* SCORPIO's. They are stored as the nearest netCDF format. */
  PIO_IOTYPE_NETCDF4P_NCZARR = 5,
  PIO_IOTYPE_ADIOS = 6,
  PIO_IOTYPE_ADIOSC = 7,
  PIO_IOTYPE_HDF5 = 8,
  PIO_IOTYPE_HDF5C = 9
};
enum PIO_REARRANGERS { PIO_REARR_BOX = 1, PIO_REARR_SUBSET = 2, PIO_REARR_ANY = 3, PIO_REARR_CONTIG = 4 };
enum PIO_ERROR_HANDLERS {
  PIO_INTERNAL_ERROR = -51,
  PIO_BCAST_ERROR = -52,
  PIO_RETURN_ERROR = -53,
  PIO_REDUCE_ERROR = -54
};
enum PIO_REARR_COMM_TYPE { PIO_REARR_COMM_P2P, PIO_REARR_COMM_COLL };
enum PIO_REARR_COMM_FC_DIR {
  PIO_REARR_COMM_FC_2D_ENABLE,
  PIO_REARR_COMM_FC_1D_COMP2IO,
  PIO_REARR_COMM_FC_1D_IO2COMP,
  PIO_REARR_COMM_FC_2D_DISABLE
};
#define PIO_REARR_COMM_UNLIMITED_PEND_REQ (-1)

/* In place of an I/O system: the error handling that new systems start with. */
#define PIO_DEFAULT (-1)

#define PIO_GLOBAL (-1)
#define PIO_UNLIMITED 0L
#define PIO_MAX_NAME 256
#define PIO_MAX_DIMS 1024
#define PIO_MAX_VAR_DIMS 1024
#define PIO_MAX_VARS 8192

/* Modes of files. */
#define PIO_NOWRITE 0x0
#define PIO_WRITE 0x1
#define PIO_CLOBBER 0x0
#define PIO_NOCLOBBER 0x4
#define PIO_64BIT_DATA 0x20
#define PIO_64BIT_OFFSET 0x200
#define PIO_FILL 0x0
#define PIO_NOFILL 0x100

#define PIO_NOQUANTIZE 0
#define PIO_QUANTIZE_BITGROOM 1
#define PIO_QUANTIZE_GRANULARBR 2
#define PIO_QUANTIZE_BITROUND 3

/* Types, and what stands for a missing value in each. */
#define PIO_BYTE 1
#define PIO_CHAR 2
#define PIO_SHORT 3
#define PIO_INT 4
#define PIO_FLOAT 5
#define PIO_REAL PIO_FLOAT
#define PIO_DOUBLE 6
#define PIO_UBYTE 7
#define PIO_USHORT 8
#define PIO_UINT 9
#define PIO_INT64 10
#define PIO_UINT64 11
#define PIO_STRING 12

#define PIO_FILL_BYTE ((signed char)-127)
#define PIO_FILL_CHAR ((char)0)
#define PIO_FILL_SHORT ((short)-32767)
#define PIO_FILL_INT (-2147483647)
#define PIO_FILL_FLOAT 9.9692099683868690e+36F
#define PIO_FILL_DOUBLE 9.9692099683868690e+36
#define PIO_FILL_UBYTE 255
#define PIO_FILL_USHORT 65535
#define PIO_FILL_UINT 4294967295U
#define PIO_FILL_INT64 (-9223372036854775806LL)
#define PIO_FILL_UINT64 18446744073709551614ULL

/* The names in a netCDF file that holds a decomposition. */
#define DECOMP_VERSION_ATT_NAME "PIO_library_version"
#define DECOMP_SOURCE_ATT_NAME "source"
#define DECOMP_TITLE_ATT_NAME "title"
#define DECOMP_HISTORY_ATT_NAME "history"
#define DECOMP_MAX_MAPLEN_ATT_NAME "max_maplen"
#define DECOMP_ORDER_ATT_NAME "array_order"
#define DECOMP_C_ORDER_STR "C"
#define DECOMP_FORTRAN_ORDER_STR "Fortran"
#define DECOMP_DIM_DIM "dims"
#define DECOMP_TASK_DIM_NAME "task"
#define DECOMP_MAPELEM_DIM_NAME "map_element"
#define DECOMP_GLOBAL_SIZE_VAR_NAME "global_size"
#define DECOMP_MAPLEN_VAR_NAME "maplen"
#define DECOMP_MAP_VAR_NAME "map"

/* Statuses. Those down to -136 are netCDF's, and a positive one is an errno. */
#define PIO_NOERR 0
#define PIO_EBADID (-33)
#define PIO_ENFILE (-34)
#define PIO_EEXIST (-35)
#define PIO_EINVAL (-36)
#define PIO_EPERM (-37)
#define PIO_ENOTINDEFINE (-38)
#define PIO_EINDEFINE (-39)
#define PIO_EINVALCOORDS (-40)
#define PIO_EMAXDIMS (-41)
#define PIO_ENAMEINUSE (-42)
#define PIO_ENOTATT (-43)
#define PIO_EMAXATTS (-44)
#define PIO_EBADTYPE (-45)
#define PIO_EBADDIM (-46)
#define PIO_EUNLIMPOS (-47)
#define PIO_EMAXVARS (-48)
#define PIO_ENOTVAR (-49)
#define PIO_EGLOBAL (-50)
#define PIO_ENOTNC (-51)
#define PIO_ESTS (-52)
#define PIO_EMAXNAME (-53)
#define PIO_EUNLIMIT (-54)
#define PIO_ENORECVARS (-55)
#define PIO_ECHAR (-56)
#define PIO_EEDGE (-57)
#define PIO_ESTRIDE (-58)
#define PIO_EBADNAME (-59)
#define PIO_ERANGE (-60)
#define PIO_ENOMEM (-61)
#define PIO_EVARSIZE (-62)
#define PIO_EDIMSIZE (-63)
#define PIO_ETRUNC (-64)
#define PIO_EAXISTYPE (-65)
#define PIO_EIO (-68)
#define PIO_ENODATA (-69)
#define PIO_EHDFERR (-101)
#define PIO_ECANTREAD (-102)
#define PIO_ECANTWRITE (-103)
#define PIO_ECANTCREATE (-104)
#define PIO_EFILEMETA (-105)
#define PIO_EDIMMETA (-106)
#define PIO_EATTMETA (-107)
#define PIO_EVARMETA (-108)
#define PIO_ENOCOMPOUND (-109)
#define PIO_EATTEXISTS (-110)
#define PIO_ENOTNC4 (-111)
#define PIO_ESTRICTNC3 (-112)
#define PIO_ENOTNC3 (-113)
#define PIO_ENOPAR (-114)
#define PIO_EPARINIT (-115)
#define PIO_EBADGRPID (-116)
#define PIO_EBADTYPID (-117)
#define PIO_ETYPDEFINED (-118)
#define PIO_EBADFIELD (-119)
#define PIO_EBADCLASS (-120)
#define PIO_EMAPTYPE (-121)
#define PIO_ELATEFILL (-122)
#define PIO_ELATEDEF (-123)
#define PIO_EDIMSCALE (-124)
#define PIO_ENOGRP (-125)
#define PIO_ESTORAGE (-126)
#define PIO_EBADCHUNK (-127)
#define PIO_ENOTBUILT (-128)
#define PIO_ENOFILTER (-136)
#define PIO_EINDEP (-203)
#define PIO_EINSUFFBUF (-219)
#define PIO_FIRST_ERROR_CODE (-500)
#define PIO_EBADIOTYPE (-500)
#define PIO_EVARDIMMISMATCH (-501)
#define PIO_EBADREARR (-502)

#endif
