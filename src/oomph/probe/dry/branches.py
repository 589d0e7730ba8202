"""Which of the user's functions have run, and which ways each `if` has gone."""

from typing import Any, Dict, List, Optional, Set, Tuple, Union

from .ledger import Place
from .syntax import Sources


class Branch:
    """Lines that may not run: a function's body, or one side of an `if`."""

    def __init__(self, file: str, first: int, last: int, parent: Optional["Branch"]) -> None:
        self.file, self.first, self.last, self.parent = file, first, last, parent
        self.is_reached = False
        self.is_listed = True  # among the lines that were never reached, even if it is no doubt
        self.is_doubtful = False  # if it is never reached: the real job may run it, and it may change memory


class Test:
    """One `if` or `while`."""

    def __init__(self, site: str, place: Place, loop: Optional[str]) -> None:
        self.site, self.place, self.loop = site, place, loop
        self.sides: Dict[bool, Branch] = {}
        self.statements: Dict[bool, List[str]] = {}  # of each side, by site
        self.outcomes: Set[bool] = set()
        self.last_outcome = False


class Branches:
    def __init__(self) -> None:
        self.sources = Sources()
        # By site, since a function can be pickled and run in a process that never compiled it.
        self.all: Dict[str, Branch] = {}
        self.tests: Dict[str, Test] = {}
        self.tests_of: Dict[str, List[str]] = {}  # in which each value is read
        # In order: modules and functions, tests with an outcome, and functions with a line that called them.
        self.scopes_run: List[Tuple[str, Union[bool, Place, None]]] = []
        self._calls: Set[Tuple[str, Place]] = set()

    def add_module(self, path: str, source: Any, site: str) -> None:
        self.sources.add(path, source)
        self.scopes_run.append((site, None))

    def reach(self, site: str) -> None:
        branch = self.all.get(site)
        if branch is not None and not branch.is_reached:
            branch.is_reached = True
            self.scopes_run.append((site, None))

    def note_call(self, site: str, caller: Any) -> None:
        """`caller` is the user's frame from which the function was called."""
        call = (site, (caller.f_code.co_filename, caller.f_lineno))
        if call not in self._calls:
            self._calls.add(call)
            self.scopes_run.append(call)

    def reach_line(self, place: Place) -> None:
        """For code that a framework has compiled afresh from its source, without the hooks."""
        for branch in self.all.values():
            if branch.file == place[0] and branch.first <= place[1] <= branch.last:
                branch.is_reached = True

    def decide(self, site: str, value: Any) -> bool:
        test, outcome = self.tests.get(site), bool(value)
        if test is not None:
            test.last_outcome = outcome
            if outcome not in test.outcomes:
                test.outcomes.add(outcome)
                self.scopes_run.append((site, outcome))
                if outcome in test.sides:
                    test.sides[outcome].is_reached = True
        return outcome

    def unreached(self) -> List[Dict[str, Any]]:
        """The outermost branches that never ran."""
        return [
            {"site": (branch.file, branch.first), "last_line": branch.last, "is_doubtful": branch.is_doubtful}
            for branch in list(self.all.values())
            if not branch.is_reached and (branch.parent is None or branch.parent.is_reached)
            if branch.is_listed or branch.is_doubtful
        ]
