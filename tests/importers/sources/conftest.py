import pytest


@pytest.fixture
def load_runs(load):
    """For tests that read only the runs."""
    return lambda *arguments: [opened.run for opened in load(*arguments)]
