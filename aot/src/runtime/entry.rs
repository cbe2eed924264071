//! The exported functions, and how they find TVM-FFI.

use std::mem::offset_of;

use ferrocute_ffi::{Context, ErrorKind, TVMFFIByteArray};

use super::{Call, Mode, PAYLOAD, PRINT, Program, Resolved};
use crate::native::{E, Field, Routine, Target, Word};

pub(super) const RTLD_NOW: i64 = 2;
const RTLD_NOLOAD: i64 = 4;

/// The status, and the kind of error, of a call during which TVM-FFI's frontend raised an
/// exception.
const ALREADY_RAISED: i64 = -2;

/// `ferrocute_call_NAME`.
pub(crate) static PLAIN: Routine = Routine::new("call", |e| {
    let [context, arguments, count, result] = e.parameters();
    let call = e.stack(Call::SIZE as usize);
    call.set(Call::Context, context);
    call.set(Call::Record, e.address(Target::Record, 0));
    begin_program(e, call, 0, Mode::Chosen);
    e.ret(e.call(None, [call, arguments, count.int(), result]));
});

/// Makes a call ready for the body of the function's program with an index.
pub(crate) fn begin_program<'a>(e: E<'a>, call: Word<'a>, program: usize, mode: Mode) {
    call.set(Call::Program, e.address(Target::Program(program), 0));
    call.set(Call::Devices, e.address(Target::Devices(program), 0));
    call.set(Call::Mode, mode as i64);
    for field in [Call::DeviceOwner, Call::DeviceType, Call::DeviceId, Call::Simulator] {
        call.set(field, 0);
    }
}

/// `__tvm_ffi_NAME`.
pub(crate) static PACKED: Routine = Routine::new("packed", |e| {
    let [_, arguments, count, result] = e.parameters();
    let (context, message) = (e.stack(size_of::<Context>()), e.stack(Context::MESSAGE_CAPACITY));
    let get_stream = tvm_ffi(e, Resolved::GetStream, "TVMFFIEnvGetStream");
    context.store(offset_of!(Context, version), i64::from(Context::VERSION));
    context.store(offset_of!(Context, message), message);
    context.store(offset_of!(Context, message_capacity), Context::MESSAGE_CAPACITY as i64);
    context.store(offset_of!(Context, stream), 0);
    context.store(offset_of!(Context, get_stream), get_stream);
    context.store(offset_of!(Context, simulator), 0);
    let status = e.call(&PLAIN, [context, arguments, count, result]);
    e.ret_unless(status.eq(0), || {
        e.when(status.eq(ALREADY_RAISED), || e.ret(e.call(&RAISE, [status, e.text("")])));
        e.call(&RAISE, [context.load_i32(offset_of!(Context, error)), message])
    });

    e.ret_if(e.address(Target::Program(0), 0).get(Program::UnsignedResult).eq(0), 0);
    e.ret_if(result.load(PAYLOAD).ge(0), 0);
    let words = e.stack(16);
    words.store(0, result.load(PAYLOAD));
    words.store(8, 0);
    let make = tvm_ffi(e, Resolved::MakeBigInt, "TVMFFIBigIntFromByteArray");
    e.ret(e.call(&MAKE, [make, words, e.word(16), result]));
});

/// Lets the caller's signal handlers run, and gives the status that ends the call if one of them
/// raised an exception, or else 0. A caller of the plain entry offers that through its lookup.
pub(crate) static CHECK_SIGNALS: Routine = Routine::new("check_signals", |e| {
    let [call] = e.parameters();
    let context = call.get(Call::Context);
    let lookup = context.load(offset_of!(Context, simulator));
    e.when(lookup.ne(0), || {
        let check = e.call_at(lookup, [e.text(Context::CHECK_SIGNALS)]);
        e.ret_if(check.eq(0), 0);
        e.ret(e.call_at(check, []).int().eq(0).select(0, -1));
    });
    let getter = context.load(offset_of!(Context, get_stream));
    e.ret_if(getter.eq(0), 0);
    e.ret_if(getter.ne(tvm_ffi(e, Resolved::GetStream, "TVMFFIEnvGetStream")), 0);
    let flags = RTLD_NOW | RTLD_NOLOAD;
    let check = find(e, Resolved::CheckSignals, "libtvm_ffi.so", flags, "TVMFFIEnvCheckSignals");
    e.ret_if(check.eq(0), 0);
    e.ret(e.call_at(check, []).int().eq(0).select(0, ALREADY_RAISED));
});

/// `__tvm_ffi__metadata_NAME`.
pub(crate) static METADATA: Routine =
    Routine::new("metadata", |e| give_text(e, Program::Metadata, Program::MetadataLength));

/// `__tvm_ffi__doc_NAME`.
pub(crate) static DOC: Routine =
    Routine::new("doc", |e| give_text(e, Program::Doc, Program::DocLength));

fn give_text(e: E, text: Program, length: Program) {
    let [_, _, _, result] = e.parameters();
    let program = e.address(Target::Program(0), 0);
    let make = tvm_ffi(e, Resolved::MakeString, "TVMFFIStringFromByteArray");
    e.ret(e.call(&MAKE, [make, program.follow(text), program.get(length), result]));
}

/// Makes a result from bytes with one of TVM-FFI's functions, which may be missing.
static MAKE: Routine = Routine::new("make", |e| {
    let [make, data, size, result] = e.parameters();
    e.ret_unless(make.ne(0), || {
        let message = e.text("the result needs a function that this process's TVM-FFI lacks");
        e.call(&RAISE, [e.word(ErrorKind::Runtime as i64), message])
    });
    let bytes = e.stack(size_of::<TVMFFIByteArray>());
    bytes.store(offset_of!(TVMFFIByteArray, data), data);
    bytes.store(offset_of!(TVMFFIByteArray, size), size);
    e.ret(e.call_at(make, [bytes, result]));
});

/// Hands an error to TVM-FFI, or prints it if TVM-FFI is not in the process.
static RAISE: Routine = Routine::new("raise", |e| {
    let [kind, message] = e.parameters();
    let name =
        kind.eq(ErrorKind::Value as i64).select(e.text("ValueError"), e.text("RuntimeError"));
    let name = kind.eq(ErrorKind::Type as i64).select(e.text("TypeError"), name);
    let name = kind.eq(ALREADY_RAISED).select(e.text("EnvErrorAlreadySet"), name);
    let set_raised = tvm_ffi(e, Resolved::SetRaised, "TVMFFIErrorSetRaisedFromCStr");
    e.ret_unless(set_raised.ne(0), || {
        let values = e.stack(16);
        values.store(0, name);
        values.store(8, message);
        e.call(&PRINT, [e.import("stderr"), e.text("%s: %s\n"), values]);
        e.word(-1)
    });
    e.call_at(set_raised, [name, message]);
    e.ret(-1);
});

/// A function of TVM-FFI, or 0. A weak symbol misses a library that is loaded after the bundle, or
/// privately, so it is searched for too.
fn tvm_ffi<'a>(e: E<'a>, cache: Resolved, name: &'static str) -> Word<'a> {
    let function = e.variable(e.import(name));
    e.when_cold(function.get().eq(0), || {
        function.set(find(e, cache, "libtvm_ffi.so", RTLD_NOW | RTLD_NOLOAD, name));
    });
    function.get()
}

/// A function of the C library's mathematics, which few programs need and so none links.
pub(crate) fn find_in_libm<'a>(e: E<'a>, cache: Resolved, name: &str) -> Word<'a> {
    let function = find(e, cache, "libm.so.6", RTLD_NOW, name);
    let message = format!("cannot find {name} in libm.so.6");
    e.require(function.ne(0), ErrorKind::Runtime, &message, || []);
    function
}

fn find<'a>(e: E<'a>, cache: Resolved, library: &str, flags: i64, name: &str) -> Word<'a> {
    let cache = e.address(Target::Globals, cache.offset());
    e.call(&FIND, [cache, e.text(library), e.word(flags), e.text(name)])
}

/// A symbol of the process, else of a library, else 0. Threads that race store the same word.
static FIND: Routine = Routine::new("find", |e| {
    let [cache, library, flags, name] = e.parameters();
    let known = cache.load(0);
    e.ret_if(known.ne(0), known);
    let symbol = e.variable(e.libc("dlsym", [e.word(0), name]));
    e.when(symbol.get().eq(0), || {
        let library = e.libc("dlopen", [library, flags]);
        e.ret_if(library.eq(0), 0);
        symbol.set(e.libc("dlsym", [library, name]));
    });
    cache.store(0, symbol.get());
    e.ret(symbol.get());
});
