//! The check of a tensor argument.

use std::mem::offset_of;

use cranelift_codegen::ir::Block;
use ferrocute_ffi::DLDeviceType::{kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged};
use ferrocute_ffi::{DLTensor, ErrorKind, MemoryRegion, TVMFFITypeIndex as Index, TensorObject};
use ferrocute_ir::DType;

use super::message::look_up;
use super::scalar::{bind, check_promise, is_multiple, require_aligned, require_kind, set_region};
use super::{Argument, Binding, Call, Name, PAYLOAD, Promise, type_index};
use crate::host::dtype_key;
use crate::native::{E, Field, Routine, Word};

pub(super) const CPU: i64 = kDLCPU as i64;
pub(crate) const CUDA: i64 = kDLCUDA as i64;

pub(crate) static TENSOR: Routine = Routine::new("check_tensor", |e| {
    let parameters @ [call, argument, any] = e.parameters();
    let name = || argument.follow(Argument::Name);
    require_kind(e, parameters, &[Index::kTVMFFITensor, Index::kTVMFFIDLTensorPtr]);
    let payload = any.load(PAYLOAD);
    e.require(payload.ne(0), ErrorKind::Value, "argument `%s` is a null tensor", || [name()]);
    let is_object = type_index(any).eq(i64::from(Index::kTVMFFITensor));
    let tensor = payload + is_object.select(offset_of!(TensorObject, tensor) as i64, 0);

    let dtype = tensor.load_i32(offset_of!(DLTensor, dtype));
    e.ret_unless(dtype.eq(argument.get(Argument::Dtype)), || {
        e.call(&WRONG_DTYPE, [call, argument, dtype])
    });
    let (rank, expected) =
        (tensor.load_i32(offset_of!(DLTensor, ndim)), argument.get(Argument::Length));
    let message = "argument `%s` must have rank %lld, but has rank %lld";
    e.require(rank.eq(expected), ErrorKind::Value, message, || [name(), expected, rank]);
    e.propagate(e.call(&CHECK_PLACE, [call, argument, tensor]));

    let shape = tensor.load(offset_of!(DLTensor, shape));
    let message = "argument `%s` has a null shape";
    e.require(shape.ne(0) | rank.eq(0), ErrorKind::Value, message, || [name()]);
    let (least, elements) = (e.variable(1), e.variable(1));
    e.for_each(rank, |mode| {
        let extent = (shape + (mode << 3)).load(0);
        check_promise(e, call, promises(argument, mode), extent);
        least.set(least.get().min(extent));
        let (product, wrapped) = elements.get().overflowing_mul(extent);
        elements.set(wrapped.select(0, product));
    });
    // Nothing is reached through an empty tensor, so its strides and its address do not matter.
    e.when_cold(least.get().eq(0), || {
        bind(call, argument, e.word(0));
        set_region(call, argument, [e.word(0); 3]);
        e.ret(0);
    });
    let message = "argument `%s` has 2^63 elements or more";
    e.require(elements.get().ne(0), ErrorKind::Value, message, || [name()]);
    check_memory(e, call, argument, tensor);
});

/// The address of the `DLTensor` in a `TVMFFIAny`. If it holds none, control goes to `otherwise`.
pub(crate) fn tensor_or<'a>(e: E<'a>, any: Word<'a>, otherwise: Block) -> Word<'a> {
    let (index, payload) = (type_index(any), any.load(PAYLOAD));
    let is_object = index.eq(i64::from(Index::kTVMFFITensor));
    let is_tensor = is_object | index.eq(i64::from(Index::kTVMFFIDLTensorPtr));
    e.proceed_if(is_tensor & payload.ne(0), otherwise);
    payload + is_object.select(offset_of!(TensorObject, tensor) as i64, 0)
}

/// The promise of a mode's extent. That of its stride follows.
fn promises<'a>(argument: Word<'a>, mode: Word<'a>) -> Word<'a> {
    argument.follow(Argument::Promises) + mode * (2 * Promise::SIZE)
}

/// Checks the strides and the address of a tensor that is not empty.
fn check_memory<'a>(e: E<'a>, call: Word<'a>, argument: Word<'a>, tensor: Word<'a>) {
    let name = || argument.follow(Argument::Name);
    let rank = argument.get(Argument::Length);
    let (row_major, lowest, highest) = (e.variable(1), e.variable(0), e.variable(0));
    e.for_each(rank, |index| {
        let mode = rank - index - 1;
        let extent = (tensor.load(offset_of!(DLTensor, shape)) + (mode << 3)).load(0);
        let strides = tensor.load(offset_of!(DLTensor, strides));
        let stride = e.variable(row_major.get());
        e.when(strides.ne(0), || stride.set((strides + (mode << 3)).load(0)));
        let (stride, promise) = (stride.get(), promises(argument, mode) + Promise::SIZE);
        row_major.set(row_major.get() * extent);
        let used = || {
            let is_product = promise.get(Promise::FactorCount).ne(0);
            let product = || check_product(e, call, promise, stride);
            e.if_else(is_product, product, || check_promise(e, call, promise, stride));
            e.when_cold(stride.eq(0), || {
                let flags = argument.get(Argument::RegionFlags);
                let is_read_only = (flags & MemoryRegion::READ_ONLY as i64).ne(0);
                let message = "argument `%s` is written, so its elements must not overlap, but \
                               strides[%lld] is 0 and shape[%lld] is %lld";
                e.require(is_read_only, ErrorKind::Value, message, || [name(), mode, mode, extent]);
            });
            let span = stride * (extent - 1);
            lowest.set(lowest.get() + span.min(0));
            highest.set(highest.get() + span.max(0));
        };
        e.if_else(extent.ne(1), used, || bind_unit_stride(e, call, promise, stride));
    });

    let data = tensor.load(offset_of!(DLTensor, data));
    let message = "argument `%s` has elements, but its data pointer is null";
    let is_usable = data.ne(0) | argument.get(Argument::MayBeNull).ne(0);
    e.require(is_usable, ErrorKind::Value, message, || [name()]);
    let address = data + tensor.load(offset_of!(DLTensor, byte_offset));
    require_aligned(e, argument, address);
    bind(call, argument, address);
    let bytes = |elements: Word<'a>| (elements * argument.get(Argument::ElementBits)) >> 3;
    let (before, size) = (bytes(lowest.get().abs()), bytes(highest.get() - lowest.get() + 1));
    set_region(call, argument, [address - before, size, tensor]);
}

fn check_product<'a>(e: E<'a>, call: Word<'a>, promise: Word<'a>, stride: Word<'a>) {
    let product = e.variable(promise.get(Promise::Min));
    e.for_each(promise.get(Promise::FactorCount), |index| {
        let symbol = (promise.follow(Promise::Factors) + index * Name::SIZE).get(Name::Key);
        product.set(product.get() * (call.get(Call::Frame) + symbol).get(Binding::Value));
    });
    let product = product.get();
    let message = "%s must be %s, which is %lld, but is %lld";
    e.require(stride.eq(product), ErrorKind::Value, message, || {
        [promise.follow(Promise::Place), promise.follow(Promise::Expected), product, stride]
    });
}

/// The stride of a mode of size 1 is never wrong. If it is positive and keeps the promises of a
/// symbol that nothing binds, the symbol takes it.
fn bind_unit_stride<'a>(e: E<'a>, call: Word<'a>, promise: Word<'a>, stride: Word<'a>) {
    let symbol = promise.get(Promise::Symbol);
    e.when(symbol.ge(0), || {
        let binding = call.get(Call::Frame) + symbol;
        let fits = binding.get(Binding::Owner).eq(0)
            & stride.gt(0)
            & stride.le(promise.get(Promise::Max))
            & is_multiple(promise, stride);
        binding.set(Binding::Value, fits.select(stride, binding.get(Binding::Value)));
    });
}

/// Checks where a tensor is. The first one that kernels use sets the call's device.
static CHECK_PLACE: Routine = Routine::new("check_place", |e| {
    let [call, argument, tensor] = e.parameters();
    let name = || argument.follow(Argument::Name);
    let given = tensor.load_i32(offset_of!(DLTensor, device.device_type));
    let id = tensor.load_i32(offset_of!(DLTensor, device.device_id));
    let on_cpu = given.eq(CPU) | given.eq(i64::from(kDLCUDAHost));
    let on_gpu = given.eq(CUDA) | given.eq(i64::from(kDLCUDAManaged));
    let message =
        "argument `%s` must be on a CUDA device or the CPU, but has DLPack device type %d";
    e.require(on_cpu | on_gpu, ErrorKind::Value, message, || [name(), given]);
    e.when(argument.get(Argument::OnGpu).eq(0), || {
        let message = "argument `%s` must be on the CPU, but is on cuda:%d";
        e.require(on_cpu, ErrorKind::Value, message, || [name(), id]);
        e.ret(0);
    });

    let (kind, owner) = (on_cpu.select(CPU, CUDA), call.get(Call::DeviceOwner));
    e.when(owner.eq(0), || {
        call.set(Call::DeviceOwner, argument);
        call.set(Call::DeviceType, kind);
        call.set(Call::DeviceId, id);
        e.ret(0);
    });
    let (first_kind, first_id) = (call.get(Call::DeviceType), call.get(Call::DeviceId));
    let message = "argument `%s` is on %s:%d, but argument `%s` is on %s:%d; they must be on one \
                   device";
    e.require(kind.eq(first_kind) & id.eq(first_id), ErrorKind::Value, message, || {
        let [kind, first_kind] =
            [kind, first_kind].map(|kind| kind.eq(CPU).select(e.text("cpu"), e.text("cuda")));
        [name(), kind, id, owner.follow(Argument::Name), first_kind, first_id]
    });
});

static WRONG_DTYPE: Routine = Routine::new("wrong_dtype", |e| {
    let [_, argument, dtype] = e.parameters();
    let dtypes = DType::ALL.iter().filter_map(|&dtype| Some((dtype_key(dtype)?, dtype.name())));
    let dtypes: Vec<_> = dtypes.collect();
    let [expected, given] = [argument.get(Argument::Dtype), dtype].map(|d| look_up(e, &dtypes, d));
    let name = argument.follow(Argument::Name);
    let message =
        "argument `%s` must have dtype %s, but has DLPack dtype (code %d, bits %d, lanes %d)";
    e.require(given.ne(0), ErrorKind::Type, message, || {
        [name, expected, dtype & 0xff, (dtype >> 8) & 0xff, (dtype >> 16) & 0xffff]
    });
    let message = "argument `%s` must have dtype %s, but has %s";
    e.fail(ErrorKind::Type, message, &[name, expected, given]);
});
