"""Who may reach what."""

from starlette.middleware import Middleware
from starlette.routing import BaseRoute

from studio.web.guard import Guard


def middleware() -> list[Middleware]:
    return [Middleware(Guard)]


def routes() -> list[BaseRoute]:
    return []
