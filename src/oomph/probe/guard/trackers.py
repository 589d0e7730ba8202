"""Keeps a dry run out of experiment trackers and model hubs, even when the network is allowed."""

import functools
import os
import re
from typing import Any, Dict, Iterator

from ..core.hooks import Hooks
from .journal import Journal
from .patching import Function, after_import, around

_ENVIRONMENT = {
    "WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false", "SWANLAB_MODE": "disabled",
    "COMET_MODE": "offline", "COMET_START_ONLINE": "0", "COMET_DISABLE_AUTO_LOGGING": "1",
    "CLEARML_OFFLINE_MODE": "1", "NEPTUNE_MODE": "debug",
    "MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1", "AXOLOTL_DO_NOT_TRACK": "1", "UNSLOTH_DISABLE_STATISTICS": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",  # Transformers would have the hub open a pull request
}  # fmt: skip

# An argument outranks the environment, so these are forced.
_ARGUMENTS = (
    ("wandb", "init", {"mode": "disabled"}),
    ("swanlab", "init", {"mode": "disabled"}),
    ("comet_ml", "Experiment.__init__", {"disabled": True}),
    ("comet_ml", "start", {"online": False}),
    ("neptune", "Run.__init__", {"mode": "debug"}),
    ("neptune_scale", "Run.__init__", {"mode": "disabled"}),
)
_HUB_CHANGES = re.compile(r"(?:create|upload|preupload|delete|update|move|duplicate|super_squash|permanently)_\w+")


class _Nothing:
    """The answer to a request that was never made. It puts up with whatever is done to it."""

    def __getattr__(self, name: str) -> "_Nothing":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> "_Nothing":
        return self

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __repr__(self) -> str:
        return "(not sent: this is a dry run)"


def attach(hooks: Hooks, scratch: str, journal: Journal, allow_network: bool) -> None:
    store = "file:" + os.path.join(scratch, "mlruns")
    os.environ.update(_ENVIRONMENT, MLFLOW_TRACKING_URI=store, COMET_OFFLINE_DIRECTORY=os.path.join(scratch, "comet"))
    if not allow_network:
        os.environ["HF_HUB_OFFLINE"] = "1"  # or each cached file waits out its retries first

    def forced(library: str, arguments: Dict[str, Any], original: Function, *args: Any, **kwargs: Any) -> Any:
        journal.note("tracker", library)
        return original(*args, **{**kwargs, **arguments})

    def answer(library: str, value: Any, original: Function, *args: Any, **kwargs: Any) -> Any:
        journal.note("tracker", library)
        return value

    def create_repo(original: Function, api: Any, repo_id: str, *args: Any, **kwargs: Any) -> Any:
        journal.note("tracker", "huggingface_hub")
        made: Any = _Nothing()
        made.repo_id = repo_id
        return made

    def silence_hub(module: Any) -> None:
        for name in filter(_HUB_CHANGES.fullmatch, list(vars(module.HfApi))):
            nothing = functools.partial(answer, "huggingface_hub", _Nothing())
            around(module.HfApi, name, create_repo if name == "create_repo" else nothing)
            if hasattr(module, name):  # bound to a default client as the module loaded
                setattr(module, name, getattr(module.api, name))

    def replace(module: str, path: str, handler: Function) -> None:
        after_import(hooks, module, functools.partial(around, path=path, handler=handler))

    for library, path, arguments in _ARGUMENTS:
        replace(library, path, functools.partial(forced, library, arguments))
    replace("wandb", "login", functools.partial(answer, "wandb", True))
    for path in ("get_tracking_uri", "_resolve_tracking_uri"):
        replace("mlflow.tracking._tracking_service.utils", path, functools.partial(answer, "mlflow", store))
    replace(
        "mlflow.tracking._model_registry.utils", "_resolve_registry_uri", functools.partial(answer, "mlflow", store)
    )
    after_import(hooks, "huggingface_hub.hf_api", silence_hub)
