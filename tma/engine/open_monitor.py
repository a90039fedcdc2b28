"""Report the files under a directory that this process opens or modifies, including through C libraries.

It uses Linux's fanotify, which needs no privileges from version 5.13. Unlike inotify, it identifies the process, so
files that an editor or a concurrent stage opens are not reported.
"""

import ctypes
import os
import select
import struct
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

MAX_DIRECTORIES = 2000  # The search is breadth-first, so the deepest directories are omitted.

# From <sys/fanotify.h> and <fcntl.h>.
_FAN_CLOEXEC, _FAN_NONBLOCK, _FAN_REPORT_DFID_NAME, _FAN_MARK_ADD = 0x1, 0x2, 0xC00, 0x1
_FAN_MODIFY, _FAN_OPEN, _FAN_EVENT_ON_CHILD = 0x2, 0x20, 0x08000000
_AT_FDCWD, _AT_SYMLINK_FOLLOW, _AT_HANDLE_FID, _MAX_HANDLE_SZ = -100, 0x400, 0x200, 128
_EVENT_METADATA = struct.Struct("IBBHQii")  # event_len, vers, reserved, metadata_len, mask, fd, pid
_INFO_HEADER_BYTES = 12  # A fanotify_event_info_header and a file system identifier.
_HANDLE_HEADER = struct.Struct("Ii")  # handle_bytes, handle_type


class OpenMonitor:
    """Calls `report("opened" or "modified", path)` from a thread. Raises `OSError` if fanotify is unavailable."""

    def __init__(self, root: str, should_watch: Callable[[str], bool], report: Callable[[str, str], None]) -> None:
        self._libc, self._report, self._lock = ctypes.CDLL(None), report, threading.Lock()
        flags = _FAN_CLOEXEC | _FAN_NONBLOCK | _FAN_REPORT_DFID_NAME
        self._descriptor: int = self._libc.fanotify_init(flags, os.O_RDONLY) if sys.platform == "linux" else -1
        self._directories: dict[bytes, str] = {}  # By file handle.
        self._links: dict[tuple[bytes, str], str] = {}  # Symbolic links to files, by the target's directory and name.
        if self._descriptor >= 0:
            self._watch_tree(root, should_watch)
        if not self._directories:
            raise OSError(f"fanotify cannot watch {root}")
        threading.Thread(target=self._poll_events, daemon=True).start()

    def flush_events(self) -> None:
        with self._lock, suppress(BlockingIOError):
            while True:
                for mask, handle, name in _parse_own_events(os.read(self._descriptor, 2**16)):
                    directory = self._directories.get(handle)
                    if path := os.path.join(directory, name) if directory else self._links.get((handle, name)):
                        self._report("modified" if mask & _FAN_MODIFY else "opened", path)

    def _poll_events(self) -> None:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        with suppress(OSError):  # A forked child may close every descriptor.
            while poller.poll():
                self.flush_events()

    def _watch_tree(self, root: str, should_watch: Callable[[str], bool]) -> None:
        pending = deque([root])
        while pending and len(self._directories) < MAX_DIRECTORIES:
            handle = self._get_handle(directory := pending.popleft())
            if not handle or handle in self._directories or not self._add_mark(directory):
                continue
            self._directories[handle] = directory
            with suppress(OSError):
                for entry in os.scandir(directory):
                    if entry.is_dir():
                        pending += filter(should_watch, [entry.path])
                    elif entry.is_symlink() and self._add_mark(entry.path):
                        target_directory, target_name = os.path.split(os.path.realpath(entry.path))
                        self._links[self._get_handle(target_directory), target_name] = entry.path

    def _add_mark(self, path: str) -> bool:
        mask = ctypes.c_uint64(_FAN_OPEN | _FAN_MODIFY | _FAN_EVENT_ON_CHILD)
        return not self._libc.fanotify_mark(self._descriptor, _FAN_MARK_ADD, mask, _AT_FDCWD, os.fsencode(path))

    def _get_handle(self, directory: str) -> bytes:
        """Return the `struct file_handle` by which events identify `directory`, or b"" if it has none."""
        for flags in (_AT_SYMLINK_FOLLOW | _AT_HANDLE_FID, _AT_SYMLINK_FOLLOW):  # AT_HANDLE_FID needs Linux 6.5.
            buffer = ctypes.create_string_buffer(_HANDLE_HEADER.pack(_MAX_HANDLE_SZ, 0) + bytes(_MAX_HANDLE_SZ))
            mount_id = ctypes.byref(ctypes.c_int())
            if not self._libc.name_to_handle_at(_AT_FDCWD, os.fsencode(directory), buffer, mount_id, flags):
                return _slice_handle(buffer.raw)
        return b""


def _slice_handle(data: bytes) -> bytes:
    return data[: _HANDLE_HEADER.size + _HANDLE_HEADER.unpack_from(data)[0]]


def _parse_own_events(data: bytes) -> Iterator[tuple[int, bytes, str]]:
    """Yield the mask, directory handle and file name of each event in `data` that this process caused."""
    offset = 0
    while offset < len(data):
        event_bytes, _, _, metadata_bytes, mask, _, process_id = _EVENT_METADATA.unpack_from(data, offset)
        info = data[offset + metadata_bytes + _INFO_HEADER_BYTES : offset + event_bytes]
        offset += event_bytes
        if info and process_id == os.getpid():
            handle = _slice_handle(info)
            yield mask, handle, os.fsdecode(info[len(handle) :].partition(b"\0")[0])
