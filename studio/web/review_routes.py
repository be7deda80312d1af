"""The reviewer's page and its JSON, under /read/REVIEWER/. Nothing else is open to a reviewer's link."""

import json
from collections.abc import Callable
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route

from storage.model import Json, JsonObject, StudioError
from studio.web.routes import json_response, viewer_payload
from studio.web.startup import library

MAX_BODY_BYTES = 2**20
GUEST = "studio.guest"  # set in the scope of a request that only a reviewer's link admits
_PAGE = Path(__file__).parents[1] / "ui" / "timeline" / "review.html"


def _page(request: Request) -> Response:
    return FileResponse(_PAGE, headers={"Cache-Control": "no-store"})


def _state(request: Request, body: JsonObject) -> Json:
    from studio.review import desk

    return desk.state(library().db, request.path_params["reviewer"], for_host=not request.scope.get(GUEST))


def _labels(request: Request, body: JsonObject) -> Json:
    from studio.review import desk

    return {"refused": desk.save(library().db, request.path_params["reviewer"], body)}


def _cause(request: Request, body: JsonObject) -> Json:
    from studio.review import desk

    return desk.add_cause(library().db, request.path_params["reviewer"], str(body.get("name", "")))


def _reveal(request: Request, body: JsonObject) -> Json:
    from studio.review import desk

    return desk.reveal(library(), (request.path_params["reviewer"], request.path_params["id"]))


def _transcript(request: Request, body: JsonObject) -> Json:
    from storage import review
    from studio.review import desk

    reviewer, view, transcript, path = (request.path_params[name] for name in ("reviewer", "view", "id", "path"))
    if not review.holds(library().db, reviewer, transcript):
        raise desk.Forbidden("This transcript is not in your session. It may have been deleted.")
    if view != "blind" and not desk.is_revealed(library().db, (reviewer, transcript)):
        raise desk.Forbidden("The outcome and the findings stay hidden until you have answered.")
    opened = library().open(transcript)
    if path == "suspects" and view != "blind":
        return desk.suspects(library(), opened)
    payload = viewer_payload(opened, path, request.query_params, blind=view == "blind")
    if path == "outline":
        payload = payload | {"messageIds": opened.run.message_ids, "tools": desk.tools_of(opened.run)}
    return payload


def _route(method: str, path: str, answer: Callable[[Request, JsonObject], Json]) -> Route:
    def respond(request: Request, content: bytearray) -> Response:
        from storage.transcripts import NotFound
        from studio.review.desk import Forbidden

        try:
            body = json.loads(content or "{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            return json_response({"error": "The request must be a JSON object."}, 400)
        try:
            return json_response(answer(request, body))
        except StudioError as error:
            return json_response({"error": str(error)}, {Forbidden: 403, NotFound: 404}.get(type(error), 400))

    async def endpoint(request: Request) -> Response:
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > MAX_BODY_BYTES:
                return json_response({"error": "The request is larger than 1 MB."}, 413)
        return await run_in_threadpool(respond, request, content)

    return Route(path, endpoint, methods=[method])


# A mount answers for every path below it, so none of them falls through to Streamlit.
DESK = Mount(
    "/read/{reviewer}",
    routes=[
        Route("/", _page),
        _route("GET", "/state", _state),
        _route("POST", "/labels", _labels),
        _route("POST", "/causes", _cause),
        _route("POST", "/reveal/{id}", _reveal),
        _route("GET", "/{view}/{id}/{path:path}", _transcript),
    ],
)
