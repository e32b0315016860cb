"""Follow a call byte by byte, to know which tool and which arguments are open."""

import json
from dataclasses import dataclass

_QUOTE, _BACKSLASH = b'"\\'


@dataclass
class _Container:
    is_object: bool
    key: str | None = None  # the key whose value is being written


class CallScanner:
    """Reads `{"name": ..., "arguments": {...}}` in pieces of any size. Malformed text opens nothing, and never raises.

    Tokens cannot be matched by id, because one token may close a string, an object and the call at once.
    """

    def __init__(self) -> None:
        self._containers: list[_Container] = []
        self.string: bytearray | None = None  # the open string as written so far
        self._escaped = False
        self.tool: str | None = None

    @property
    def path(self) -> tuple[str, ...]:
        """The tool, then the keys whose values are open, outermost first. Arrays add no step."""
        if self.tool is None or not self._containers:
            return ()
        return (self.tool, *(container.key for container in self._containers[1:] if container.key is not None))

    @property
    def in_string(self) -> bool:
        return self.string is not None

    def feed(self, piece: bytes) -> None:
        for byte in piece:
            if self.string is None:
                self._structure(byte)
            elif byte == _QUOTE and not self._escaped:
                self._end_string(self.string)
                self.string = None
            else:
                self.string.append(byte)
                self._escaped = byte == _BACKSLASH and not self._escaped

    def _structure(self, byte: int) -> None:
        if byte == _QUOTE:
            self.string = bytearray()
        elif byte in b"{[":
            self._containers.append(_Container(is_object=byte in b"{"))
        elif byte in b"}]" and self._containers:
            self._containers.pop()
        elif byte in b"," and self._containers:
            self._containers[-1].key = None

    def _end_string(self, written: bytearray) -> None:
        if not self._containers or not self._containers[-1].is_object:
            return
        innermost = self._containers[-1]
        if innermost.key is None:
            innermost.key = _unescape(written)
        elif innermost.key == "name" and len(self._containers) == 1:
            self.tool = _unescape(written)


def _unescape(written: bytearray) -> str:
    try:
        return str(json.loads(f'"{written.decode()}"'))
    except ValueError:
        return ""
