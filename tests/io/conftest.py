import pytest


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or a DataFrame to a file, in a folder with a space and an accent."""
    folder = tmp_path / "my études"
    folder.mkdir()

    def save(content, name="data.csv", encoding="utf-8", **options):
        if hasattr(content, "to_csv"):
            content = content.to_csv(**{"index": False, "lineterminator": "\n", **options})
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save
