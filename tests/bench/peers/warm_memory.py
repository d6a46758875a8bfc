"""Makes memory equally quick to touch for every contender.

A virtual machine's kernel may report free blocks of 2 MiB or more to its host, which takes them back; the next
touch of such a page is several times slower. Linux reports every two seconds, so a write before a measurement
warms memory only for a moment. Smaller blocks are never reported, and are the first that the kernel hands out.
"""
import mmap

# With these, malloc keeps what a process frees, so a timed round finds the untimed round's buffers still mapped.
# A library that allocates its buffers for each write would otherwise spend half of its time in page faults.
ENVIRONMENT = {"GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}"}
STRIDE = 64 * mmap.PAGESIZE


def reserve(size):
    """Touches `size` bytes and frees all but one page in each stride, which keeps the freed blocks small.

    Every process draws on these pages, for its memory and for its files, until the result is closed.
    """
    size -= size % STRIDE
    region = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE)
    region.madvise(mmap.MADV_NOHUGEPAGE)
    for start in range(0, size, STRIDE):
        region.madvise(mmap.MADV_DONTNEED, start + mmap.PAGESIZE, STRIDE - mmap.PAGESIZE)
    return region
