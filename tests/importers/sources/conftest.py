import pytest


@pytest.fixture
def load(load):
    """These tests read only the runs."""
    return lambda *arguments: [opened.run for opened in load(*arguments)]
