"""Python imports this at start-up, because `oomph run` puts its folder on PYTHONPATH.

It must parse on Python 2.7, so its types are comments.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_recorders = []  # type: list[object]


def load_probe():
    # type: () -> None
    if "_oomph_probe" in sys.modules:
        return
    if tuple(sys.version_info) < (3, 6):
        raise RuntimeError("it needs Python 3.6 or later")
    from importlib import util

    package = os.path.dirname(_HERE)
    spec = util.spec_from_file_location("_oomph_probe", os.path.join(package, "__init__.py"))
    assert spec and spec.loader
    probe = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(probe)


def _restore_the_scripts_path():
    # type: () -> None
    """A launch script set PYTHONPATH, and oomph.warden.programs hid it to let this file in."""
    theirs = os.environ.pop("YTHONPATH", None)
    os.environ["OOMPH_PYTHONPATH"] = _HERE
    if theirs is None:
        return
    os.environ["PYTHONPATH"] = os.pathsep.join([_HERE, theirs]) if theirs else _HERE
    at = [os.path.abspath(entry) for entry in sys.path].index(_HERE)
    sys.path[at:at] = [os.path.abspath(entry) for entry in theirs.split(os.pathsep)] if theirs else []


def _guard_or_stop():
    # type: () -> None
    """A dry run that went on without its guard would save empty weights over real ones."""
    if tuple(sys.version_info) < (3, 6):
        version = ".".join(map(str, sys.version_info[:2]))
        sys.stderr.write("oomph: stopped, because this is Python " + version + ", and a dry run needs 3.6 or later\n")
        os._exit(3)
    try:
        load_probe()
        __import__("_oomph_probe.guard").guard.install_as_told(os.environ["OOMPH_GUARD"])
    except BaseException as error:
        sys.stderr.write("oomph: stopped, because the write guard cannot protect your files: " + str(error) + "\n")
        sys.stderr.flush()
        os._exit(3)


def _plan_or_stop():
    # type: () -> None
    """A dry run that went on by itself would train for real."""
    try:
        sys.modules["_oomph_probe"].start_dry_run(os.environ["OOMPH_PLAN"])
    except BaseException as error:
        sys.stderr.write("oomph: stopped, because the dry run cannot start: " + str(error) + "\n")
        sys.stderr.flush()
        os._exit(3)


def _start_probe():
    # type: () -> None
    load_probe()
    probe = sys.modules["_oomph_probe"]
    trace_from = os.environ.get("OOMPH_TRACE_FROM")
    _recorders.append(probe.start(os.environ["OOMPH_RECORDING"], int(trace_from) if trace_from else None).recorder)


def _apply_changes():
    # type: () -> None
    """Last, so that they wrap the other hooks. A dry run without them would answer another question."""
    is_dry = bool(os.environ.get("OOMPH_GUARD") and os.environ.get("OOMPH_PLAN"))
    try:
        load_probe()
        recorder = _recorders[0] if _recorders else None
        __import__("_oomph_probe.apply").apply.start(os.environ["OOMPH_APPLY"], recorder, is_dry)
    except Exception as error:
        sys.stderr.write("oomph: cannot apply OOMPH_APPLY in this process: " + repr(error) + "\n")
        if is_dry:
            sys.stderr.flush()
            os._exit(3)


def _run_the_users_own():
    # type: () -> None
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        sys.modules["_oomph_boot"] = this  # Python 2 clears the globals of a module that nothing refers to


if os.environ.get("OOMPH_GUARD"):
    _restore_the_scripts_path()
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
if os.environ.get("OOMPH_GUARD"):
    _guard_or_stop()
    if os.environ.get("OOMPH_PLAN"):
        _plan_or_stop()
try:
    if os.environ.get("OOMPH_RECORDING"):
        _start_probe()
except Exception as error:
    sys.stderr.write("oomph: not watching this process: " + str(error) + "\n")
if os.environ.get("OOMPH_APPLY"):
    _apply_changes()
_run_the_users_own()
