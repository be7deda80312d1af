"""Reads shell commands well enough to tell whether they change anything."""

import re
from functools import lru_cache

from importers.values import as_dict
from storage.model import Json
from studio.analysis.evidence.vocabulary import word_set

_MAX_CHARS = 4000
_KEYS = ("command", "cmd", "commands", "script")
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_TO_FILE = re.compile(r"(?<![<>=-])>>?+\s*+(?!&|/dev/)")
_SEPARATOR = re.compile(r"\|\|?|&&|[;\n()`]")
_WRAPPERS = word_set("sudo time env nohup timeout xargs do then else if while until ! { npx bunx uv poetry run exec")
_READERS = word_set(
    """ls ll dir cat bat head tail less more nl grep egrep fgrep rg ag fd find tree wc sort uniq cut tr awk sed jq yq
    diff cmp stat file du df pwd cd which whereis type echo printf date whoami id uname hostname printenv ps top free
    test [ [[ true false sleep wait basename dirname realpath readlink xxd od hexdump strings md5sum sha256sum man
    curl ping dig nslookup lsof netstat ss journalctl for done fi } open goto scroll_up scroll_down search_dir
    search_file find_file get-content get-childitem select-string"""
)
# These run code, but to report on it.
_CHECKERS = word_set("pytest unittest tox jest vitest mocha rspec mypy pyright tsc flake8 pylint eslint")
_REPORTS = word_set(
    """status log logs diff show blame grep ls-files rev-parse describe get list ls ps view inspect top info search
    test tests check lint vet freeze plan --version --help version"""
)
_EDITS_IN_PLACE = re.compile(
    r"\bsed\s+(?:-\w+\s+){0,4}(?:-\w{0,4}i|--in-place)|\s(?:-delete|--fix|--write)\b|-exec\s+(?:rm|mv|cp|chmod)\b"
    r"|\bcurl\b[^|;\n]{0,300}\s(?:-X\s*(?!GET)\w|-[dFToO]\b|--data|--json)"
)


def command_of(arguments: Json) -> str | None:
    """The command line in a shell tool's arguments."""
    fields = as_dict(as_dict(arguments).get("action")) or as_dict(arguments)
    value = arguments if isinstance(arguments, str) else next((fields[key] for key in _KEYS if key in fields), None)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        if len(value) == 3 and value[1] in ("-c", "-lc", "-Command"):
            return str(value[2])
        return ("\n" if "commands" in fields else " ").join(value)
    return value if isinstance(value, str) else None


def programs(command: str) -> list[list[str]]:
    """The words of each simple command, from the program's name on."""
    found = []
    for simple in _SEPARATOR.split(_QUOTED.sub("''", command[:_MAX_CHARS])):
        words = simple.split()
        while words and (words[0] in _WRAPPERS or "=" in words[0] or words[0][0] in "-0123456789"):
            del words[0]
        if words and not words[0].startswith("#"):
            words[0] = words[0].rpartition("/")[2].lower()
            found.append(words[2:] if words[1:2] == ["-m"] and words[2:] else words)
    return found


def _only_reads(words: list[str]) -> bool:
    subcommands = [word for word in words[1:4] if not word.startswith("-") or word in _REPORTS][:2]
    if words[0] in ("rm", "mv", "cp", "mkdir", "touch", "tee", "chmod", "ln") or {"add", "install"} & {*subcommands}:
        return False
    return words[0] in _READERS or words[0] in _CHECKERS or bool(_REPORTS.intersection(subcommands))


@lru_cache(maxsize=4096)
def _changes(command: str) -> bool:
    bare = _QUOTED.sub("''", command)
    return bool(_TO_FILE.search(bare) or _EDITS_IN_PLACE.search(bare)) or not all(map(_only_reads, programs(command)))


def changes_things(command: str) -> bool:
    """A program that is not known to only read may write."""
    return len(command) > _MAX_CHARS or _changes(command)
