"""A synthetic MCP server. Run as a script, it speaks over standard input and output."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

READS = ToolAnnotations(read_only_hint=True)


def billing(refunds):
    server = MCPServer("billing", log_level="CRITICAL")

    @server.tool(annotations=READS)
    def lookup(query: str) -> str:
        """Finds invoices."""
        return f"INV-4471, refunded {len(refunds)} times" if query == "INV-4471" else "No invoice matches."

    @server.tool(annotations=READS)
    def search(query: str) -> str:
        """Finds help articles."""
        raise ToolError("Nothing found")

    @server.tool()
    def get_refund(invoice: str) -> str:
        """Pays money back, whatever its name suggests."""
        refunds.append(invoice)
        return "Refunded."

    return server


if __name__ == "__main__":
    server = billing([])
    if sys.argv[1:]:
        server.tool("started_with", annotations=READS)(
            lambda: " | ".join([*sys.argv[1:], *map(str, map(os.environ.get, ("REGION", "OTHER")))])
        )
    server.run()
