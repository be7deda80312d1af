from tests.experiments.conftest import command, no_pause_between_attempts

__all__ = ["command", "no_pause_between_attempts"]
