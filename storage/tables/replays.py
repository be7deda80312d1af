"""Tables for replays, experiments and suites."""
