"""Merge the outputs of a stage's parts. Hosts that wrote to one file over NFS could overwrite each other's bytes."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

BLOCK_BYTES = 2**20


def merge_part(part_directory: Path, output_directory: Path) -> None:
    """Merge files by bitwise OR. Each part writes its bytes at their final offsets and leaves zeros elsewhere."""
    for file in part_directory.iterdir():
        if not (target := output_directory / file.name).exists():
            file.rename(target)
            continue
        with file.open("rb") as source, target.open("r+b") as destination:
            destination.truncate(max(file.stat().st_size, target.stat().st_size))
            for offset, block in _iter_data_blocks(source.fileno()):
                existing = np.frombuffer(os.pread(destination.fileno(), len(block), offset), np.uint8)
                destination.seek(offset)
                destination.write((np.frombuffer(block, np.uint8) | existing).data)


def _iter_data_blocks(descriptor: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and bytes of each block, skipping holes if the file system reports them."""
    offset = 0
    while True:
        try:
            offset = os.lseek(descriptor, offset, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:  # No data after `offset`.
                return
            raise
        block = os.pread(descriptor, min(BLOCK_BYTES, os.lseek(descriptor, offset, os.SEEK_HOLE) - offset), offset)
        yield offset, block
        offset += len(block)
