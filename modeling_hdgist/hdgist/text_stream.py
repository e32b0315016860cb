"""Release generated text as soon as it is final."""

import codecs
from collections.abc import Sequence


class TextStream:
    """Holds back half a character, outer white space, and anything that may turn out to be a stop sequence."""

    def __init__(self, stop: Sequence[str] = ()) -> None:
        self.stopped = False
        self._stop = [sequence for sequence in stop if sequence]
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held, self._started = "", False

    def feed(self, piece: bytes, *, final: bool = False) -> str:
        held = self._held + self._decoder.decode(piece, final)
        if found := [held.index(sequence) for sequence in self._stop if sequence in held]:
            held, self.stopped = held[: min(found)], True
        undecided = (start for start in range(len(held)) if any(stop.startswith(held[start:]) for stop in self._stop))
        ready = held[: len(held) if final or self.stopped else next(undecided, len(held))].rstrip()
        self._held = "" if self.stopped else held[len(ready) :]
        released = ready if self._started else ready.lstrip()
        self._started |= bool(released)
        return released
