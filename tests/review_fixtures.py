"""Synthetic runs, and short ways to draw a session and label it."""

import pytest

from storage import review as store
from storage.listing import Filter
from studio.review import causes, labelling, sessions


def run(number, outcome):
    call = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": f'{{"id":"A{number}"}}'}}
    messages = [
        {"role": "system", "content": "You track orders."},
        {"role": "user", "content": f"Where is order A{number}?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
        {"role": "assistant", "content": "It has shipped."},
        {"role": "user", "content": "Thanks."},
    ]
    return {"id": f"run-{number}", "model": "gpt-4o", "outcome": outcome, "grader": "said-so", "messages": messages}


@pytest.fixture
def runs(load):
    """One in four is recorded as failed."""

    def imported(count, first=0, **options):
        content = [run(number, "passed" if number % 4 else "failed") for number in range(first, first + count)]
        return load(content, name=f"runs-{first}.json", **options)

    return imported


class Session:
    def __init__(self, library, review):
        self.library, self.db, self.id, self.ids = library, library.db, review.row.id, list(review.items)

    @property
    def now(self):
        return store.load(self.db, self.id)

    def reviewer(self, name):
        return sessions.member(self.now, name).id

    def label(self, name, at, verdict, step=None, cause=None, **rest):
        assignment = self.reviewer(name), self.ids[at]
        write = {"state": "done", "verdict": verdict, **rest}
        if step is not None:
            write["step"] = self.library.open(assignment[1]).run.message_ids[step]
        if cause:
            write["cause"] = causes.ensure(self.db, self.now.row.project, cause).pk
        write["was"] = self.now.label(assignment).answers_and_state()
        assert labelling.save(self.db, assignment[0], {assignment[1]: write})["refused"] == {}


@pytest.fixture
def draw(library):
    def drawn(name="first", reviewers=("Ana", "Ben"), source=None, seed=1, **options):
        return Session(library, sessions.create(library.db, name, reviewers, source or Filter(), seed=seed, **options))

    return drawn


@pytest.fixture
def session(runs, draw):
    """Six transcripts, all dealt to both Ana and Ben."""
    runs(6)
    return draw(overlap=1)
