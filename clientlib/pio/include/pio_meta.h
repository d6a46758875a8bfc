/* What ParallelIO says of its own build: the release whose interface this layer follows, and its features. */
#ifndef MILLRACE_PIO_META_H
#define MILLRACE_PIO_META_H

#define PIO_VERSION_MAJOR 2
#define PIO_VERSION_MINOR 6
#define PIO_VERSION_PATCH 9
#define PIO_VERSION "2.6.9"

#define PIO_HAS_PNETCDF 1
#define PIO_HAS_NETCDF4 1
#define PIO_HAS_NETCDF4_PAR 1
#define PIO_HAS_PAR_FILTERS 1
#define PIO_HAS_SZIP_WRITE 0
#define PIO_HAS_NETCDF_INTEGRATION 0
#define PIO_HAS_LOGGING 0

#endif
