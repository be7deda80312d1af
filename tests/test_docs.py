"""The manual's examples run, its links lead somewhere, and the built package works outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.paths import ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))


def examples(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in ("sh", "python") if examples(page, language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_examples_run(page, language, tmp_path):
    if language == "sh" and not shutil.which("bash"):
        pytest.skip("no bash on PATH")
    shutil.copytree(ROOT / "sample_transcripts", tmp_path / "sample_transcripts")
    command = ["bash", "-euo", "pipefail", "-c"] if language == "sh" else [sys.executable, "-c"]
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [*command, examples(page, language)],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        stdin=subprocess.DEVNULL,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_to_files_and_the_readme_lists_the_page(page):
    prose = re.sub(r"`[^`]*`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert page.name == "README.md" or f"(docs/{page.name})" in (ROOT / "README.md").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("uv"), reason="no uv on PATH")
def test_the_wheel_holds_all_that_it_needs_and_loads_the_samples_elsewhere(tmp_path):
    subprocess.run(["uv", "build", "--wheel", "--quiet", "--out-dir", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    sources = [path for path in (ROOT / "studio").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert [path for path in sources if not (site / path.relative_to(ROOT)).exists()] == []

    script = (
        "from studio import library\nfrom studio.intake import background, ingest\n"
        "reports = ingest.import_files(library.Library(), files := background.sample_files())\n"
        "print(sum(report.transcripts for report in reports), files[0].name)"
    )
    env = {**os.environ, "PYTHONPATH": str(site)}
    count, name = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True).split(
        " ", 1
    )
    assert count == "60" and name.startswith(str(site))
