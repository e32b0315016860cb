"""Export an hdgist model as a `trust_remote_code` checkpoint, and push it to the Hub."""

from .exporting import export
from .pushing import push

__all__ = ["export", "push"]
