"""The user's real tools: an MCP server or Python functions. Only their own settings or options can name one."""

import asyncio
import importlib
import importlib.util
import inspect
import json
import os
import re
import shlex
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Self, TypeAlias

from pydantic import TypeAdapter

from importers.values import as_text, dig
from storage import settings
from storage.model import JsonObject, Media, StudioError, ToolResult, ToolSpec, digest
from storage.sqlite.database import Database
from studio.analysis.evidence.effects import NO_OVERRIDES
from studio.jobs import background
from studio.jobs.records import Codec
from studio.providers.endpoints import check_url, check_variable, secret
from studio.text import figures

Kind: TypeAlias = Literal["mcp-url", "mcp-command", "python"]
SECONDS = 60.0
_MAX_PAGES = 100


@dataclass(frozen=True)
class Source:
    kind: Kind
    target: str  # a URL, a command line, or `file.py` or `module`, optionally with `:function,function`
    token_env: str | None = None  # the variable that holds an MCP server's bearer token
    enabled: bool = False
    variables: tuple[str, ...] = ()  # the names of those that a command gets from the studio's environment

    def __post_init__(self) -> None:
        if not self.target.strip():
            raise StudioError("Say where the tools are: a URL, a command, or a Python file.")
        if self.kind == "mcp-url":
            check_url(self.target)
        if self.kind == "mcp-command":
            command_words(self.target)
        if self.token_env:
            check_variable(self.token_env)
        if not all(re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII) for name in self.variables):
            raise StudioError("Give only the names of the variables, such as DATABASE_URL. Their values are not saved.")


_SOURCES = Codec(list[Source])


def command_words(command: str) -> list[str]:
    """Quotes group words, as in a shell, but a backslash is part of a Windows path and not an escape."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise StudioError(f"A quotation mark is not closed in the command {command}. Close it.") from None


@dataclass(frozen=True)
class LiveTool:
    spec: ToolSpec
    writes: bool  # true unless the server or the user says that it only reads: a name is no proof
    run: Callable[[JsonObject], ToolResult]


class NeedsApproval(StudioError):
    pass


class LiveTools:
    """Connects when first asked. Use it in a `with` block, which ends any server that it started."""

    def __init__(
        self, sources: Iterable[Source], writes: Mapping[str, bool] = NO_OVERRIDES, seconds: float = SECONDS
    ) -> None:
        self._sources, self._writes, self._seconds = list(sources), writes, seconds
        self._tools: dict[str, LiveTool] | None = None
        self._open, self._lock = ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._tools = None
            self._open.close()

    @property
    def tools(self) -> Mapping[str, LiveTool]:
        with self._lock:
            if self._tools is None:
                found: dict[str, LiveTool] = {}
                for source in self._sources:
                    listed = _functions(source, self._seconds) if source.kind == "python" else self._served(source)
                    for spec, run in listed:
                        reads = dig(spec.raw, "annotations", "readOnlyHint") is True
                        found.setdefault(spec.name, LiveTool(spec, self._writes.get(spec.name, not reads), run))
                self._tools = found
            return self._tools

    def find(self, name: str) -> LiveTool | None:
        return self.tools.get(name)

    def call(self, name: str, arguments: JsonObject, approved: bool = False) -> ToolResult:
        """A tool's own failure is a result. One that cannot be reached raises `StudioError`."""
        tool = self.find(name)
        if tool is None:
            raise StudioError(f"No live tool is called {name}. They are: {', '.join(self.tools) or 'none'}.")
        if tool.writes and not approved:
            raise NeedsApproval(f"{name} may change real data, so each call needs your approval.")
        return tool.run(arguments)

    def _served(self, source: Source) -> list[tuple[ToolSpec, Callable[[JsonObject], ToolResult]]]:
        try:
            import mcp
            from anyio.from_thread import start_blocking_portal
            from mcp.client.oauth import BearerAuth
        except ImportError:
            raise StudioError("MCP servers need the 'mcp' extra: install agent-replay-studio[mcp].") from None

        token = secret(source.token_env) if source.token_env else None
        if unset := [name for name in source.variables if name not in os.environ]:
            raise StudioError(
                f"{unset[0]} is not set, and {source.target} needs it. Set it and start the studio again."
            )
        try:
            if source.kind == "mcp-url":
                server = mcp.Client(
                    source.target,
                    auth=BearerAuth(token) if token else None,
                    read_timeout_seconds=self._seconds,
                    keep_open_on_network_error=True,
                )
            else:
                command, *words = command_words(source.target)
                # The SDK passes on only a few harmless variables, so the server does not get the model keys.
                own = {name: os.environ[name] for name in source.variables}
                own |= {source.token_env: token} if source.token_env and token else {}
                launch = mcp.StdioServerParameters(command=command, args=words, env=own)
                server = mcp.Client(launch, read_timeout_seconds=self._seconds)
            portal = self._open.enter_context(start_blocking_portal())
            client = self._open.enter_context(portal.wrap_async_context_manager(server))
            pages = [portal.call(client.list_tools)]
            while pages[-1].next_cursor and len(pages) < _MAX_PAGES:
                pages.append(portal.call(partial(client.list_tools, cursor=pages[-1].next_cursor)))
        except Exception as error:
            raise StudioError(
                f"Cannot reach the MCP server {source.target} ({_cause(error)}). Check its address or command."
            ) from None

        def run(name: str, arguments: JsonObject) -> ToolResult:
            try:
                return _mcp_result(name, portal.call(client.call_tool, name, arguments).model_dump(by_alias=True))
            except Exception as error:
                if isinstance(error, mcp.MCPError) and error.code == mcp.types.INVALID_PARAMS:
                    return ToolResult("", name, error.message, is_error=True)
                raise StudioError(f"{name} gave no result ({_cause(error)}). It may still have run.") from None

        listed = [tool.model_dump(by_alias=True, exclude_none=True) for page in pages for tool in page.tools]
        return [
            (ToolSpec(raw["name"], raw.get("description", ""), raw["inputSchema"], raw=raw), partial(run, raw["name"]))
            for raw in listed
        ]


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"[:300]


def _mcp_result(name: str, result: JsonObject) -> ToolResult:
    texts, media = [], []
    for block in result["content"]:
        if block["type"] in ("image", "audio"):
            media.append(Media(block["mimeType"], data=block["data"]))
        else:
            texts.append(block["text"] if block["type"] == "text" else dig(block, "resource", "text") or as_text(block))
    text = "\n".join(texts) if texts else as_text(result.get("structuredContent"))
    return ToolResult("", name, text, bool(result.get("isError")), tuple(media))


def _functions(source: Source, seconds: float) -> list[tuple[ToolSpec, Callable[[JsonObject], ToolResult]]]:
    with loading(source.target) as (module, names):
        functions = {name: getattr(module, name) for name in names} or public_functions(module)
        return [
            (spec_of(name, function), partial(_called, name, function, seconds)) for name, function in functions.items()
        ]


@contextmanager
def loading(target: str) -> Iterator[tuple[ModuleType, list[str]]]:
    """Yields the module of `file.py:name,name`, and those names. Whatever the user's code raises is worded for them."""
    place, _, listed = target.strip().rpartition(":")
    if not place or not listed.replace(",", "").replace(" ", "").isidentifier():
        place, listed = target.strip(), ""
    try:
        yield _module(place), listed.replace(",", " ").split()
    except (Exception, SystemExit) as error:
        raise StudioError(f"Cannot load {target} ({_cause(error)}). Give file.py or file.py:function.") from None


def public_functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and not name.startswith("_")
    }


def _module(place: str) -> ModuleType:
    if not place.endswith(".py"):
        return importlib.import_module(place)
    path = Path(place).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(f"live_tools_{digest(str(path))[:8]}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the file's own neighbours
    spec.loader.exec_module(module)
    return module


def spec_of(name: str, function: Any) -> ToolSpec:
    return ToolSpec(name, inspect.getdoc(function) or "", TypeAdapter(function).json_schema())


def _called(name: str, function: Callable[..., Any], seconds: float, arguments: JsonObject) -> ToolResult:
    outcome: Future[ToolResult] = Future()

    def work() -> None:
        try:
            value = function(**arguments)
            value = asyncio.run(value) if inspect.iscoroutine(value) else value
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
            outcome.set_result(ToolResult("", name, text, is_error=False))
        except BaseException as error:
            outcome.set_result(ToolResult("", name, f"{type(error).__name__}: {error}", is_error=True))

    background.start(f"The live tool {name}", work)
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise StudioError(
            f"{name} gave no result within {figures.seconds(seconds)}. It may still be running."
        ) from None


def saved(db: Database, project: str) -> list[Source]:
    return _SOURCES.load(settings.get(db, "live_tools", project) or [])


def save(db: Database, project: str, sources: Iterable[Source]) -> None:
    settings.put(db, "live_tools", _SOURCES.dump(list(dict.fromkeys(sources))), project)


def declared_writes(db: Database, project: str) -> Mapping[str, bool]:
    """What the user has said of each tool's effect."""
    return dig(settings.get(db, "analysis", project), "writes") or NO_OVERRIDES


def connect(
    db: Database, project: str, sources: Iterable[Source] = (), allowed: Iterable[str] = ()
) -> LiveTools | None:
    """To `sources`, or else to those that the user has switched on, if any. `allowed` tools need no approval."""
    sources = list(sources) or [source for source in saved(db, project) if source.enabled]
    return LiveTools(sources, {**declared_writes(db, project), **dict.fromkeys(allowed, False)}) if sources else None
