import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def need(present, reason):
    """Skip a test that lacks something outside the project, unless CI demands every test."""
    if not present:
        (pytest.fail if os.environ.get("LONGPKIT_REQUIRE_ALL") else pytest.skip)(reason)


def pytest_itemcollected(item):
    """`-k browser` picks the tests that drive one."""
    if "browser" in item.fixturenames:
        item.extra_keyword_matches.add("browser")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    need(folder.is_dir(), "needs the reference data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def browser():
    name = os.environ.get("LONGPKIT_BROWSER", "chromium")
    path = shutil.which(name) or shutil.which(f"{name}-browser")
    need(path, f"needs {name} on the PATH")
    return path
