"""Tell the C allocator that a process frees and takes the same buffers again and again."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
"""From glibc's malloc.h."""


def reuse_freed_memory() -> None:
    """By default glibc gives them back to the system, and their pages are faulted in anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)  # a threshold stops at 32 MiB, below the LSTM's workspace
        mallopt(M_TRIM_THRESHOLD, 256 << 20)


def return_freed_memory() -> None:
    """After `reuse_freed_memory`, a freed table stays with the process until this is called."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
