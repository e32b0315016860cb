"""Pick the tools that fit a request: python examples/select_tools.py examples/tools.json "Wake me in ten minutes" 2"""

import argparse

from hdgist import HDGistError, ToolCaller, read_tools
from langchain_hdgist import HDGistToolSelector

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("request")
parser.add_argument("k", nargs="?", type=int, default=5)
arguments = parser.parse_args()

try:
    tools = read_tools(arguments.file)
    selected = HDGistToolSelector(tools).select(arguments.request, arguments.k)
except HDGistError as error:
    parser.error(str(error))

renderer = ToolCaller().renderer  # for its tokenizer; no weights are loaded
tokens = {tool.name: renderer.json_tokens(tool) for tool in tools}
for name, score in selected:
    print(f"{score:5.2f}  {name}")
sent, total = sum(tokens[name] for name, _ in selected), sum(tokens.values())
print(f"{sent:,} of {total:,} tokens of schemas are sent, which saves {total - sent:,} in every request")
