//! Finding the simulator, for a call that has no CUDA tensor.

use std::mem::offset_of;

use ferrocute_ffi::{Context, ErrorKind};

use super::driver::CONNECT;
use super::entry::RTLD_NOW;
use super::message::names;
use super::tensor::{CPU, CUDA};
use super::{Argument, Call, Driver, Name, Resolved, found, gpu_driver, simulated_driver};
use crate::native::{E, Field, Routine, Word};

const LOOKUP: &str = "ferrocute_sim_lookup";

/// Sends the call to the simulator if that is switched on. If not, CPU tensors are an error.
pub(super) static CHOOSE_SIMULATOR: Routine = Routine::new("choose_simulator", |e| {
    let [call] = e.parameters();
    let owner = call.get(Call::DeviceOwner);
    let given = call.get(Call::Context).load(offset_of!(Context, simulator));
    let known = given.ne(0).select(given, found(e).acquire(Resolved::Simulator));
    // A search takes the dynamic linker's lock, so calls with raw pointers alone give it up once
    // they have run on a GPU.
    let has_run = gpu_driver(e).acquire(Driver::Ready);
    e.when(known.eq(0) & (owner.ne(0) | has_run.eq(0)), || {
        e.propagate(e.call(&SEARCH, [call]));
    });
    let lookup = given.ne(0).select(given, found(e).acquire(Resolved::Simulator));
    let enabled = e.variable(0);
    e.when(lookup.ne(0), || {
        let is_enabled = e.call_at(lookup, [e.text("ferrocuteSimEnabled")]);
        e.when(is_enabled.ne(0), || enabled.set(e.call_at(is_enabled, []).int()));
    });
    e.when(enabled.get().eq(0), || {
        let message = "argument `%s` must be on a CUDA device, but is on the CPU; to run on the \
                       simulator, set FERROCUTE_SIMULATE=1 or use `with ferrocute.simulate():`";
        e.require(owner.eq(0), ErrorKind::Value, message, || [owner.follow(Argument::Name)]);
        call.set(Call::DeviceType, CUDA);
        e.ret(0);
    });

    let driver = simulated_driver(e);
    call.set(Call::DeviceType, CPU);
    call.set(Call::Simulator, lookup);
    call.set(Call::Driver, driver);
    e.propagate(e.call(&CONNECT, [call]));
    let message = "this bundle has run on another simulator; load it again to use this one";
    e.require(driver.get(Driver::Simulator).eq(lookup), ErrorKind::Runtime, message, || []);
});

fn global_symbol<'a>(e: E<'a>, name: Word<'a>) -> Word<'a> {
    e.libc("dlsym", [e.word(0), name])
}

/// Sets [`Resolved::Simulator`] if there is one. It holds no lock, since it may wait for Python's.
static SEARCH: Routine = Routine::new("search_simulator", |e| {
    let [_] = e.parameters();
    let take = |lookup: Word| {
        e.when(lookup.ne(0), || {
            found(e).publish(Resolved::Simulator, lookup);
            e.ret(0);
        });
    };
    take(global_symbol(e, e.text(LOOKUP)));

    let switch = e.libc("secure_getenv", [e.text("FERROCUTE_SIMULATE")]);
    e.ret_if(switch.eq(0), 0);
    e.ret_if(e.libc("strcmp", [switch, e.text("1")]).int().ne(0), 0);
    let path = e.libc("secure_getenv", [e.text("FERROCUTE_SIMULATOR")]);
    let path = path.ne(0).select(path, e.text("libferrocute_sim.so"));
    let library = e.libc("dlopen", [path, e.word(RTLD_NOW)]);
    e.when(library.ne(0), || take(e.libc("dlsym", [library, e.text(LOOKUP)])));

    e.call(&IMPORT_PACKAGE, []);
    take(global_symbol(e, e.text(LOOKUP)));
    let message = "FERROCUTE_SIMULATE=1, but there is no simulator in the process, in %s or in \
                   the Python package `ferrocute`; set FERROCUTE_SIMULATOR to the path of \
                   libferrocute_sim.so";
    e.fail(ErrorKind::Runtime, message, &[path]);
});

/// Imports `ferrocute` if the process runs Python.
static IMPORT_PACKAGE: Routine = Routine::new("import_package", |e| {
    let list = [
        "Py_IsInitialized",
        "PyGILState_Ensure",
        "PyImport_ImportModule",
        "Py_DecRef",
        "PyErr_Clear",
        "PyGILState_Release",
    ];
    let (symbols, functions) = (names(e, &list.map(|name| (0, name))), e.stack(8 * list.len()));
    e.for_each(list.len() as i64, |index| {
        let function = global_symbol(e, (symbols + index * Name::SIZE).follow(Name::Text));
        e.ret_if(function.eq(0), 0);
        (functions + (index << 3)).store(0, function);
    });
    let [is_running, lock, import, release_object, clear_error, unlock] =
        std::array::from_fn(|index| move || functions.load(8 * index));
    e.ret_if(e.call_at(is_running(), []).int().eq(0), 0);
    let state = e.call_at(lock(), []);
    e.call_at(release_object(), [e.call_at(import(), [e.text("ferrocute")])]);
    e.call_at(clear_error(), []);
    e.call_at(unlock(), [state]);
});
