//! Checks of the arguments that are not tensors.
//!
//! Each check takes the call, the [`Argument`] and the `TVMFFIAny`, and sets the argument's
//! [`Binding`].

use std::mem::offset_of;

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData};
use ferrocute_ffi::{ArrayObject, BigIntObject, ErrorKind, MemoryRegion, TVMFFITypeIndex as Index};

use super::message::WRONG_KIND;
use super::{Argument, Binding, Call, PAYLOAD, Promise, type_index};
use crate::native::{E, Flag, Routine, Word};

/// Fails unless the value has one of these type indices.
pub(super) fn require_kind<'a>(e: E<'a>, parameters: [Word<'a>; 3], kinds: &[Index::Type]) {
    let index = type_index(parameters[2]);
    let fits = kinds.iter().map(|&kind| index.eq(i64::from(kind))).reduce(|a, b| a | b);
    e.ret_unless(fits.expect("some kind fits"), || e.call(&WRONG_KIND, parameters));
}

pub(super) fn bind(call: Word, argument: Word, value: Word) {
    (call.get(Call::Frame) + argument.get(Argument::Binding)).set(Binding::Value, value);
}

/// Whether the promise's divisor divides a number, found without dividing: multiplying by the
/// inverse and rotating maps the multiples, and only them, onto the lowest numbers.
pub(super) fn is_multiple<'a>(promise: Word<'a>, value: Word<'a>) -> Flag<'a> {
    let quotient = value.abs() * promise.get(Promise::Inverse);
    quotient
        .rotate_right(promise.get(Promise::TrailingZeros))
        .le_unsigned(promise.get(Promise::MaxQuotient))
}

/// Checks an integer against a promise that is not a product. The first use of a symbol binds it.
pub(super) fn check_promise<'a>(e: E<'a>, call: Word<'a>, promise: Word<'a>, value: Word<'a>) {
    let place = || promise.follow(Promise::Place);
    let within = value.ge(promise.get(Promise::Min)) & value.le(promise.get(Promise::Max));
    e.require(within, ErrorKind::Value, "%s must be %s, but is %lld", || {
        [place(), promise.follow(Promise::Expected), value]
    });
    let symbol = promise.get(Promise::Symbol);
    e.when(symbol.ge(0), || {
        let binding = call.get(Call::Frame) + symbol;
        let owner = binding.get(Binding::Owner);
        let first_use = || {
            let message = "%s must be a multiple of %lld, but is %lld";
            e.require(is_multiple(promise, value), ErrorKind::Value, message, || {
                [place(), promise.get(Promise::Divisor), value]
            });
            binding.set(Binding::Value, value);
            binding.set(Binding::Owner, promise);
        };
        e.if_else(owner.eq(0), first_use, || {
            let bound = binding.get(Binding::Value);
            let message = "%s must equal %s, which is %lld, but is %lld";
            e.require(value.eq(bound), ErrorKind::Value, message, || {
                [place(), owner.follow(Promise::Place), bound, value]
            });
        });
    });
}

pub(super) fn require_aligned<'a>(e: E<'a>, argument: Word<'a>, address: Word<'a>) {
    let alignment = argument.get(Argument::Alignment);
    let message = "argument `%s` must be aligned to %lld bytes, but its address is %#llx";
    e.require((address & (alignment - 1)).eq(0), ErrorKind::Value, message, || {
        [argument.follow(Argument::Name), alignment, address]
    });
}

/// Notes the argument's memory for the simulator, and its `DLTensor` or 0.
pub(super) fn set_region<'a>(
    call: Word,
    argument: Word<'a>,
    [start, bytes, tensor]: [Word<'a>; 3],
) {
    let region = call.get(Call::Frame) + argument.get(Argument::Region);
    region.store(offset_of!(MemoryRegion, start), start);
    region.store(offset_of!(MemoryRegion, bytes), bytes);
    region.store(offset_of!(MemoryRegion, name), argument.follow(Argument::Name));
    region.store(offset_of!(MemoryRegion, flags), argument.get(Argument::RegionFlags) + tensor);
}

/// An integer or boolean scalar, a symbol or a constant.
pub(crate) static INTEGER: Routine = Routine::new("check_integer", |e| {
    let parameters @ [call, argument, any] = e.parameters();
    let (promise, value) = (argument.follow(Argument::Promises), any.load(PAYLOAD));
    e.when_cold(type_index(any).eq(i64::from(Index::kTVMFFIBigInt)), || {
        let words = offset_of!(BigIntObject, words);
        let fits = argument.get(Argument::Unsigned).ne(0)
            & value.load(offset_of!(BigIntObject, length)).eq(2)
            & value.load(words + 8).eq(0);
        e.require(fits, ErrorKind::Value, "%s must be %s, but has more than 63 bits", || {
            [promise.follow(Promise::Place), promise.follow(Promise::Expected)]
        });
        bind(call, argument, value.load(words));
        e.ret(0);
    });
    require_kind(e, parameters, &[Index::kTVMFFIInt, Index::kTVMFFIBool]);
    check_promise(e, call, promise, value);
    bind(call, argument, value);
});

/// A float scalar. Its binding is an `f64`.
pub(crate) static FLOAT: Routine = Routine::new("check_float", |e| {
    let parameters @ [call, argument, any] = e.parameters();
    require_kind(e, parameters, &[Index::kTVMFFIFloat, Index::kTVMFFIInt, Index::kTVMFFIBool]);
    let value = any.load(PAYLOAD);
    let converted = e.builder().ins().fcvt_from_sint(F64, value.value);
    let converted = e.wrap(e.builder().ins().bitcast(I64, MemFlagsData::new(), converted));
    let is_float = type_index(any).eq(i64::from(Index::kTVMFFIFloat));
    bind(call, argument, is_float.select(value, converted));
});

/// A raw pointer or a stream.
pub(crate) static ADDRESS: Routine = Routine::new("check_address", |e| {
    let parameters @ [call, argument, any] = e.parameters();
    require_kind(e, parameters, &[Index::kTVMFFIOpaquePtr, Index::kTVMFFIInt, Index::kTVMFFINone]);
    let address = type_index(any).eq(i64::from(Index::kTVMFFINone)).select(0, any.load(PAYLOAD));
    require_aligned(e, argument, address);
    bind(call, argument, address);
    set_region(call, argument, [address, e.word(0), e.word(0)]);
});

pub(crate) static NONE: Routine =
    Routine::new("check_none", |e| require_kind(e, e.parameters(), &[Index::kTVMFFINone]));

/// A tuple. Its binding is the address of its items.
pub(crate) static TUPLE: Routine = Routine::new("check_tuple", |e| {
    let parameters @ [call, argument, any] = e.parameters();
    require_kind(e, parameters, &[Index::kTVMFFIArray, Index::kTVMFFIList]);
    let array = any.load(PAYLOAD);
    let length = array.load(offset_of!(ArrayObject, items.size));
    let expected = argument.get(Argument::Length);
    let message = "argument `%s` must have length %lld, but has length %lld";
    e.require(length.eq(expected), ErrorKind::Type, message, || {
        [argument.follow(Argument::Name), expected, length]
    });
    bind(call, argument, array.load(offset_of!(ArrayObject, items.data)));
});

/// Rounds the bits of an `f64` to a narrower float, given its width, its fraction's bits, the
/// exponent of its least normal number and the code that too large a magnitude gets.
pub(crate) static NARROW: Routine = Routine::new("narrow", |e| {
    let [bits, width, fraction, least, overflow] = e.parameters();
    let sign = e.word(1) << (width - 1);
    let magnitude = bits & i64::MAX;
    e.ret_if(magnitude.gt(f64::INFINITY.to_bits() as i64), sign - 1);
    let exact = (magnitude >> 52) - 1023;
    let exponent = exact.max(least);
    let significand = (magnitude & ((1 << 52) - 1)) | (1 << 52);
    let dropped = (exponent - exact - fraction + 52).min(62);
    let to_even = (e.word(1) << (dropped - 1)) - 1 + ((significand >> dropped) & 1);
    // A carry out of the fraction lands in the exponent, as it should.
    let code = ((exponent - least) << fraction) + ((significand + to_even) >> dropped);
    e.ret(code.min(overflow) | bits.lt(0).select(sign, 0));
});
