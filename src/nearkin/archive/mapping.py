"""Map a file into memory in such a way that another file can still take its name."""

import mmap
import os
import sys
from typing import BinaryIO

_GENERIC_READ = 0x80000000
_SHARE_READ_WRITE_DELETE = 7


def map_file(file: BinaryIO) -> mmap.mmap:
    descriptor = _renamable_descriptor(file)
    try:
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    finally:
        os.close(descriptor)  # The mapping keeps a copy.


def _renamable_descriptor(file: BinaryIO) -> int:
    """Windows renames an open file only if it was opened for that, which `open` does not do."""
    if sys.platform != "win32":
        return os.dup(file.fileno())
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE

    reopen = ctypes.WinDLL("kernel32", use_last_error=True).ReOpenFile
    reopen.argtypes = HANDLE, DWORD, DWORD, DWORD
    reopen.restype = HANDLE
    handle = reopen(msvcrt.get_osfhandle(file.fileno()), _GENERIC_READ, _SHARE_READ_WRITE_DELETE, 0)
    if handle == HANDLE(-1).value:
        raise ctypes.WinError(ctypes.get_last_error())
    return msvcrt.open_osfhandle(handle, os.O_RDONLY)
