"""Exits with 0 if the agent's last run moved the right order, and no other, to the right day."""

import json
import sys
from pathlib import Path

WANTED = {
    "Move order A100 to November 9.": {"A100": "2026-11-09"},
    "I am away until the 16th. Please deliver order B200 on November 17.": {"B200": "2026-11-17"},
    "Can order C300 come on December 3?": {"C300": "2026-12-03"},
}
OUTCOME = Path("deliveries.json")

if __name__ == "__main__":
    if not OUTCOME.exists():
        sys.exit("The agent did not finish.")
    outcome = json.loads(OUTCOME.read_text("utf-8"))
    if (wanted := WANTED.get(outcome["request"])) is None:
        sys.exit(f"There is no right answer on record for this request. Use one of: {' | '.join(WANTED)}")
    if outcome["moved"] != wanted:
        sys.exit(f"Wanted {wanted}, and the agent moved {outcome['moved'] or 'nothing'}.")
    print("The right delivery was moved.")
