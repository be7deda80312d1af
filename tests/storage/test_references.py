"""What users made of a transcript still points at the same steps after it has grown at the front, or joined another."""

import pytest

from storage import findings, listing
from storage.listing import Filter
from storage.model import Origin
from storage.transcripts import NotFound
from studio.library import verify
from studio.replay.edits import edit_sets
from studio.replay.edits.model import Edits
from studio.replay.experiments import experiments
from studio.review import labelling, sheet
from tests.logs import TOOLS, calls, result, says, user
from tests.strict_server import StrictServer, say
from tests.studio.intake import logs
from tests.studio.intake.logs import add, pairs
from tests.studio.replay.shop import replay

LOOP = [
    message
    for n in range(5)
    for message in (calls("get_order", f"call_{n:012}", order_id="A1"), result("No.", f"call_{n:012}"))
]
CALLS = pairs([user("Where is A1?"), says("Which?"), user("A1"), *LOOP, says("Lost.")], "Al")
for record in CALLS:
    record["request"]["tools"] = TOOLS
PARENT, HELPER = logs.claude_code(), logs.claude_code(2, agent="helper", start=6.5)


def opened_from(library, log):
    return library.open(add(library, log)[0].transcript_ids[0])


def test_a_replay_follows_its_decision_when_earlier_calls_arrive(library):
    later = opened_from(library, CALLS[4:])
    with StrictServer(lambda request: say("So.")) as server:
        experiment = replay(library, later, server, step=2, edits={"results": {"4": {"text": "Yes."}}})
    opened_before = experiments.branch(library, experiment, (0, "control", 0))

    whole = opened_from(library, CALLS)

    now = experiments.load(library, experiment.row.id)
    [case] = now.cases.values()
    assert (case.transcript_id, case.step, now.state) == (later.row.id, "d6", "done")
    assert whole.run.step("d6").response_id == later.run.step(2).response_id
    for branch in (opened_before, experiments.branch(library, now, (0, "edited", 0))):
        assert library.open(branch).run.transcript.origin == Origin(whole.row.id, "d6")
    assert not list(verify.problems(library))


def test_a_replay_of_a_sub_agent_goes_with_it_into_its_parent(library):
    opened_from(library, logs.claude_code(1, agent="first", start=2.5))
    helper = opened_from(library, HELPER)
    with StrictServer(lambda request: say("So.")) as server:
        experiment = replay(library, helper, server, step=2, api="anthropic", edits={"messages": {"0": "Do it."}})
    branch = experiments.branch(library, experiment, (0, "control", 0))

    whole = opened_from(library, PARENT)

    now = experiments.load(library, experiment.row.id)
    [case] = now.cases.values()
    assert whole.run.step(case.step).response_id == helper.run.step(2).response_id and case.step != "d2"
    assert library.open(branch).run.transcript.origin == Origin(whole.row.id, case.step)
    assert library.open(branch).row.origin_id == case.transcript_id == whole.row.id != helper.row.id
    edited = library.open(experiments.branch(library, now, (0, "edited", 0)))
    assert edited.run.messages[0].text == "Do it."


def test_labels_edits_and_links_of_a_sub_agent_go_with_it_into_its_parent(library, draw):
    helper = opened_from(library, HELPER)
    session = draw(reviewers=["Ana"])
    session.label("Ana", 0, "fail", step=3, note="It read twice.")
    edit_sets.save(library.db, helper.row, "mine", Edits(messages={3: "Other."}))

    add(library, PARENT)

    joined = library.open(helper.row.id)
    [[_, reviewer, verdict, step, _, note, *_]] = sheet.rows_of(library, session.now, joined.row.id)
    assert (reviewer, verdict, note, len(joined.run.decisions)) == ("Ana", "fail", "It read twice.", 6)
    assert step != 3 and joined.run.messages[step].raw == helper.run.messages[3].raw
    assert edit_sets.saved(library.db, "default", joined.row.id)["mine"].messages == {step: "Other."}


def test_one_persons_labels_on_two_parts_become_one_that_keeps_both(library, draw):
    first, second = (opened_from(library, part) for part in (logs.claude_code(1, agent="first", start=2.5), HELPER))
    session = draw(reviewers=["Ana"], source=Filter())
    session.label("Ana", session.ids.index(first.row.id), "pass", note="A fair start.")
    session.label("Ana", session.ids.index(second.row.id), "fail", step=3, note="It loops.")

    whole = opened_from(library, PARENT)

    [label] = session.now.labels.values()
    assert label.verdict == "fail"
    assert whole.run.messages[whole.run.message_ids.index(label.step)].raw == second.run.messages[3].raw
    assert "It loops." in label.note and "pass. A fair start." in label.note
    # A page that was open meanwhile still knows the transcript by its old id.
    write = {second.row.id: {"tool": "get_order", "was": {"tool": ""}}}
    assert labelling.save(library.db, label.reviewer, write)["refused"] == {}
    library.delete([second.row.id])
    for name in (first.row.id, second.row.id):
        with pytest.raises(NotFound):
            library.open(name)


def test_selections_searches_and_open_review_pages_know_a_joined_transcript_by_its_old_id(library, draw):
    opened_from(library, logs.claude_code(1, agent="first", start=2.5))
    old_id = opened_from(library, HELPER).row.id
    session = draw(reviewers=["Ana"])
    session.label("Ana", session.ids.index(old_id), "fail", step=3)

    whole = opened_from(library, PARENT)

    assert whole.row.id != old_id
    for wanted in (Filter(ids=(old_id,)), Filter(search=old_id)):
        assert listing.ids(library.db, wanted) == [whole.row.id]
    assignment = session.reviewer("Ana"), old_id
    assert labelling.state(library.db, assignment[0])["joined"] == {old_id: whole.row.id}
    assert labelling.reveal(library, assignment)["labels"] == []
    assert labelling.open_transcript(library, assignment, blind=False).row.id == whole.row.id


def test_commands_take_the_old_id_of_a_joined_transcript(library, command):
    opened_from(library, logs.claude_code(1, agent="first", start=2.5))
    old_id = opened_from(library, HELPER).row.id
    new_id = opened_from(library, PARENT).row.id
    assert old_id != new_id == command("show", old_id, "--json")[0]["id"]
    assert command("attach", old_id, "--model", "gpt-4o", "--json")[0] == {"transcripts": [new_id]}
    assert command("export", old_id, new_id, "--format", "markdown") == command(
        "export", new_id, "--format", "markdown"
    )
    assert command("delete", old_id, "--project", "other", "--json", status=1)[0]["unknown"] == [old_id]
    deleted, _ = command("delete", old_id, "--json")
    assert (deleted["deleted"], deleted["unknown"], listing.ids(library.db, Filter())) == (1, [], [])


def test_a_sheet_that_was_filled_in_before_a_run_grew_names_the_same_step(library, draw):
    helper = opened_from(library, HELPER)
    session, host = draw(reviewers=["Ana"]), draw("host", reviewers=["Ana"])
    session.label("Ana", 0, "fail", step=3)
    sent = sheet.to_send_back(library, session.now, "Ana")

    whole = opened_from(library, PARENT)

    def loaded_step(text):
        sheet.load(library, host.now, text)
        return sheet.rows_of(library, host.now, whole.row.id)[0][3]

    assert whole.run.messages[loaded_step(sent)].raw == helper.run.messages[3].raw != whole.run.messages[3].raw
    assert loaded_step(sent.replace(",fail,3,", ",fail,1,")) == 1


def test_a_dismissed_finding_stays_dismissed_when_its_messages_move(library):
    lines = logs.claude_code(8)
    for line in lines:
        for block in line["message"]["content"] if line["type"] == "user" and line["parentUuid"] else ():
            block |= {"content": "Error: no such file.", "is_error": True} if int(line["uuid"][-2]) > 3 else {}
    later = opened_from(library, lines[10:])
    assert library.findings(later)
    for finding in later.analysis.findings:
        findings.set_dismissed(library.db, later.row, finding.key, True)

    whole = opened_from(library, lines)

    assert {f.key for f in whole.analysis.findings}.isdisjoint(f.key for f in later.analysis.findings)
    assert whole.analysis.findings and not library.findings(whole)
