"""What a library's function does, going by the object that a call resolves to and never by the name in the source."""

import builtins
import re
from types import ModuleType
from typing import Any

from .values import is_plain

PURE, DRAWS, HARMLESS, EXITS, PULLS, WORKS = range(6)

_PURE_BUILTINS = frozenset(
    getattr(builtins, name)
    for name in "abs all any bool divmod float int len list max min pow range round sorted str sum tuple".split()  # noqa: SIM905
)
_PURE = re.compile(
    r"(?:math|_?bisect|_?operator)\.\w+$|numpy\.(?:\w+\.)*(?:ceil|floor|clip|interp|minimum|maximum|round|sqrt|exp|log2?"
    r"|cos|sin|power|mod|searchsorted|int32|int64|float32|float64|digitize|where|nonzero|count_nonzero|flatnonzero"
    r"|sum|a?min|a?max|argmin|argmax|any|all|absolute)$"
)
_READS_ONLY = ("get", "index", "count", "keys", "values", "items", "startswith", "endswith", "bit_length", "item")
_DRAWS = re.compile(
    r"(?:_?random\.Random|numpy\.random\.[\w.]*(?:RandomState|Generator))"
    r"\.(?:random|rand|randint|randrange|integers|choice|choices|sample|uniform|beta|betavariate|normal|gauss"
    r"|random_sample)$|torch\.(?:rand|randint)$"
)
_PULLS = re.compile(r"(?:_?queue|multiprocessing\.queues)\.\w*Queue\.get$")
_EXITS = re.compile(r"(?:sys\.exit|(?:os|posix)\._exit|_sitebuiltins\.Quitter.*)$")
_HARMLESS = re.compile(
    r"builtins\.(?:print|open|format|repr|isinstance|hasattr|callable|type|id|dict|set|super|float|int|bool|len|str|round)$"
    r"|builtins\.(?:str|float|int)\.|(?:_?io|os|posix|posixpath|genericpath|pathlib|shutil|glob|json|csv|_csv|pickle|_pickle"
    r"|time|datetime|logging|warnings|pprint|math|gc|yaml|loguru|absl|tqdm|rich|matplotlib|wandb|mlflow|neptune|comet_ml"
    r"|tensorboardX|torch\.utils\.tensorboard|torch\.optim\.lr_scheduler|torch\.serialization\.save)\b"
    r"|torch\.[\w.]*(?:Tensor|TensorBase|Parameter)\.(?:item|tolist|size|numel|dim)$"
    r"|torch\.[\w.]*\.(?:state_dict|set_epoch|synchronize|empty_cache)$"
    r"|(?:_?random\.Random|numpy\.random\.[\w.]*(?:RandomState|Generator))\.(?:shuffle|permutation)$"
)


def qualified_name(function: Any) -> str:
    """With the class of the object that a method is bound to."""
    owner = getattr(function, "__self__", None)
    name = getattr(function, "__name__", None)
    if not isinstance(name, str):
        owner, name = function, "__call__"
    if hasattr(function, "__func__") and name != "__call__":  # in Python, so its class may be inherited by any other
        return f"{function.__module__}.{function.__qualname__}"
    if owner is None or isinstance(owner, ModuleType):
        module = getattr(function, "__module__", None) or getattr(owner, "__name__", type(function).__module__)
        return f"{module}.{name}"
    return f"{type(owner).__module__}.{type(owner).__name__}.{name}"


def kind_of(function: Any, arguments: Any) -> int:
    name, owner = qualified_name(function), getattr(function, "__self__", None)
    are_plain = all(map(is_plain, arguments))
    is_lookup = (type(owner) is dict or (owner is not None and is_plain(owner))) and name.endswith(_READS_ONLY)
    if are_plain and (is_lookup or _PURE.match(name) or any(function is pure for pure in _PURE_BUILTINS)):
        return PURE
    if _DRAWS.match(name):
        return DRAWS
    if _PULLS.match(name) and not arguments:
        return PULLS
    if _EXITS.match(name):
        return EXITS
    return HARMLESS if _HARMLESS.match(name) else WORKS
