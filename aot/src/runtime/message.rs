//! Formatting: the messages of failures, and the host's `printf`.

use std::mem::offset_of;

use ferrocute_ffi::{Context, ErrorKind, TVMFFITypeIndex as Index};

use super::{Argument, Call, Mode, Name, Program, type_index};
use crate::Machine;
use crate::native::{Cell, E, Field, Routine, Target, Word};

/// A `va_list` whose arguments are consecutive words. Cranelift cannot make variadic calls.
fn va_list<'a>(e: E<'a>, values: Word) -> Word<'a> {
    // Both register areas are used up, so everything comes from the stack area.
    let list = e.stack(32);
    match e.machine {
        Machine::X86_64 => {
            list.store(0, 48 | (176 << 32));
            list.store(8, values);
            list.store(16, 0);
        }
        Machine::Aarch64 => {
            list.store(0, values);
            [8, 16, 24].into_iter().for_each(|offset| list.store(offset, 0));
        }
    }
    list
}

/// Describes a failure in the call's context, as its [`Mode`] asks. The format's first byte is the
/// [`ErrorKind`]; that of a message with several reasons is the highest of theirs.
pub(crate) static FAIL: Routine = Routine::new("fail", |e| {
    let [call, format, values] = e.parameters();
    let (kind, mode) = (format.load_u8(), call.get(Call::Mode));
    e.ret_if(mode.eq(Mode::Quiet as i64) & kind.ne(ErrorKind::Runtime as i64), -1);
    let (context, program) = (call.get(Call::Context), call.get(Call::Program));
    let (error, subject, heading) = (offset_of!(Context, error), e.stack(8), e.variable(0));
    let add_reason = || {
        context.store_i32(error, kind.max(context.load_i32(error)));
        subject.store(0, program.get(Program::Variant));
        heading.set(e.text("\n  variant %d: "));
    };
    e.if_else(mode.eq(Mode::Explaining as i64), add_reason, || {
        context.store_i32(error, kind);
        call.set(Call::Mode, Mode::Chosen as i64);
        call.set(Call::Written, 0);
        subject.store(0, program.follow(Program::Name));
        heading.set(e.text("%s: "));
    });
    call.set(Call::Reason, kind);
    let buffer = context.load(offset_of!(Context, message));
    let capacity = context.load(offset_of!(Context, message_capacity));
    for (format, values) in [(heading.get(), subject), (format + 1, values)] {
        let used = call.get(Call::Written);
        e.ret_if(capacity.le_unsigned(used), -1);
        let more =
            e.libc("vsnprintf", [buffer + used, capacity - used, format, va_list(e, values)]);
        call.set(Call::Written, used + more.int().max(0));
    }
    e.ret(-1);
});

/// Prints to the C stream whose variable is at `file`, and flushes it.
pub(crate) static PRINT: Routine = Routine::new("print", |e| {
    let [file, format, values] = e.parameters();
    let file = file.load(0);
    e.libc("vfprintf", [file, format, va_list(e, values)]);
    e.libc("fflush", [file]);
});

/// The text with this key among some [`Name`]s, or 0.
static LOOK_UP: Routine = Routine::new("look_up", |e| {
    let [names, count, key] = e.parameters();
    e.for_each(count, |index| {
        let name = names + index * Name::SIZE;
        e.ret_if(name.get(Name::Key).eq(key), name.follow(Name::Text));
    });
});

/// Puts a list of names in the function's table.
pub(super) fn names<'a>(e: E<'a>, names: &[(i64, &str)]) -> Word<'a> {
    let rows = names.iter().map(|&(key, text)| {
        vec![(Name::Key, Cell::Number(key)), (Name::Text, Cell::Text(text.to_owned()))]
    });
    let offset = e.table().rows(rows);
    e.address(Target::Table, offset)
}

/// The text that goes with a key, or 0.
pub(super) fn look_up<'a>(e: E<'a>, list: &[(i64, &str)], key: Word<'a>) -> Word<'a> {
    e.call(&LOOK_UP, [names(e, list), e.word(list.len() as i64), key])
}

/// Fails because a value is not the kind of thing that the argument must be.
pub(super) static WRONG_KIND: Routine = Routine::new("wrong_kind", |e| {
    let [_, argument, any] = e.parameters();
    let kinds = [
        (Index::kTVMFFINone, "None"),
        (Index::kTVMFFIInt, "an integer"),
        (Index::kTVMFFIBigInt, "an integer of more than 63 bits"),
        (Index::kTVMFFIBool, "a boolean"),
        (Index::kTVMFFIFloat, "a float"),
        (Index::kTVMFFIOpaquePtr, "a pointer"),
        (Index::kTVMFFIDataType, "a dtype"),
        (Index::kTVMFFIDevice, "a device"),
        (Index::kTVMFFIDLTensorPtr, "a tensor"),
        (Index::kTVMFFITensor, "a tensor"),
        (Index::kTVMFFIRawStr, "a string"),
        (Index::kTVMFFISmallStr, "a string"),
        (Index::kTVMFFIStr, "a string"),
        (Index::kTVMFFISmallBytes, "bytes"),
        (Index::kTVMFFIBytes, "bytes"),
        (Index::kTVMFFIFunction, "a function"),
        (Index::kTVMFFIArray, "a tuple"),
        (Index::kTVMFFIList, "a list"),
        (Index::kTVMFFIOpaquePyObject, "a Python object that TVM-FFI does not convert"),
    ];
    let index = type_index(any);
    let kind = look_up(e, &kinds.map(|(index, text)| (index.into(), text)), index);
    let (name, expected) = (argument.follow(Argument::Name), argument.follow(Argument::Kind));
    let message = "argument `%s` must be %s, but has TVM-FFI type index %d";
    e.require(kind.ne(0), ErrorKind::Type, message, || [name, expected, index]);
    e.fail(ErrorKind::Type, "argument `%s` must be %s, but is %s", &[name, expected, kind]);
});
