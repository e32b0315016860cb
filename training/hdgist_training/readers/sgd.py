"""Schema-Guided Dialogue's training dialogues, with partial calls for the dialogue's state."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hdgist.loading.json_files import read_json
from hdgist.tools import Tool

from ..corpus import Conversation, Group, Message, calls_message

FILES = [f"dialogues_{number:03}.json" for number in range(1, 37)]
OPENING_TURNS = 9  # later turns mostly repeat the state, at the price of the whole history
DIALOGUES_PER_SERVICE = 24


def read_sgd(data: Path) -> Iterator[Group]:
    """The openings of some single-service dialogues, with a call wherever the state changes."""
    folder = data / "sgd/train"
    services = {service["service_name"]: service for service in read_json(folder / "schema.json")}
    dialogues = [dialogue for name in FILES for dialogue in read_json(folder / name)]
    for name, service in services.items():
        tools = {intent["name"]: intent_tool(intent, service) for intent in service["intents"]}
        own = [dialogue for dialogue in dialogues if dialogue["services"] == [name]]
        spread = own[:: max(1, len(own) // DIALOGUES_PER_SERVICE)]
        conversations = [_conversation(dialogue["turns"][:OPENING_TURNS], tools) for dialogue in spread]
        for start in range(0, len(conversations), 2):
            yield Group(list(tools.values()), conversations[start : start + 2])


def read_sgd_turns(data: Path) -> Iterator[Group]:
    """The paper's protocol: a call at every user turn that has an intent. A group is one intent of one dialogue."""
    folder = data / "sgd/train"
    tools = {
        (service["service_name"], intent["name"]): intent_tool(intent, service)
        for service in read_json(folder / "schema.json")
        for intent in service["intents"]
    }
    for dialogue in (dialogue for file in sorted(folder.glob("dialogues_*.json")) for dialogue in read_json(file)):
        history: Conversation = []
        conversations: dict[Tool, Conversation] = {}
        for turn in dialogue["turns"]:
            for messages in (history, *conversations.values()):
                messages.append(_message(turn))
            frame = turn["frames"][-1]
            if turn["speaker"] == "USER" and (tool := tools.get((frame["service"], frame["state"]["active_intent"]))):
                conversations.setdefault(tool, list(history)).append(_partial_call(tool, frame["state"]))
        yield from (Group([tool], [messages]) for tool, messages in conversations.items())


def intent_tool(intent: dict[str, Any], service: dict[str, Any]) -> Tool:
    slots = {slot["name"]: slot for slot in service["slots"]}
    properties = {}
    for name in (*intent["required_slots"], *intent["optional_slots"]):
        properties[name] = {"type": "string", "description": slots[name]["description"]}
        if slots[name]["is_categorical"]:
            indifferent = ["dontcare"] if name in intent["optional_slots"] else []
            properties[name]["enum"] = slots[name]["possible_values"] + indifferent
    parameters = {"properties": properties, "required": intent["required_slots"]}
    return Tool.parse({"name": intent["name"], "description": intent["description"], "parameters": parameters})


def _conversation(turns: list[dict[str, Any]], tools: dict[str, Tool]) -> Conversation:
    messages: Conversation = []
    previous = None
    for turn in turns:
        messages.append(_message(turn))
        if turn["speaker"] == "SYSTEM":
            continue
        state = turn["frames"][-1]["state"]
        if tool := tools.get(state["active_intent"]):
            if (call := _partial_call(tool, state)) != previous:
                messages.append(call)
            previous = call
    return messages


def _message(turn: dict[str, Any]) -> Message:
    if turn["speaker"] == "SYSTEM":
        return {"role": "assistant", "content": turn["utterance"], "weight": 0}
    return {"role": "user", "content": turn["utterance"]}


def _partial_call(tool: Tool, state: dict[str, Any]) -> Message:
    slots = tool.parameters["properties"]
    arguments = {slot: values[0] for slot, values in state["slot_values"].items() if slot in slots}
    return calls_message([(tool.name, arguments)]) | {"partial": True}
