import csv
import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from streamlit.testing.v1 import AppTest
from typer.testing import CliRunner

from importers.files import from_bytes, from_paths
from storage import findings, listing
from storage.gaps import MASKED_KEY, Gap
from storage.model import Origin, StudioError, Supplied, ToolSpec
from storage.packing import pack
from studio.cli import app
from studio.export import formats, tables
from studio.export.masking import Masker
from studio.intake.ingest import import_files, store
from studio.library import verify
from tests.paths import FORMATS, SAMPLES

KEY = "sk-" + "proj-Ab3dEf6hIj9kLm2nOp5qRs8t"
HOSTILE = (
    "<style>*{display:none} </div><script>alert(1)</script> ``` ![x](http://127.0.0.1:9/x) {{ 7*7 }}\n```\n# \ud800\0"
)


def conversation(text, name="lookup"):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": json.dumps({"q": text})}}
    return [
        {"role": "user", "content": text},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": text},
        {"role": "assistant", "content": "The last word."},
    ]


def exported(library, transcripts, format, **options):
    return b"".join(formats.export(library, [opened.row.id for opened in transcripts], format, Masker(), **options))


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


@pytest.fixture
def looping(load):
    return load("".join((SAMPLES / "anthropic.jsonl").read_text("utf-8").splitlines(keepends=True)[:7]))


def test_requests_come_back_with_their_values_and_key_order(load):
    request = {"temperature": float("inf"), "messages": [{"content": f"\ud800 {KEY}", "role": "user"}], "seed": 10**30}
    response = {"choices": [{"message": {"role": "assistant", "content": "Hi"}}], "usage": {"prompt_tokens": 9}}
    [opened] = load({"request": request, "response": response})

    [line] = map(json.loads, command("export", "--format", "requests").stdout.splitlines())

    assert json.dumps([line["request"], line["response"]]) == json.dumps([request, response])
    assert (line["transcript"], line["decision"], line["fidelity"]) == (opened.row.id, 1, "recorded")
    assert line["input_tokens_reported"] == 9 and line["input_tokens_estimated"] > 9
    assert json.dumps(json.loads(command("context", opened.row.id, 1).stdout)) == json.dumps(request)


@pytest.mark.parametrize("name", ["openai-chat", "openai-responses", "anthropic"])
def test_every_real_request_comes_back_exactly(name, corpus, load, library):
    content = (corpus / "http-pairs" / f"{name}.jsonl").read_bytes()

    lines = exported(library, load(content), "requests").splitlines()

    def requests(lines):
        return sorted(json.dumps(json.loads(line)["request"]) for line in lines)

    assert requests(lines) == requests(content.splitlines())


def test_a_failed_call_is_in_requests_only_when_asked_for_and_has_a_context(load):
    request = {"model": "gpt-4.1", "messages": conversation("Hi")[:1]}
    [opened] = load({"request": request, "status": 429, "response": {"error": {"message": "Slow down"}}})

    assert command("export", "--format", "requests").stdout == ""
    assert "Slow down" in json.loads(command("export", "--format", "requests", "--failed-calls").stdout)["error"]
    assert json.loads(command("context", opened.row.id, "f1").stdout) == request


def test_context_translates_to_another_api(load):
    [opened] = load({"model": "gpt-4.1", "messages": conversation("Hi")}, supplied=Supplied((ToolSpec("lookup"),)))

    request = json.loads(command("context", opened.row.id, 2, "--api", "anthropic").stdout)

    assert request["messages"][1]["content"][0]["type"] == "tool_use" and "input_schema" in request["tools"][0]


def test_an_unknown_id_or_the_database_as_output_is_refused_before_anything_is_written(load, tmp_path, db_path):
    load(conversation("Hi"))
    (target := tmp_path / "kept.html").write_text("kept")

    for arguments in (["nothing", "-o", target], ["-o", db_path]):
        with pytest.raises(StudioError):
            command("export", *arguments)

    assert target.read_text() == "kept" and command("list").stdout


def test_a_bundle_of_every_format_imports_back_whole(library):
    supplied = Supplied((ToolSpec("lookup", "Finds.", {"type": "object"}, True),), "Be brief.", "gpt-4.1")
    import_files(library, from_paths([FORMATS]), supplied=supplied)
    bundle = command("export", "--keep-keys").stdout_bytes

    [report] = import_files(library, [from_bytes("shared.jsonl", bundle)], "copy")
    [again] = import_files(library, [from_bytes("shared.jsonl", bundle)])

    def contents(project):
        stored = map(library.stored, listing.ids(library.db, listing.Filter(project)))
        return [(row.source_id, row.cost_usd, pack(transcript).text) for row, transcript in stored]

    assert (report.format, report.status, again.status) == ("bundle", "imported", "unchanged")
    assert contents("copy") == contents("default")
    assert list(verify.problems(library)) == []


def test_a_bundle_carries_replay_links_and_dismissals_into_another_project(library, looping):
    [opened] = looping
    store(
        library, replace(opened.run.transcript, source_id="r", origin=Origin(opened.row.id, "d2")), "default", "replay"
    )
    dismissed, *others = opened.analysis.findings
    findings.set_dismissed(library.db, opened.row, dismissed.key, True)

    [report] = import_files(library, [from_bytes("shared.jsonl", command("export").stdout_bytes)], "copy")

    original, replay = map(library.open, report.transcript_ids)
    assert replay.run.transcript.origin == Origin(original.row.id, "d2")
    assert library.findings(original) == others


def test_a_masked_bundle_no_longer_claims_the_requests_that_masking_changed(library, load):
    first, *_, last = messages = conversation("Hi")
    messages[2]["content"] = f"OPENAI_API_KEY={KEY}"
    pairs = [([first], messages[1]), (messages[:3], last)]
    log = [{"request": {"messages": sent}, "response": {"choices": [{"message": reply}]}} for sent, reply in pairs]

    [copy] = load(exported(library, load(log), "bundle"), project="copy")

    assert [copy.run.gaps(decision) for decision in copy.run.decisions] == [(), (Gap.MASKED_ON_EXPORT,)]
    assert list(verify.problems(library)) == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line.update(replay_studio_bundle=99),
        lambda line: line["transcript"]["decisions"][0].update(context=[[0, 10**12]]),
        lambda line: line["transcript"]["decisions"][0].update(step="x"),
        lambda line: line["transcript"]["messages"][0].update(thread=5),
        lambda line: line["transcript"].update(outcome=["passed"]),
    ],
)
def test_a_damaged_line_of_a_bundle_costs_only_itself(damage, library, load):
    bad, good = map(
        json.loads, exported(library, load(conversation("a")) + load(conversation("b")), "bundle").splitlines()
    )
    damage(bad)

    [report] = import_files(library, [from_bytes("b.jsonl", f"{json.dumps(bad)}\n{json.dumps(good)}".encode())], "copy")

    assert (report.status, report.transcripts) == ("partial", 1) and "line 1" in report.problems[0]


def test_a_request_that_was_edited_inside_a_bundle_is_no_longer_called_recorded(library, looping, load):
    edited = exported(library, looping, "bundle").replace(b"Error: invalid request", b"Error: use YYYY-MM-DD")

    [copy] = load(edited, project="copy")

    assert [copy.run.fidelity(decision) for decision in copy.run.decisions] == ["recorded"] * 2 + ["partial"] * 5
    assert list(verify.problems(library)) == []


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_html_shows_markup_as_text_and_can_load_nothing(library, load):
    image = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/cat.png"}}]}

    page = Parsed(exported(library, load([image, *conversation(HOSTILE, HOSTILE)]), "html").decode())

    names = [tag for tag, _ in page.tags]
    assert names.count("style") == 1 and not {"script", "img", "link", "iframe"} & set(names)
    assert all(attributes["href"].startswith("#") for tag, attributes in page.tags if tag == "a")
    assert any(attributes.get("content", "").startswith("default-src 'none'") for _, attributes in page.tags)
    assert HOSTILE.partition("\ud800")[0] in page.text and "The last word." in page.text


def test_markdown_keeps_a_transcripts_text_inside_code(library, load):
    markdown = exported(library, load(conversation(HOSTILE, HOSTILE)), "markdown").decode()

    page = Parsed(MarkdownIt().render(markdown))

    assert {tag for tag, _ in page.tags} <= {"h1", "h2", "h3", "p", "pre", "code", "ul", "li", "strong"}
    assert [tag for tag, _ in page.tags].count("h1") == 1 and HOSTILE.partition("\ud800")[0] in page.text


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_a_readable_export_shows_findings_costs_and_fidelity(format, library, looping):
    text = Parsed(exported(library, looping, format).decode()).text

    assert all(finding.message in text for finding in looping[0].analysis.findings)
    assert "· recorded" in text and re.search(r"\d in( · )?\$0\.\d+", text)
    assert re.search(r"~\d+ tokens × 6 rereads", text)


@pytest.mark.parametrize("format", ["html", "markdown", "bundle", "csv"])
@pytest.mark.parametrize("before", [0, 104, 225, 480], ids=lambda size: f"after {size} characters")
def test_a_shared_export_masks_keys_and_says_so(format, before, load):
    load({"messages": conversation(f"{'x' * before} {KEY} {'and more ' * 200}"), "note": KEY})

    for table in ("transcripts", "results") if format == "csv" else ("transcripts",):
        done = command("export", "--format", format, "--table", table)

        assert "Ab3d" not in done.stdout
    assert "masked" in done.stderr  # of the last, which holds the messages: metadata is masked on import


@pytest.mark.parametrize(
    "secret",
    [
        KEY,
        "sk-ant-" + "api03-0aB1cD2eF3gH4iJ5kL6m",
        "ghp" + "_0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sT0uV1wX",
        "AKIA" + "0123456789ABCDEF",
        "AIza" + "Sy0aB1cD2eF3gH4iJ5kL6mN7oP8qR9sT0uV",
        "eyJhbGciOiJIUzI1NiJ9." + "eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJl",
    ],
)
def test_a_key_with_a_known_prefix_is_masked_even_inside_json_text(secret):
    assert Masker().text(json.dumps(f"first\n{secret}")) == json.dumps(f"first\n{MASKED_KEY}")


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer {}",
        '{{\\"api_key\\": \\"{}\\"}}',
        "export AWS_SECRET_ACCESS_KEY={}",
        "postgres://app:{}@db.example.com/shop",
        "-----BEGIN RSA PRIVATE KEY-----\n{0}\n{0}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_value_that_its_surroundings_call_a_key_is_masked(text):
    assert "0a1b2c3d" not in Masker().text(text.format("0a1b2c3d4e5f6a7b8c9d0e1f"))


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "a;=1+1"])
def test_no_csv_cell_is_a_formula_whatever_the_separator(text, library, load):
    content = exported(library, load(conversation(text, text)), "csv", table="results").decode("utf-8-sig")

    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(content), delimiter=separator) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]


def test_tables_agree_with_each_other_and_survive_parquet(library, looping):
    frames = {
        table: pd.read_parquet(io.BytesIO(exported(library, looping, "parquet", table=table)))
        for table in ("transcripts", "decisions", "results", "findings")
    }

    [whole] = frames["transcripts"].itertuples()
    assert (whole.decisions, whole.findings) == (len(frames["decisions"]), len(frames["findings"])) == (7, 2)
    assert whole.input_tokens == frames["decisions"].input_tokens.sum()
    assert whole.cost_usd == pytest.approx(frames["decisions"].cost_usd.sum())
    assert (whole.carried_tokens, frames["results"].failed.sum()) == (frames["results"].carried_tokens.sum(), 4)


def test_unknown_figures_are_missing_in_tables_and_not_zero(library, load):
    [opened] = load(conversation(HOSTILE))

    frame = tables.frame(library, [opened.row.id], "decisions")

    assert frame[["input_tokens", "cache_read_tokens", "cost_usd"]].isna().all(axis=None)
    assert (frame.input_tokens_estimated > 0).all() and exported(library, [opened], "parquet", table="results")


def test_the_menu_offers_every_format_without_building_any():
    page = AppTest.from_string("from studio.ui.exports import menu\nmenu(2, lambda: 1 / 0)").run(timeout=60)

    assert not page.exception and len(page.get("download_button")) == 12


def test_a_patch_is_shown_with_its_lines_and_parallel_results_stand_with_their_calls(load, library):
    [_, asked, answer, _] = messages = conversation("one\ntwo")
    asked["tool_calls"].append({"id": "c2", "function": {"name": "lookup", "arguments": '{"q": 2}'}})
    messages.insert(3, {**answer, "tool_call_id": "c2", "content": ""})

    page = exported(library, load(messages), "html").decode()

    first, second = (Parsed(f"<{call}").text for call in page.split('<div class="call other-call"')[1:])
    assert "qone\ntwo" in first and "(empty)" not in first
    assert "q: 2" in second and "(empty)" in second


def test_a_file_is_replaced_only_with_force_and_its_suffix_counts_in_any_case(load, tmp_path):
    load(conversation("Hi"))
    (target := tmp_path / "MINE.CSV").write_text("my own")

    with pytest.raises(StudioError, match="--force"):
        command("export", "-o", target)
    assert target.read_text() == "my own"
    command("export", "-o", target, "--force")
    assert "source_id" in next(csv.reader(io.StringIO(target.read_text("utf-8-sig"))))


def test_requests_name_what_was_supplied(load):
    load(conversation("Hi"), supplied=Supplied(system="Be brief."))

    assert json.loads(command("export", "--format", "requests").stdout.splitlines()[0])["supplied"] == ["system"]


def test_a_response_that_two_transcripts_hold_is_marked_as_copied_in_the_second(load, library):
    response = {"id": "r1", "choices": [{"message": {"content": "Hi"}}], "usage": {"prompt_tokens": 9}}
    requests = {name: {"user": name, "messages": [{"role": "user", "content": "Hello"}]} for name in "ab"}
    ids = [load({"request": request, "response": response}, name)[0].row.id for name, request in requests.items()]

    assert list(tables.frame(library, ids, "decisions").copied) == [False, True]
    assert list(tables.frame(library, ids, "transcripts").copied_decisions) == [0, 1]


def test_an_export_that_is_stopped_leaves_the_earlier_file(load, tmp_path, monkeypatch):
    load(conversation("Hi"))
    (folder := tmp_path / "out").mkdir()
    (earlier := folder / "runs.md").write_text("my own")
    earlier.chmod(0o600)

    def stopped(*arguments, **options):
        yield b"# Half"
        assert (earlier.read_text(), (folder / "new.md").exists()) == ("my own", False)
        raise StudioError("Stopped.")

    with monkeypatch.context() as patched:
        patched.setattr(formats, "export", stopped)
        for target in (earlier, folder / "new.md"):
            with pytest.raises(StudioError, match="Stopped"):
                command("export", "-o", target, "--force")
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("runs.md", "my own")]

    (link := tmp_path / "link.md").symlink_to(earlier)
    command("export", "-o", link, "--force")
    assert ("Hi" in earlier.read_text(), earlier.stat().st_mode & 0o777, link.is_symlink()) == (True, 0o600, True)
