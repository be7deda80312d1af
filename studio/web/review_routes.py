"""The reviewer's page and its JSON, under /read/REVIEWER/. Nothing else is open to a reviewer's link."""

import json
from pathlib import Path
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route

from storage.model import Json, JsonObject, StudioError
from studio.web.routes import Renumbered, json_response, viewer_payload
from studio.web.startup import library

MAX_BODY_BYTES = 2**20
GUEST = "studio.guest"  # set in the scope of a request that only a reviewer's link admits
_PAGE = Path(__file__).parents[1] / "ui" / "timeline" / "review.html"


def _page(request: Request) -> Response:
    return FileResponse(_PAGE, headers={"Cache-Control": "no-store"})


def _sheet(request: Request) -> Response:
    """The reviewer's own labels, to send to the host."""
    from storage import review as store
    from studio.review import sheet, wording

    try:
        reviewer = store.reviewer(library().db, request.path_params["reviewer"])
        review = store.load(library().db, reviewer.review)
    except StudioError as error:
        return json_response({"error": str(error)}, 404)
    name = quote(wording.file_name(review.row.name, reviewer.name, "labels", suffix=".csv"))
    headers = {"Content-Disposition": f"attachment; filename*=utf-8''{name}", "Cache-Control": "no-store"}
    return Response(sheet.to_send_back(library(), review, reviewer.name).encode("utf-8-sig"), 200, headers, "text/csv")


def _answer(request: Request, body: JsonObject) -> Json:
    from storage.transcripts import NotFound
    from studio.export.masking import Masker, masked
    from studio.review import labelling

    db, reviewer = library().db, request.path_params["reviewer"]
    match request.method, request.path_params["path"].split("/", 2):
        case "GET", ["state"]:
            return labelling.state(db, reviewer, for_host=not request.scope.get(GUEST))
        case "POST", ["labels"]:
            return labelling.save(db, reviewer, body)
        case "POST", ["causes"]:
            return labelling.add_cause(db, reviewer, str(body.get("name", "")))
        case "POST", ["reveal", transcript]:
            revealed = labelling.reveal(library(), (reviewer, transcript))
            return Masker().within(library().open(transcript).run.transcript, revealed).json(revealed)
        case "GET", ["blind" | "open" as view, transcript, path]:
            blind = view == "blind"
            original = labelling.open_transcript(library(), (reviewer, transcript), blind=blind)
            opened = masked(original)
            if path == "suspects" and not blind:
                return labelling.suspects(library(), opened)
            payload = viewer_payload(opened, path, request.query_params, blind=blind)
            if path == "outline":
                return payload | {"messageIds": original.run.message_ids, "tools": labelling.tools_of(opened.run)}
            return payload
    raise NotFound("There is nothing at this address.")


def _respond(request: Request, content: bytearray) -> Response:
    from storage.transcripts import NotFound
    from studio.review.labelling import Forbidden

    try:
        body = json.loads(content or "{}")
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        return json_response({"error": "The request must be a JSON object."}, 400)
    try:
        return json_response(_answer(request, body))
    except StudioError as error:
        return json_response(
            {"error": str(error)}, {Forbidden: 403, NotFound: 404, Renumbered: 409}.get(type(error), 400)
        )


async def _endpoint(request: Request) -> Response:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_BODY_BYTES:
            return json_response({"error": "The request is larger than 1 MB."}, 413)
    return await run_in_threadpool(_respond, request, content)


# A mount answers for every path below it, so none of them falls through to Streamlit.
REVIEWER_ROUTES = Mount(
    "/read/{reviewer}",
    routes=[Route("/", _page), Route("/labels.csv", _sheet), Route("/{path:path}", _endpoint, methods=["GET", "POST"])],
)
