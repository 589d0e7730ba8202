"""The hooks that end a monitored session's loop, or Estimator's, after so many steps. They say how long it is."""

from typing import Any, Optional

from ...dry.feeds import Feed
from ...dry.session import DryRun
from . import compat

_WHAT = "the length of a monitored session"


class _Countdown(Feed):
    ends_its_loop = True

    def __init__(self) -> None:
        super().__init__(may_vary=False)
        self._count: Optional[int] = None
        self._stride = 1

    def tick(self, count: int, last: int) -> None:
        if self.reads == 1 and self._count is not None:
            self._stride = max(count - self._count, 1)
        self._count, self.reads = count, self.reads + 1
        self.left = max(last - count, 0) // self._stride


def follow_stopping_hooks(run: DryRun) -> None:
    def tick(hook: Any, count: Any, last: Any) -> None:
        if last is not None:
            if "oomph_countdown" not in vars(hook):
                hook.oomph_countdown = _Countdown()
                run.loops.feeds.add(hook.oomph_countdown)
            hook.oomph_countdown.tick(int(count), int(last))

    def at_step(hook: Any, run_context: Any, run_values: Any) -> None:
        tick(hook, run_values.results + 1, hook._last_step)  # it may have been read before the step

    def after_evaluations(hook: Any, run_context: Any, run_values: Any) -> None:
        tick(hook, run_values.results["evals_completed"], hook._num_evals)

    for kind, before in zip(compat.stopping_hooks(), (at_step, after_evaluations)):
        run.hooks.wrap(kind, "after_run", _WHAT, before=before)
