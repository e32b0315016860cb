"""An agent on an MCP server's tools. Needs `pip install mcp langchain-mcp-adapters`."""

import asyncio
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient

from langchain_hdgist import ChatHDGist

SERVER = Path(__file__).with_name("mcp_server.py")


async def main(request: str) -> None:
    client = MultiServerMCPClient({"library": {"transport": "stdio", "command": sys.executable, "args": [str(SERVER)]}})
    agent = create_agent(ChatHDGist(), await client.get_tools())
    state = await agent.ainvoke({"messages": [{"role": "user", "content": request}]})
    for message in state["messages"]:
        message.pretty_print()


asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "Which shelf is Dune on?"))
