"""Enables Ferrocute in a child process, whose `PYTHONPATH` has this folder."""

import importlib.machinery
import importlib.util
import os
import sys

importlib.import_module("ferrocute_hook")

# This module hides the `sitecustomize` that Python would have run, so it runs that one too.
_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
_hidden = importlib.machinery.PathFinder.find_spec(__name__)
if _hidden and _hidden.loader:
    _module = sys.modules[__name__] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(_module)
