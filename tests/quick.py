"""`pytest --quick` skips a test at the moment that it imports a framework or starts a process.

So no test has to be marked or listed. One that stays in its own process, as those on stored Evidence do, is quick.
"""

import os
import sys

import pytest

_HEAVY = {
    "accelerate",
    "flax",
    "jax",
    "keras",
    "lightning",
    "optax",
    "playwright",  # it starts a browser
    "tensorflow",
    "tf_keras",
    "torch",
    "transformers",
}
_STARTING = {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "subprocess.Popen"}
_INSTANT_PROGRAMS = {"git", "patch"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests that need a framework or a child process")


def pytest_configure(config):
    if config.getoption("quick"):
        config.option.reportchars = "fE"  # the skips are many, and no news
        config.pluginmanager.register(_Quick())


class _Quick:
    """An audit hook cannot be removed, so it acts only while a test is collected or run."""

    def __init__(self):
        self._is_in_a_test = False
        sys.addaudithook(self._skip_if_slow)

    def _skip_if_slow(self, event, arguments):
        if not self._is_in_a_test:
            return
        if event == "import" and arguments[0].partition(".")[0] in _HEAVY:
            pytest.skip(f"--quick: it imports {arguments[0]}", allow_module_level=True)
        if event in _STARTING and not (arguments and os.path.basename(str(arguments[0])) in _INSTANT_PROGRAMS):
            pytest.skip("--quick: it starts a process", allow_module_level=True)

    def _watching(self):
        self._is_in_a_test = True
        try:
            return (yield)
        finally:
            self._is_in_a_test = False

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        return (yield from self._watching())

    pytest_runtest_setup = pytest_runtest_call = pytest_make_collect_report
