import json
from types import SimpleNamespace

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from importers.files import from_paths
from storage import review_links
from storage.listing import Filter
from studio.intake.ingest import import_files
from studio.library import Library
from studio.review import sessions
from tests.paths import SAMPLES
from tests.sharing import shared

PASS = {"state": "done", "verdict": "pass"}
HOSTS_OWN = [
    "GET /",
    "GET /settings",
    "GET /index.html",
    "GET /static/js/index.js",
    "GET /_stcore/health",
    "GET /_stcore/host-config",
    "GET /_stcore/metrics",
    "GET /media/report.html",
    "PUT /_stcore/upload_file/a/b",
    "GET /api/transcripts/{inside}/outline",
    "GET /read/{ben}/",
    "GET /read/{ben}/state",
    "POST /read/{ben}/labels",
    "POST /read/{ben}/reveal/{inside}",
]
ANAS_OWN = ["GET /read/{ana}/", "GET /read/{ana}/state", "POST /read/{ana}/labels", "GET /timeline/review.js"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    library = Library(tmp_path_factory.mktemp("shared") / "studio.db")
    [report] = import_files(library, from_paths([SAMPLES / "anthropic.jsonl"]))
    review = sessions.create(library.db, "week", ["Ana", "Ben", "Cy"], Filter(), size=4, draw="failures", seed=1)
    places = {row.name.lower(): id for id, row in review.reviewers.items()} | {"inside": next(iter(review.items))}
    outside = next(id for id in report.transcript_ids if id not in review.items)
    with shared(library.db.path) as server:
        yield SimpleNamespace(url=server.url, links=server.links, db=library.db, places=places, outside=outside)
    library.db.close()


def visitor(url, link=None):
    client = httpx2.Client(base_url=url, trust_env=False, timeout=60)
    if link:
        assert client.get(link).status_code == 303
    return client


def statuses(team, client, requests):
    return {client.request(*request.format(**team.places).split()).status_code for request in requests}


def socket(team, client):
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in client.cookies.items())}
    address = team.url.replace("http", "ws") + "/_stcore/stream"
    return connect(address, subprotocols=["streamlit"], additional_headers=cookies, proxy=None, open_timeout=60)


def assert_gets_nothing(team, client):
    assert statuses(team, client, HOSTS_OWN + ANAS_OWN) == {401}
    with pytest.raises(InvalidStatus, match="403"):
        socket(team, client)


def test_without_a_link_nothing_is_served_even_to_this_machine(team):
    stranger = visitor(team.url)
    assert statuses(team, stranger, ["GET /join/", "GET /join/mistyped"]) == {401}
    assert_gets_nothing(team, stranger)


def test_a_reviewer_reaches_their_own_page_and_nothing_of_the_hosts_or_of_a_colleagues(team):
    ana = visitor(team.url, team.links["Ana"])
    assert statuses(team, ana, ANAS_OWN) == {200}
    assert statuses(team, ana, HOSTS_OWN) == {403}
    assert ana.get(f"/read/{team.places['ana']}/state").json()["home"] is None
    assert statuses(team, ana, ["GET /read/{ana}/unknown", "GET /timeline/unknown"]) == {404}
    assert statuses(team, ana, [f"GET /read/{{ana}}/blind/{team.outside}/outline"]) == {403}
    assert team.outside in ana.post(f"/read/{team.places['ana']}/labels", json={team.outside: PASS}).json()["refused"]
    with pytest.raises(InvalidStatus, match="403"):
        socket(team, ana)


def test_labels_outcome_metadata_and_findings_are_not_sent_until_the_reviewer_has_answered(team):
    ana, ben = (visitor(f"{team.url}/read/{team.places[n.lower()]}/", team.links[n]) for n in ("Ana", "Ben"))
    id = team.places["inside"]
    ben.post("labels", json={id: PASS | {"note": "said-by-ben"}})
    outline = ana.get(f"blind/{id}/outline").json()
    assert (outline["outcome"], outline["findings"]) == (None, None)
    sent = json.dumps([outline, ana.get("state").json(), ana.get(f"blind/{id}/decision/d1").json()])
    assert not [word for word in ("said-by-ben", "failures", "synthetic") if word in sent]
    early = [ana.post(f"reveal/{id}"), ana.get(f"open/{id}/outline"), ana.get(f"blind/{id}/suspects")]
    assert [response.status_code for response in early] == [403, 403, 400]

    ana.post("labels", json={id: PASS})
    shown = ana.post(f"reveal/{id}").json()
    assert (shown["outcome"], shown["labels"][0]["note"], "synthetic" in shown["metadata"]) == (
        "failed",
        "said-by-ben",
        True,
    )
    assert ana.get(f"open/{id}/outline").json()["findings"] is not None


def test_a_request_that_is_no_label_gets_a_clear_refusal(team):
    ana = visitor(f"{team.url}/read/{team.places['ana']}/", team.links["Ana"])
    bodies = [b"{", b"[]", b"\xff", b" " * (2**20 + 1)]
    assert [ana.post("labels", content=body).status_code for body in bodies] == [400, 400, 400, 413]
    assert ana.post("labels", json={}, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403


def test_a_revoked_link_ends_at_once_and_is_not_accepted_again(team, studio):
    cy = visitor(team.url, team.links["Cy"])
    assert statuses(team, cy, ["GET /read/{cy}/state"]) == {200}
    studio("review", "revoke", "week", "cy", "--db", team.db.path)
    assert statuses(team, cy, ["GET /read/{cy}/state", f"GET {team.links['Cy']}"]) == {401}
    assert_gets_nothing(team, cy)
    fresh = studio("review", "link", "week", "cy", "--db", team.db.path).stdout.strip()
    assert statuses(team, visitor(team.url, fresh), ["GET /read/{cy}/state"]) == {200}


def test_replacing_the_hosts_link_closes_the_socket_that_the_old_one_opened(team):
    host = visitor(team.url, review_links.invite(team.db, review_links.HOST))
    assert statuses(team, host, ["GET /", "GET /api/transcripts/{inside}/outline"]) == {200}
    assert host.get(f"/read/{team.places['ana']}/state").json()["home"] == "/review?project=default&session=week"
    with socket(team, host) as opened:
        review_links.invite(team.db, review_links.HOST)
        with pytest.raises(ConnectionClosed, match="1008"):
            list(iter(lambda: opened.recv(60), None))
    assert_gets_nothing(team, host)


def test_a_token_is_kept_out_of_the_database_the_address_bar_and_scripts(team):
    token, response = team.links["Ana"].rpartition("/")[2], visitor(team.url).get(team.links["Ana"])
    assert response.headers["location"] == f"/read/{team.places['ana']}/"
    assert "httponly" in response.headers["set-cookie"].lower()
    assert not [path for path in team.db.path.parent.glob("studio.db*") if token.encode() in path.read_bytes()]
    assert team.db.path.with_suffix(".log").read_text().count(token) == 1  # where the host was given it


def test_another_address_needs_share(studio):
    assert "--share" in studio("serve", "--host", "0.0.0.0", status=2).stderr
