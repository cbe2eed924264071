"""CuTe DSL's names for the exceptions, which programs raise and catch."""

from ferrocute import _core

DSLBaseError = DSLRuntimeError = DSLUserCodeError = _core.CompileError
DSLUserCodeRuntimeError = _core.CompileRuntimeError
DSLUserCodeTypeError = _core.CompileTypeError
DSLUserCodeValueError = _core.CompileValueError
DSLNotImplemented = _core.UnsupportedError

__all__ = ["DSLBaseError", "DSLNotImplemented", "DSLRuntimeError", "DSLUserCodeError"]
__all__ += ["DSLUserCodeRuntimeError", "DSLUserCodeTypeError", "DSLUserCodeValueError"]
