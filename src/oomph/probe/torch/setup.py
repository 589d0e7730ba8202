"""Says once how the job trains: its libraries, its optimizer, and the trainer whose loop it is in."""

import sys
from typing import Any, Dict

from ..core import sites
from ..core.roots import locals_of
from ..core.versions import TRAINING_ARGUMENTS, settings_of

_LOOPS = {
    "transformers.trainer": "trainer",
    "lightning.pytorch.loops": "lightning",
    "pytorch_lightning.loops": "lightning",
}


def running_trainer() -> Dict[str, Any]:
    """From the calls that are under way, so that nothing of a trainer has to be wrapped."""
    frame: Any = sys._getframe(1)
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        api = next((api for name, api in _LOOPS.items() if module.startswith(name)), None)
        if api == "trainer":
            arguments = sites.attributes_of(locals_of(frame).get("self")).get("args")
            return {
                "api": api,
                "site": sites.site(sites.caller()),
                "values": settings_of(arguments, TRAINING_ARGUMENTS),
            }
        if api:
            return {"api": api}
        frame = frame.f_back
    return {}
