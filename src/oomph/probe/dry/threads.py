"""Helper threads that fill a queue for turns that were skipped. Nobody takes those items, so nobody may wait."""

import queue
import sys
import threading
from typing import Any, Callable, Optional

_POLL_SECONDS = 0.2


def _is_putting(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    while frame is not None and frame.f_code is not queue.Queue.put.__code__:
        frame = frame.f_back
    return frame is not None and bool(frame.f_locals["self"].full())


def never_wait_for_a_full_queue(has_skipped: Callable[[], bool]) -> None:
    join = threading.Thread.join

    def patient_join(thread: threading.Thread, timeout: Optional[float] = None) -> None:
        if timeout is not None or not has_skipped():
            return join(thread, timeout)
        was_putting = False
        while True:
            join(thread, _POLL_SECONDS)
            is_putting = _is_putting(thread)
            if not thread.is_alive() or (was_putting and is_putting):
                return None
            was_putting = is_putting

    kind: Any = threading.Thread
    kind.join = patient_join


def wait_for_threads() -> None:
    """As Python does when a script ends."""
    others = [thread for thread in threading.enumerate() if thread is not threading.current_thread()]
    helpers = [thread for thread in others if not thread.daemon and _is_putting(thread)]
    for thread in helpers:
        thread.join()
    if not any(thread.is_alive() for thread in helpers):
        threading._shutdown()  # type: ignore[attr-defined]
