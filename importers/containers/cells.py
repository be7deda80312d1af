"""The value that a table's cell stands for."""

import ast
import json
import re

from importers.values import parsed
from storage.model import Json

_PYTHON = re.compile(r"[\[{][\s\[{]*'|\[?[A-Z]\w+\(\w+=")
_MAX_LITERAL_CHARS = 16 * 2**20  # parsing takes about a hundred times this in memory


def is_verbatim(column: str) -> bool:
    """A message's text stays as written, even where it is JSON or a number."""
    return column.lower() == "content"


class _Objects(ast.NodeTransformer):
    """`Message(role='user')` stands for `{'role': 'user'}`. Nothing is run."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if node.args:
            return node
        return ast.Dict([ast.Constant(k.arg) for k in node.keywords], [self.visit(k.value) for k in node.keywords])


def structure(cell: str) -> Json:
    """The list or object that text holds as JSON, or as Python prints it. Any other text stays as it is."""
    text = cell.strip()
    value = parsed(text) if text.startswith(("[", "{")) else text
    if value is text and _PYTHON.match(text) and len(text) <= _MAX_LITERAL_CHARS:
        try:
            value = parsed(json.dumps(ast.literal_eval(_Objects().visit(ast.parse(text, mode="eval")))))
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return cell
    return cell if isinstance(value, str) else value
