"""The private hook points that libraries patch, and names from older releases of CuTe DSL."""

import ast
import inspect
from typing import NamedTuple

import numpy as np
import pytest
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import cutlass_dsl
from ferrocute.base_dsl.ast_preprocessor import DSLPreprocessor
from ferrocute.base_dsl.runtime import cuda
from ferrocute.base_dsl.tvm_ffi_builder import spec
from ferrocute.cute import _tvm_ffi_args_spec_converter as converter


def test_a_patch_of_the_preprocessor_takes_effect_and_is_not_cached(monkeypatch):
    def make():
        return cute.jit(type(choose)(choose.__code__.replace(), globals()))

    def choose(x):
        if x > 0:
            return 1
        return 2

    original = DSLPreprocessor.visit_If

    def negate(self, node):
        node.test = ast.UnaryOp(ast.Not(), node.test)
        return original(self, node)

    assert make()(5) == 1
    with monkeypatch.context() as patch:
        patch.setattr(DSLPreprocessor, "visit_If", negate)
        assert make()(5) == 2
    assert make()(5) == 1


@pytest.mark.parametrize("cls", [DSLPreprocessor, cutlass_dsl.CuTeDSL])
def test_a_method_that_would_never_be_called_is_refused(cls):
    assert not hasattr(cls, "_generate_kernel_attrs")
    with pytest.raises(fc.UnsupportedError, match=r"test_hooks.py:\d+: .*_generate_kernel_attrs"):
        cls._generate_kernel_attrs = lambda self, config: {}


def test_marks_saved_methods_and_warnings_can_be_patched(monkeypatch):
    monkeypatch.setattr(DSLPreprocessor, "_is_patched", True, raising=False)
    monkeypatch.setattr(DSLPreprocessor, "_saved", DSLPreprocessor.visit_If, raising=False)
    said = []
    monkeypatch.setattr(cutlass_dsl.BaseDSL, "print_warning", lambda _, text: said.append(text))
    cutlass_dsl.BaseDSL._get_dsl().print_warning("careful")
    assert said == ["careful"]


def test_the_target_can_be_pinned(monkeypatch):
    monkeypatch.setenv("CUTE_DSL_ARCH", "sm_80")
    monkeypatch.delenv("FERROCUTE_ARCH", raising=False)
    settings = cutlass_dsl.CuTeDSL._get_dsl().envar
    settings.arch = "sm_89"
    assert settings.arch == cute.compile(cute.jit(lambda: None)).arch == "sm_89"
    with pytest.raises(AttributeError):
        settings.keep_ptx = True


class Scaled(NamedTuple):
    value: fc.Int32
    factor: fc.Constexpr[int]


@cute.jit
def product(pair):
    return pair.value * pair.factor


@pytest.mark.parametrize("constant", ["pair.factor", "pair.value"])
def test_a_patch_of_the_converter_must_agree_with_the_annotations(constant, monkeypatch):
    original = converter._convert_single_arg

    def convert(arg, name, annotation, context):
        if name == constant:
            return spec.ConstNone(name)
        return original(arg, name, annotation, context)

    monkeypatch.setattr(converter, "_convert_single_arg", convert)
    if constant == "pair.factor":
        assert cute.compile(product, Scaled(fc.Int32(0), 3))(Scaled(5, None)) == 15
    else:
        with pytest.raises(fc.UnsupportedError, match="changes how `pair.value` is passed"):
            cute.compile(product, Scaled(fc.Int32(0), 3))


def test_patches_of_loading_and_of_kernel_attributes_are_refused(monkeypatch):
    monkeypatch.setattr(cutlass_dsl, "_build_kernel_attrs", lambda config: {})
    assert ".entry" in in_kernel(lambda: None)
    monkeypatch.setattr(cutlass_dsl, "_build_kernel_attrs", lambda config: {"maxnreg": 32})
    with pytest.raises(fc.UnsupportedError, match="maxnreg"):
        in_kernel(lambda: None)
    monkeypatch.setattr(cuda, "load_cubin_module_data", print)
    with pytest.raises(fc.UnsupportedError, match="load_cubin_module_data"):
        in_kernel(lambda: None)


def test_indexing_can_be_wrapped(monkeypatch):
    cls = cute.tensor._Tensor
    get, put = cls.__getitem__, cls.__setitem__
    monkeypatch.setattr(cls, "__getitem__", lambda x, at: get(x, at - 1, loc=None, ip=None))
    monkeypatch.setattr(cls, "__setitem__", lambda x, at, it: put(x, at - 1, it, loc=None, ip=None))

    def body(x):
        x[3] = x[1]

    x = np.array([7, 8, 9], np.int32)
    in_kernel(body, x)
    assert x.tolist() == [7, 8, 7]

    def stray(x):
        x[1] = x[0.5]

    with pytest.raises(fc.CompileError, match=f"hooks.py:{stray.__code__.co_firstlineno + 1}:"):
        in_kernel(stray, x)


def test_a_jit_function_shows_its_code_and_defaults():
    @cute.jit
    def add(x, y=2, *, z=3):
        return x + y + z

    assert (add.__defaults__, add.__kwdefaults__) == ((2,), {"z": 3})
    assert add.__code__ is inspect.unwrap(add).__code__ and not hasattr(add, "__self__")


def test_an_object_is_exported_under_any_name(tmp_path):
    path = tmp_path / "kernel.o.tmp.123"
    compiled = cute.compile(product, Scaled(fc.Int32(0), 3))
    compiled.export_to_c(object_file_path=str(path), function_name="func")
    assert cute.runtime.load_module(path)["func"](Scaled(5, None)) == 15


def test_the_cache_key_of_a_tensor_is_what_is_compiled_for():
    def key(shape, dtype=np.float32, **options):
        tensor = cute.from_dlpack(np.zeros(shape, dtype), **options)
        return tensor.mark_layout_dynamic().__cache_key__

    assert key((2, 3)) == key((5, 7))
    assert len({key((2, 3)), key((6,)), key((2, 3), np.int32), key((2, 3), assumed_align=8)}) == 4


def test_retired_names_work_or_name_their_successor():
    def body(x):
        registers = cute.make_fragment(1, fc.Int32)
        registers[0] = thread() + 4
        kind, space = cute.arch.ProxyKind.async_shared, cute.arch.SharedSpace.shared_cluster
        cute.arch.fence_proxy(kind, space=space)
        x[0] = registers[0]

    x = np.zeros(1, np.int32)
    assert "fence.proxy.async.shared::cluster" in in_kernel(body, x, arch="sm_90a") and x == 4
    with pytest.raises(AttributeError, match="setmaxregister_increase"):
        cute.arch.warpgroup_reg_realloc_op  # noqa: B018


def test_options_can_be_given_as_text_in_an_object():
    options = cutlass_dsl.ExtraCompilerOpts("--gpu-arch sm_86")
    assert cute.compile[options](cute.jit(lambda: None)).arch == "sm_86"


def test_run_time_numbers_and_tensors_are_dynamic_expressions():
    seen = []

    @cute.jit
    def look(number: fc.Int32, tensor: cute.Tensor):
        dynamic = (number, tensor, tensor.iterator, (1, number), [number])
        seen.extend(map(cutlass_dsl.is_dynamic_expression, (*dynamic, 1, (1, 2), None)))

    cute.compile(look, fc.Int32(1), cute.runtime.make_fake_compact_tensor(fc.Float32, (4,)))
    assert seen == [True] * 5 + [False] * 3
