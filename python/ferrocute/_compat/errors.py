"""CuTe DSL's names for the exceptions, which programs raise and catch."""

from ferrocute._core import (
    CompileError,
    CompileRuntimeError,
    CompileTypeError,
    CompileValueError,
    UnsupportedError,
)

DSLBaseError = DSLRuntimeError = DSLUserCodeError = CompileError
DSLUserCodeRuntimeError = CompileRuntimeError
DSLUserCodeTypeError = CompileTypeError
DSLUserCodeValueError = CompileValueError
DSLNotImplemented = UnsupportedError

__all__ = ["DSLBaseError", "DSLNotImplemented", "DSLRuntimeError", "DSLUserCodeError"]
__all__ += ["DSLUserCodeRuntimeError", "DSLUserCodeTypeError", "DSLUserCodeValueError"]
