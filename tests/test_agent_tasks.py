"""Whole agent loops on the default model. The tasks are model-labelled, and no training example was made from them."""

from collections import Counter

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.errors import GraphRecursionError

from langchain_hdgist import ChatHDGist

TEMPERATURES = {"Oslo": 4, "Cairo": 31, "Lima": 19, "Perth": 27, "Quito": 14}
PRICES = {"NVRA": 212.5, "KLTO": 48.25, "BRMS": 7.8}
CUSTOMERS = {"shop@example.com": ("C-481", "Cairo", 930), "cafe@example.org": ("C-207", "Lima", 145)}
PARCELS = {5512: ("ZX-3391", "Rotterdam"), 7730: ("QP-8046", "Toulouse")}


def get_temperature(city: str) -> str:
    """Get the current temperature in a city."""
    return f"{TEMPERATURES.get(city, 'unknown')} degrees Celsius"


def get_share_price(ticker: str) -> float:
    """Get the latest share price for a ticker symbol."""
    return PRICES.get(ticker, 0)


def multiply(a: float, b: float) -> str:
    """Multiply two numbers."""
    return f"{a * b:g}"


def find_customer(email: str) -> dict:
    """Look up a customer's id and home city by email address."""
    customer_id, city, _ = CUSTOMERS.get(email, (None, None, None))
    return {"customer_id": customer_id, "city": city}


def get_balance(customer_id: str) -> dict:
    """Get the account balance for a customer id."""
    return {"balance": {each[0]: each[2] for each in CUSTOMERS.values()}.get(customer_id, "unknown customer id")}


def get_tracking_code(order_number: int) -> str:
    """Get the tracking code of an order."""
    return PARCELS.get(order_number, ["unknown order"])[0]


def locate_parcel(tracking_code: str) -> str:
    """Say where the parcel with a tracking code is now."""
    return dict(PARCELS.values()).get(tracking_code, "unknown tracking code")


def book_room(room: str, hour: int) -> str:
    """Book a meeting room at an hour from 0 to 23, and return the booking reference."""
    return f"Booked, reference {room[:2].upper()}{hour}"


TOOLS = [
    get_temperature,
    get_share_price,
    multiply,
    find_customer,
    get_balance,
    get_tracking_code,
    locate_parcel,
    book_room,
]

# Each task: the request, the tools that must run, and what the answer must contain.
TASKS = {
    "one call": [
        ("How warm is it in Cairo?", [get_temperature], ["31"]),
        ("temperature oslo", [get_temperature], ["4"]),
        ("What is NVRA trading at?", [get_share_price], ["212.5"]),
        ("What's 37 times 19?", [multiply], ["703"]),
        ("Multiply 2.5 by 14.", [multiply], ["35"]),
        ("What is the customer id of shop@example.com?", [find_customer], ["C-481"]),
        ("How much is on the account of customer C-207?", [get_balance], ["145"]),
        ("I need the tracking code for order 7730.", [get_tracking_code], ["QP-8046"]),
        ("Where is parcel ZX-3391 right now?", [locate_parcel], ["Rotterdam"]),
        ("Book the room Atlas at 15:00 and give me the reference.", [book_room], ["AT15"]),
        ("Wie warm ist es in Lima?", [get_temperature], ["19"]),
        ("Before I forget: could you check the share price of BRMS for me?", [get_share_price], ["7.8"]),
    ],
    "parallel calls": [
        ("What's the temperature in Oslo and in Perth?", [get_temperature] * 2, ["4", "27"]),
        ("Give me the temperatures in Lima, Quito and Cairo.", [get_temperature] * 3, ["19", "14", "31"]),
        ("Get the prices of NVRA and KLTO.", [get_share_price] * 2, ["212.5", "48.25"]),
        ("Work out 12 times 12 and 7 times 31.", [multiply] * 2, ["144", "217"]),
        ("What are the tracking codes of orders 5512 and 7730?", [get_tracking_code] * 2, ["ZX-3391", "QP-8046"]),
        (
            "Tell me the temperature in Quito and the price of KLTO.",
            [get_temperature, get_share_price],
            ["14", "48.25"],
        ),
        ("Check the balances of C-481 and C-207.", [get_balance] * 2, ["930", "145"]),
        ("Locate parcel QP-8046, and tell me the balance of C-481.", [locate_parcel, get_balance], ["Toulouse", "930"]),
    ],
    "a second call": [
        ("What is the balance of the customer with the email shop@example.com?", [find_customer, get_balance], ["930"]),
        ("Look up cafe@example.org, then tell me their balance.", [find_customer, get_balance], ["145"]),
        ("Where is the parcel of order 5512?", [get_tracking_code, locate_parcel], ["Rotterdam"]),
        ("Get the tracking code of order 7730 and then locate it.", [get_tracking_code, locate_parcel], ["Toulouse"]),
        (
            "Find the city of cafe@example.org and tell me how warm it is there.",
            [find_customer, get_temperature],
            ["19"],
        ),
        ("Get the price of KLTO and multiply it by 4.", [get_share_price, multiply], ["193"]),
        ("How warm is it where the customer shop@example.com lives?", [find_customer, get_temperature], ["31"]),
        ("Multiply 6 by 7, then multiply the result by 11.", [multiply] * 2, ["462"]),
    ],
    "no tool": [
        ("Hello there!", [], []),
        ("Thanks, that's all for today.", [], []),
        ("What is the capital of Spain?", [], ["Madrid"]),
        ("Which language is spoken in Brazil?", [], ["Portuguese"]),
        ("Order me a pizza.", [], []),
        ("Delete all my photos.", [], []),
    ],
}


def is_solved(agent, request, needed, mentions):
    try:
        messages = agent.invoke({"messages": [{"role": "user", "content": request}]}, {"recursion_limit": 10})[
            "messages"
        ]
    except GraphRecursionError:
        return False
    ran = [call["name"] for message in messages if isinstance(message, AIMessage) for call in message.tool_calls]
    answer = messages[-1].text
    solved = (
        Counter(ran) == Counter(tool.__name__ for tool in needed)
        and answer
        and all(each in answer for each in mentions)
    )
    if not solved:
        print(f"Unsolved: {request} -> {ran} {answer!r}")
    return bool(solved)


def test_the_default_model_solves_most_tasks():
    agent = create_agent(ChatHDGist(max_tokens=200), TOOLS)
    solved = {kind: sum(is_solved(agent, *task) for task in tasks) for kind, tasks in TASKS.items()}
    print({kind: f"{count} of {len(TASKS[kind])}" for kind, count in solved.items()})
    # A guard against regressions, a few tasks under the figure in docs/results.md: int8 rounds differently by CPU.
    assert sum(solved.values()) >= 26
