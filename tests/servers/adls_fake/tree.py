"""A hierarchical namespace in memory."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

type Names = tuple[str, ...]

_etags = itertools.count(0x8DC000000000000)


@dataclass
class Lease:
    id: str
    # Negative for a lease without an end.
    seconds: int
    renewed: float = field(default_factory=time.monotonic)

    @property
    def active(self) -> bool:
        return self.seconds < 0 or time.monotonic() < self.renewed + self.seconds


@dataclass
class Node:
    is_directory: bool
    mode: int
    owner: str
    group: str
    children: dict[str, "Node"] = field(default_factory=dict)
    data: bytearray = field(default_factory=bytearray)
    # The length that a status reports, which in Gen1 can lag behind the data.
    length: int = 0
    # Gen2: what was appended and not yet flushed, by position.
    uncommitted: dict[int, bytes] = field(default_factory=dict)
    properties: str = ""
    content_type: str = "application/octet-stream"
    lease: Lease | None = None
    created: float = field(default_factory=time.time)
    accessed: float = field(default_factory=time.time)
    modified: float = field(default_factory=time.time)
    version: int = field(default_factory=_etags.__next__)

    @property
    def etag(self) -> str:
        return f"0x{self.version:X}"

    def touch(self) -> None:
        self.length, self.modified, self.version = len(self.data), time.time(), next(_etags)

    def find(self, names: Names) -> "Node | None":
        node = self
        for name in names:
            if name not in node.children:
                return None
            node = node.children[name]
        return node

    def make_directories(self, names: Names, mode: int, owner: str) -> "Node | None":
        """The directory at `names`, or None if a file is in the way."""
        node = self
        for name in names:
            if name not in node.children:
                node.children[name] = Node(True, mode, owner, node.group)
            node = node.children[name]
            if not node.is_directory:
                return None
        return node

    def detach(self, names: Names) -> "Node":
        parent = self.find(names[:-1])
        assert parent
        return parent.children.pop(names[-1])

    def walk(self, recursive: bool, after: Names = ()) -> Iterator[tuple[Names, "Node"]]:
        """What is below this node and sorts after `after`, each directory before its content."""
        for name in sorted(self.children):
            child = self.children[name]
            if (name,) < after[:1]:
                continue
            resumed = (name,) == after[:1]
            if not resumed:
                yield (name,), child
            if recursive:
                for names, node in child.walk(True, after[1:] if resumed else ()):
                    yield (name, *names), node
