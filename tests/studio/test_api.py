import pytest

from studio.api import Project, StudioError
from tests.logs import calls, conversation, lines, result

RUN = [*conversation()[1:4], calls("get_user", "c2"), result("Ada", "c2")]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "log.jsonl").write_text(lines([{"messages": RUN}]))
    (tmp_path / "prompt.txt").write_text("Be brief.")
    made = Project()
    made.add(tmp_path / "log.jsonl", system=tmp_path / "prompt.txt")
    return made


def test_changing_a_request_changes_nothing_else(project):
    run = project.run(project.transcripts()["id"][0])
    run.request(1)["messages"][1]["content"] = "CHANGED"
    assert [message["content"] for message in run.request(2)["messages"][:2]] == ["Be brief.", RUN[0]["content"]]


def test_a_tool_filter_gives_only_that_tools_results(project):
    assert project.results(tool="get_user")["tool"].tolist() == ["get_user"]


def test_a_rule_that_could_not_check_is_not_taken_for_one_that_found_nothing(project):
    with pytest.warns(UserWarning, match="invalid-arguments could not check 1 run"):
        assert project.findings(rule="invalid-arguments").empty


def test_a_mistyped_filter_or_project_is_pointed_out(project):
    for wrong in ({"outcome": "fail"}, {"rule": "loops"}):
        with pytest.raises(StudioError, match="Choose one of"):
            project.transcripts(**wrong)
    with pytest.warns(UserWarning, match="Projects: default"):
        Project("typo").transcripts()
