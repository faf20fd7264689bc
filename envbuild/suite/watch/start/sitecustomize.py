"""Starts the watcher. Python imports this module by itself, since a trial puts its folder on PYTHONPATH."""

import importlib
import os
import sys
import types

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_envbuild_suite"  # the person's own envbuild, if they have one, may be another release


def _start_watching() -> None:
    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = [os.path.dirname(os.path.dirname(_HERE))]
    importlib.import_module(f"{_PACKAGE}.watch.main").start()


def _run_the_one_that_this_hides() -> None:
    own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = own


sys.path[:] = [folder for folder in sys.path if folder != _HERE]
_start_watching()
_run_the_one_that_this_hides()
