"""The value that a table's cell stands for."""

import ast
import json
import re

from importers.values import parsed
from storage.model import Json

_PYTHON_LITERAL = re.compile(r"[\[{][\s\[{]*'")
_MAX_LITERAL_CHARS = 16 * 2**20  # parsing takes about a hundred times this in memory


def is_verbatim(column: str) -> bool:
    """A message's text stays as written, even where it is JSON or a number."""
    return column.lower() == "content"


def structure(cell: str) -> Json:
    """The list or object that a cell holds as JSON, or as pandas prints it. Any other text stays as it is."""
    text = cell.strip()
    if not text.startswith(("[", "{")):
        return cell
    value = parsed(text)
    if value is text and _PYTHON_LITERAL.match(text) and len(text) <= _MAX_LITERAL_CHARS:
        try:
            value = parsed(json.dumps(ast.literal_eval(text)))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return cell
    return cell if isinstance(value, str) else value
