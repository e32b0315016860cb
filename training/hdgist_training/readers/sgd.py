"""Schema-Guided Dialogue's single-service training dialogues, with a partial call wherever the state changes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hdgist.loading.json_files import read_json
from hdgist.tools import Tool

from ..corpus import Conversation, Group, calls_message

FILES = [f"dialogues_{number:03}.json" for number in range(1, 37)]
OPENING_TURNS = 9  # later turns mostly repeat the state, at the price of the whole history
DIALOGUES_PER_SERVICE = 24


def read_sgd(data: Path) -> Iterator[Group]:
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
        if turn["speaker"] == "SYSTEM":
            messages.append({"role": "assistant", "content": turn["utterance"], "weight": 0})
            continue
        messages.append({"role": "user", "content": turn["utterance"]})
        state = turn["frames"][-1]["state"]
        if tool := tools.get(state["active_intent"]):
            slots = tool.parameters["properties"]
            call = (tool.name, {slot: values[0] for slot, values in state["slot_values"].items() if slot in slots})
            if call != previous:
                messages.append(calls_message([call]) | {"partial": True})
            previous = call
    return messages
