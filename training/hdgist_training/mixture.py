"""Read a recipe's sources into one shuffled list of groups, and a held-out list."""

import logging
import math
import random
import re
from pathlib import Path

from hdgist.messages import parse_messages
from hdgist.rendering import Renderer

from .corpus import Conversation, Group, problems_of
from .datasets import require
from .evaluation.bfcl import CATEGORIES, read_bfcl
from .readers import PUBLIC_READERS, read_logs
from .readers.written import read_written
from .recipe import Recipe, Source

logger = logging.getLogger(__name__)


def mix(recipe: Recipe, data: Path, renderer: Renderer) -> tuple[list[Group], list[Group]]:
    rng = random.Random(recipe.seed)
    uses_public_sets = any(source.dataset for source in recipe.sources)
    reported = _bfcl_requests(data) if uses_public_sets else set()
    training: list[Group] = []
    held_out: list[Group] = []
    for source in recipe.sources:
        groups = _read(source, data, reported)
        if source.max_group_tokens:
            groups = [group for group in groups if group.tokens(renderer) <= source.max_group_tokens]
        splits = [group.split(recipe.held_out, by_tool=not source.file) for group in groups]
        held_out += [group for _, group in splits if group.conversations]
        groups = [group for group, _ in splits if group.conversations]
        rng.shuffle(groups)
        taken = (groups * math.ceil(source.epochs))[: math.ceil(len(groups) * source.epochs)]
        count = sum(len(group.conversations) for group in taken)
        logger.info("%s: %s conversations", source.dataset or source.file, f"{count:,}")
        training += taken
    rng.shuffle(training)
    return training, held_out


def _read(source: Source, data: Path, reported: set[str]) -> list[Group]:
    if source.file:
        return list(read_logs(source.file))
    require(data, str(source.dataset))
    groups = []
    for group in read_written(data, source.topics) if source.topics else PUBLIC_READERS[str(source.dataset)](data):
        sound = [
            conversation
            for conversation in group.conversations
            if not problems_of(conversation, group.tools) and not _requests(conversation) & reported
        ]
        if sound:
            groups.append(Group(group.tools, sound))
    return groups


def _bfcl_requests(data: Path) -> set[str]:
    """BFCL is for reporting only, so a public row that repeats one of its requests is dropped."""
    require(data, "bfcl")
    return {text for category in CATEGORIES for row in read_bfcl(data, category) for text in _requests(row.messages)}


def _requests(conversation: Conversation) -> set[str]:
    return {re.sub(r"\W", "", turn.text.lower()) for turn in parse_messages(conversation) if turn.role == "user"}
