import pytest

from support.files import lines, load


@pytest.fixture
def read(tmp_path):
    """Writes a file of text, bytes or rows, and reads its problems."""

    def read(name, content, **task):
        content = lines(content) if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path / name, **task)

    return read
