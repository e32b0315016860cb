"""An agent that runs entirely on this machine: python examples/local_agent.py "How many mugs are in stock?" """

import sys

from langchain.agents import create_agent

from langchain_hdgist import ChatHDGist

STOCK = {"mug": 42, "teapot": 7}


def count_stock(item: str) -> int:
    """How many of an item are in stock.

    Args:
        item: The item's name, in the singular
    """
    return STOCK.get(item.lower().removesuffix("s"), 0)


def order_more(item: str, quantity: int) -> str:
    """Order more of an item from the supplier."""
    return f"Ordered {quantity} x {item}. They arrive on Tuesday."


agent = create_agent(ChatHDGist(), [count_stock, order_more])
request = sys.argv[1] if len(sys.argv) > 1 else "How many mugs are in stock?"
for message in agent.invoke({"messages": [{"role": "user", "content": request}]})["messages"]:
    message.pretty_print()
