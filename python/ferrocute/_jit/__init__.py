"""Calling and compiling `@cute.jit` functions."""
