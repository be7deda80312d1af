"""Message lists that share an id and open alike."""

import pytest

from studio.library import Library
from tests.logs import says, user
from tests.studio.intake.logs import add, rows

SAMPLES = 60


def sample(number, turns, **fields):
    later = [message for turn in range(turns) for message in (user(f"{number}.{turn}?"), says(f"{number}.{turn}."))]
    return {"id": "task", **fields, "messages": [user("Hi"), says("Hello!"), *later]}


def test_each_is_read_back_a_few_times_however_many_there_are(library, monkeypatch):
    loaded, stored = [], Library.stored
    monkeypatch.setattr(Library, "stored", lambda self, name: loaded.append(name) or stored(self, name))
    for first in (0, SAMPLES):
        add(library, [sample(number, number % 3, trial=number) for number in range(first, first + SAMPLES)])
    assert len(loaded) <= 3 * SAMPLES
    assert len(rows(library)) == 2 * SAMPLES


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", [True, False])
def test_those_that_grew_are_known_among_the_others(library, order, together):
    earlier = [sample(number, 1) for number in range(12)]
    later = [sample(number, 1 + number % 2) for number in range(1, 12, 2)]
    first, second = [earlier, later][::order]
    for log in [first + second] if together else [first, second]:
        add(library, log)
    assert sorted(row.messages for row in rows(library)) == [4] * 6 + [6] * 6
