import os
from pathlib import Path

import pytest


@pytest.fixture
def write_file(tmp_path):
    def write_content(text, name="recording.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write_content


@pytest.fixture
def sample_directory():
    if not (directory := os.environ.get("TMA_SAMPLE_RECORDINGS")):
        pytest.skip("TMA_SAMPLE_RECORDINGS is not set to a directory of public samples")
    return Path(directory)
