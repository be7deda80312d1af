import csv
import io

import pytest

from importers.files import from_bytes
from storage import review as store
from storage.changes import Change
from storage.model import StudioError
from storage.tables.review import FixRow, ItemRow, Judgement
from studio.export import review_report, review_share
from studio.export.bundle import lines
from studio.export.masking import Masker
from studio.intake.ingest import import_files
from studio.library import Library
from studio.review import labelling, sessions, sheet
from studio.review.report import build

NOTES = ["=HYPERLINK(1)", "-2+3", "@a;=b", "'=kept", 'two\nlines, "quoted"', "naïve 日本語", " padded "]


def test_notes_stay_text_in_a_spreadsheet_and_come_back_as_they_were(runs, draw):
    runs(len(NOTES))
    session, fresh = draw(), draw("fresh")
    for at, note in enumerate(NOTES):
        session.label("Ana", at, "fail", 2, "=cause", note=note, newcomer="no", tool="find_order")
    exported = review_report.labels_csv(session.library, session.now)
    assert not [cell for row in csv.reader(io.StringIO(exported)) for cell in row if cell.startswith(tuple("=+-@"))]
    assert sheet.load(session.library, session.now, exported).unchanged == len(NOTES)
    assert sheet.load(fresh.library, fresh.now, exported).new_causes == []
    assert [labels[0].note for labels in fresh.now.answers.values()][:3] == NOTES[:3]


@pytest.mark.parametrize(
    "text",
    [
        "transcript,reviewer,verdict,first_bad_step,cause\n{id},Ana,fail,2,loop\n",
        "transcripts,reviewers,verdict,first_bad_step,causes\n{id},Ana.,Fail.,2.00E+00,Loop.\n",
        "\ufeffTranscript;Reviewer;Verdict;First bad step;Cause\r\n{id};ANA;Failed;2,0;Loop\r\n;;;;\r\n",
        'sep=;\rLabels, week 1\r\r;"verdict";extra;cause;transcript;reviewer;first-bad-step\r;FAIL;x;loop;{ID}; ana ;2',
        "transcript\treviewer\tverdict\tfirst_bad_step\tcause\tnewcomer\n{source}\tAna\tfail\t2.0\tloop\tN/A\n{id}\tBen",
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_label(session, text):
    opened = session.library.open(id := session.ids[0])
    sheet.load(session.library, session.now, text.format(id=id, ID=id.upper(), source=opened.row.source_id))
    assert review_report.labels_csv(session.library, session.now).splitlines()[1:] == [f"{id},Ana,fail,2,loop,,,"]


@pytest.mark.parametrize(
    ("id", "saved"), [("012345678901", "12345678901"), ("987654321098", "9,87654E+11"), ("123456789e02", "12345678900")]
)
def test_an_id_that_a_spreadsheet_took_for_a_number_is_still_found(runs, session, id, saved):
    [opened] = runs(1, 50)
    store.extend(session.db, [ItemRow(review=session.id, transcript=opened.row.id, position=9, readers=1, known_as=id)])
    sheet.load(session.library, session.now, f"transcript;reviewer;verdict\n{saved};Ana;pass")
    assert list(session.now.answers) == [opened.row.id]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("nobody,Ana,pass,", "'nobody' is no transcript"),
        ("{id},Ben,maybe,", "Write pass or fail"),
        ("{id},Ben,fail,6", "0 to 5"),
        ("{id},Ben,fail,-1", "0 to 5"),
        ("{id},,fail,1", "name of a reviewer"),
        ("{id},cy,fail,", "differently on line 2"),
        ('{id},Ben,fail,"2', "quotation marks"),
        ("{id},Ben,fail,2,more", "more cells than the header"),
    ],
)
def test_one_wrong_row_loads_nothing_and_names_its_line(session, row, reason):
    text = f"transcript,reviewer,verdict,first_bad_step\n{{id}},Cy,pass,\n{row}\n".format(id=session.ids[0])
    with pytest.raises(StudioError, match=f"Line 3.*{reason}"):
        sheet.load(session.library, session.now, text)
    assert (session.now.labels, len(session.now.reviewers)) == ({}, 2)


def test_a_missing_column_leaves_that_part_of_a_label_alone_and_a_new_name_is_reported(session):
    session.label("Ana", 0, "fail", 2, "loop", note="kept")
    text = f"transcript,reviewer,verdict,cause\n{session.ids[0]},Ana,fail,bad error\n{session.ids[0]},Cy,pass,"
    loaded = sheet.load(session.library, session.now, text)
    assert (loaded.added, loaded.changed, loaded.new_reviewers) == (1, 1, ["Cy"])
    assert sheet.rows_of(session.library, session.now, session.ids[0])[0][2:6] == ["fail", 2, "bad error", "kept"]


def test_a_key_in_a_note_is_masked_in_the_sheet_and_kept_when_the_sheet_comes_back(session):
    note = 'It sent [password="k9Zr2mXv7Tb"] twice.'
    session.label("Ana", 0, "fail", 2, note=note)
    exported = review_report.labels_csv(session.library, session.now)
    assert "k9Zr2" not in exported and "twice" in exported
    assert sheet.load(session.library, session.now, exported).unchanged == 1
    assert sheet.load(session.library, session.now, exported.replace("twice", "once")).changed == 1


def unpack(library, content, project):
    [report] = import_files(library, [from_bytes("review.jsonl", content)], project)
    assert not report.problems
    return store.find(library.db, project, "first")


def test_a_reviewer_with_no_network_takes_a_bundle_and_their_labels_merge_back(session, tmp_path):
    session.label("Ana", 0, "fail", 2, "our own", note="not for Ben")
    content = b"".join(review_share.lines(session.library, session.now, sessions.member(session.now, "Ben")))
    assert b"not for Ben" not in content
    laptop = Library(tmp_path / "laptop.db")
    [ben] = (copy := unpack(laptop, content, "elsewhere")).reviewers
    first = copy.queue(ben)[0]
    write = {"state": "done", "verdict": "fail", "step": laptop.open(first).run.message_ids[4]}
    labelling.save(laptop.db, ben, {first: write | {"cause": copy.causes.named("our own").pk}})
    returned = sheet.to_send_back(laptop, unpack(laptop, content, "elsewhere"), "Ben")
    laptop.db.close()
    assert sheet.load(session.library, session.now, returned).added == 1
    rows = sheet.rows_of(session.library, session.now, session.ids[0])
    assert [row[1:5] for row in rows] == [["Ana", "fail", 2, "our own"], ["Ben", "fail", 4, "our own"]]


def test_an_exported_bundle_carries_labels_and_never_replaces_a_newer_one(session):
    session.label("Ana", 0, "fail", 2, "loop", note="=first thought")
    store.resolve(session.db, session.id, session.ids[0], Judgement(verdict="pass"))
    content, then = (
        b"".join(lines(session.library, session.ids, Masker())),
        review_report.labels_csv(session.library, session.now),
    )
    assert review_report.labels_csv(session.library, unpack(session.library, content, "copy")) == then
    session.label("Ana", 0, "pass")
    assert unpack(session.library, content, "default").answers[session.ids[0]][0].verdict == "pass"


def test_a_bundle_carries_the_fix_list_and_never_replaces_a_newer_fix(session):
    session.label("Ana", 0, "fail", 2, "our own")
    fix = FixRow(review=session.id, cause=session.now.causes.named("our own").pk, plan="Cap it", owner="Ben")
    store.add_fix(session.db, fix)
    content = b"".join(lines(session.library, session.ids, Masker()))
    copied = build(session.library, unpack(session.library, content, "copy")).causes[0].fix
    assert (copied.plan, copied.owner, copied.status) == ("Cap it", "Ben", "open")
    store.change_fix(session.db, fix, Change({"status": "fixed"}, {"status": "open"}))
    assert unpack(session.library, content, "default").fixes[fix.cause].status == "fixed"


def test_the_report_of_a_bundle_that_holds_part_of_a_session_says_so(session):
    session.label("Ana", 2, "fail")
    copy = unpack(session.library, b"".join(lines(session.library, session.ids[2:3], Masker())), "copy")
    assert "left out of a bundle" in review_report.markdown(session.library, build(session.library, copy))


def test_a_sheet_saved_as_windows_1252_is_refused_with_the_remedy(session, studio, tmp_path):
    (file := tmp_path / "labels.csv").write_text(f"transcript,reviewer,verdict\n{session.ids[0]},Zoë,pass\n", "cp1252")
    assert "Save it as UTF-8" in studio("review", "load", "first", file, status=1).stderr
    assert not session.now.labels


def test_a_later_sheet_leaves_the_hosts_grouping_and_says_what_it_replaces(session, command, tmp_path):
    header = "transcript,reviewer,verdict,cause,note"
    rows = [f"{session.ids[0]},Ana,fail,,first", f"{session.ids[1]},Ana,fail,loop,second"]
    sheet.load(session.library, session.now, "\n".join([header, *rows]))
    error = session.now.causes.named("bad error").pk
    store.group(
        session.db, [(one, Change({"cause": error}, {"cause": one.cause})) for one in session.now.labels.values()]
    )

    (later := tmp_path / "later.csv").write_text("\n".join([header, *(f"{row} thought" for row in rows)]))
    loaded, warned = command("review", "load", "first", later, "--json")
    assert [(one["column"], one["old"]) for one in loaded["replaced"]] == [("note", "first"), ("note", "second")]
    assert "'first' becomes 'first thought'" in warned
    assert [label.cause for label in session.now.labels.values()] == [error, error]

    sheet.load(
        session.library, session.now, f"{header}\n{session.ids[0]},Ana,pass,,\n{session.ids[1]},Ana,fail,broken tool,"
    )
    assert [row.split(",")[2:6] for row in review_report.labels_csv(session.library, session.now).splitlines()[1:]] == [
        ["pass", "", "", "first thought"],
        ["fail", "", "broken tool", "second thought"],
    ]


def test_a_sheet_is_not_loaded_over_a_label_that_changed_after_the_preview(session):
    session.label("Ana", 0, "fail", note="old")
    previewed = session.now
    session.label("Ana", 0, "fail", note="newer")
    text = f"transcript,reviewer,verdict,note\n{session.ids[1]},Ana,pass,\n{session.ids[0]},Ana,fail,from the sheet"
    with pytest.raises(StudioError, match="changed elsewhere"):
        sheet.load(session.library, previewed, text)
    assert [label.note for label in session.now.labels.values()] == ["newer"]
