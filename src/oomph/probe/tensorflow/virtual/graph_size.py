"""A graph that is added to while the job trains, and when it is written out."""

import functools
import math
import weakref
from collections import Counter
from typing import Any, Dict, List, Optional, Tuple

from ...core import sites
from ...dry.ledger import Place
from .. import compat as watching
from .machine import Machine

_STEPS_SEEN = 2  # in each of which it has to have grown; the first step builds things of its own
_MOST_WATCHED = 32 << 20  # bytes added to the graph, which this process holds about five times over


class GraphSize:
    def __init__(self, machine: Machine) -> None:
        self._run, self._origins = machine.run, machine.origins
        self._versions: Any = weakref.WeakKeyDictionary()
        self._bytes = 0
        self._added: Dict[int, Dict[Optional[Place], int]] = {}  # by step
        self._operations: Dict[int, int] = Counter()
        self._saves: List[Tuple[Optional[Place], int]] = []
        self._run.before_saving.append(self._report)
        self._run.hooks.wrap(watching.graph_class(), "as_graph_def", "saving", before=self._written)

    def look(self, graph: Any) -> None:
        version = self._versions.get(graph)
        if version == graph.version:
            return
        if version is None:  # a fresh graph for each trial is the right way
            self._bytes, self._added, self._saves, self._run.loops.is_costly = 0, {}, [], False
        self._versions[graph], step, source_of = graph.version, self._run.ledger.steps, self._origins.finder(graph)
        for operation in watching.operations_since(graph, version or 0):
            size = operation.node_def.ByteSize()
            self._bytes += size
            if step and version:
                self._added.setdefault(step, Counter())[source_of(operation.name).place] += size
                self._operations[step] += 1
        if len(self._added) > _STEPS_SEEN:
            self._run.loops.is_costly = sum(sum(lines.values()) for lines in self._added.values()) > _MOST_WATCHED

    def _written(self, graph: Any, *args: Any, **kwargs: Any) -> None:
        if self._run.ledger.steps and graph in self._versions:
            self._saves.append((sites.caller(), self._run.ledger.step))

    def _report(self) -> None:
        steps = sorted(self._added)
        if len(steps) < _STEPS_SEEN or not any(b - a == 1 for a, b in zip(steps, steps[1:])):
            return
        typical = sorted(steps, key=lambda step: sum(self._added[step].values()))[len(steps) // 2]
        lines = self._added[typical]
        each, place = sum(lines.values()), self._saves[0][0] if self._saves else None
        saves = [step for at, step in self._saves if at == place]
        period = functools.reduce(math.gcd, (later - step for step, later in zip(saves, saves[1:])), 0)
        self._run.facts["graph_growth"] = {
            "site": sites.site(max(lines, key=lambda line: (lines[line] >> 12, -line[1] if line else 0))),
            "bytes": each,
            "operations": self._operations[typical],
            "first_bytes": self._bytes - sum(sum(added.values()) for added in self._added.values()),
            "saved_at": sites.site(place),
            "saved_every": period,
        }
