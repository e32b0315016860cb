"""A small MCP server over stdio, for mcp_agent.py."""

from mcp.server.fastmcp import FastMCP

server = FastMCP("library", log_level="ERROR")
SHELVES = {"dune": "C-14", "emma": "A-3"}


@server.tool()
def find_shelf(title: str) -> str:
    """Find the shelf on which a book stands."""
    return SHELVES.get(title.lower(), "not in the library")


@server.tool()
def renew_loan(loan_id: int, weeks: int = 2) -> str:
    """Extend a loan."""
    return f"Loan {loan_id} runs for {weeks} more weeks."


if __name__ == "__main__":
    server.run()
