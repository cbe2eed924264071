"""What lets a program for CuTe DSL run unchanged: its module names, hook points and MLIR's names.

Module names in the tables here leave out the leading `cutlass.` or `ferrocute.`.
"""

from ferrocute._compat import importer
from ferrocute._compat.hooks import indexing

importer.install()
indexing.install()
