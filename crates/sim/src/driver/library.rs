//! Libraries, kernels and launches.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::context::{self, call};
use super::inject;
use super::memory::with_regions;
use super::status::{Code, Out, Outcome, write_output};
use crate::cooperative;
use crate::device::{self, DEFAULT_SHARED, DEVICE_COUNT};
use crate::error::{Error, ErrorKind};
use crate::launch::{Launch, PORTABLE_CLUSTER, Param};
use crate::module::{Kernel, Module};

/// A `CUlibrary` or a `CUkernel`. A library's kernels have the numbers that follow its own.
type Handle = usize;

#[derive(Clone)]
struct Entry {
    kernel: Kernel,
    /// The most dynamic shared memory that a launch on each device may ask for.
    max_dynamic: [u64; DEVICE_COUNT as usize],
    /// Whether a cluster on each device may be larger than every device allows.
    large_clusters: [bool; DEVICE_COUNT as usize],
}

struct Registry {
    next: Handle,
    libraries: BTreeMap<Handle, Vec<Entry>>,
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { next: 0x52_0000, libraries: BTreeMap::new() });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn stale(what: &str, handle: Handle) -> super::status::Failure {
    Code::InvalidHandle.because(format!("{handle:#x} is not a {what} of the simulator"))
}

impl Registry {
    fn entry(&mut self, kernel: Handle) -> Outcome<&mut Entry> {
        let library = self.libraries.range_mut(..kernel).next_back();
        let entry = library.and_then(|(library, entries)| entries.get_mut(kernel - library - 1));
        entry.ok_or_else(|| stale("kernel", kernel))
    }
}

/// # Safety
///
/// `pointer` is null or a C string that outlives the result.
pub unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Outcome<&'a CStr> {
    if pointer.is_null() {
        return Err(null(what));
    }
    // SAFETY: the caller promises a C string.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

/// The options tune the assembler and the loader, so they have no meaning here.
pub unsafe extern "C" fn load(
    out: Out<Handle>,
    code: *const c_char,
    _jit_options: *mut c_void,
    _jit_values: *mut c_void,
    _jit_count: c_uint,
    _library_options: *mut c_void,
    _library_values: *mut c_void,
    _library_count: c_uint,
) -> c_int {
    call(|| {
        inject::check("cuLibraryLoadData")?;
        // SAFETY: PTX ends with a NUL, and the headers of the binary formats contain one.
        let code = unsafe { text(code, "the code") }?.to_bytes();
        if code.starts_with(b"\x7fELF") || code.starts_with(b"\x50\xed\x55\xba") {
            return Err(Code::NoBinary.because("the simulator runs PTX, not cubins or fatbins"));
        }
        let module = Module::parse(&String::from_utf8_lossy(code))?;
        module.capability()?;
        let entry = |kernel: Kernel| {
            let max_dynamic = [DEFAULT_SHARED.saturating_sub(kernel.program().static_shared); _];
            Entry { kernel, max_dynamic, large_clusters: [false; _] }
        };
        let entries: Vec<_> = module.kernels().map(entry).collect();
        let mut registry = registry();
        let handle = registry.next;
        write_output(out, handle)?;
        registry.next += 1 + entries.len();
        registry.libraries.insert(handle, entries);
        device::record_load();
        Ok(())
    })
}

pub extern "C" fn unload(library: Handle) -> c_int {
    call(|| {
        registry().libraries.remove(&library).map(drop).ok_or_else(|| stale("library", library))
    })
}

pub unsafe extern "C" fn get_kernel(
    out: Out<Handle>,
    library: Handle,
    name: *const c_char,
) -> c_int {
    call(|| {
        inject::check("cuLibraryGetKernel")?;
        // SAFETY: the driver's interface takes a C string.
        let name = unsafe { text(name, "the kernel's name") }?.to_string_lossy();
        let registry = registry();
        let entries = registry.libraries.get(&library).ok_or_else(|| stale("library", library))?;
        match entries.iter().position(|entry| entry.kernel.name() == name) {
            Some(index) => write_output(out, library + 1 + index),
            None => Err(Code::NotFound.because(format!("the module has no kernel `{name}`"))),
        }
    })
}

/// A `CUfunction` has the number of its kernel.
pub extern "C" fn get_function(out: Out<Handle>, kernel: Handle) -> c_int {
    call(|| {
        context::current()?;
        registry().entry(kernel)?;
        write_output(out, kernel)
    })
}

pub extern "C" fn set_attribute(
    attribute: c_int,
    value: c_int,
    kernel: Handle,
    device: c_int,
) -> c_int {
    const MAX_DYNAMIC_SHARED: c_int = 8;
    const PREFERRED_CARVEOUT: c_int = 9;
    const NON_PORTABLE_CLUSTER: c_int = 14;
    call(|| {
        inject::check("cuKernelSetAttribute")?;
        let device = context::ordinal(device)? as usize;
        let mut registry = registry();
        let entry = registry.entry(kernel)?;
        match (attribute, value) {
            (MAX_DYNAMIC_SHARED, 0..) => {
                let capability = entry.kernel.module.capability()?;
                let shared = entry.kernel.program().static_shared + value as u64;
                let (name, most) = (entry.kernel.name(), device::max_shared(capability));
                if shared > most {
                    return Err(Code::InvalidValue.because(format!(
                        "kernel `{name}` needs {shared} bytes of shared memory; \
                         sm_{capability} allows {most}"
                    )));
                }
                entry.max_dynamic[device] = value as u64;
                Ok(())
            }
            (NON_PORTABLE_CLUSTER, _) => {
                entry.large_clusters[device] = value != 0;
                Ok(())
            }
            (PREFERRED_CARVEOUT, -1..=100) => Ok(()),
            _ => Err(Code::InvalidValue
                .because(format!("the simulator cannot set attribute {attribute} to {value}"))),
        }
    })
}

/// `CUlaunchAttribute`.
#[repr(C)]
struct Attribute {
    id: c_int,
    padding: u32,
    value: [u32; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct Config {
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    stream: usize,
    attributes: *const Attribute,
    attribute_count: c_uint,
}

const _: () = assert!(size_of::<Attribute>() == 72 && size_of::<Config>() == 56);

/// Takes the cluster and cooperation, and accepts the attributes that concern only caches and the
/// overlap of launches. A kernel ends before its launch returns, so its events need no record.
///
/// # Safety
///
/// `attribute` points to an attribute whose `id`, and the value that goes with it, are set.
unsafe fn read_attribute(attribute: *const Attribute, launch: &mut Launch) -> Outcome {
    const COOPERATIVE: c_int = 2;
    const CLUSTER: c_int = 4;
    // SAFETY: the caller promises these fields.
    unsafe {
        match (*attribute).id {
            0 | 1 | 3 | 5..=10 | 12 | 14 => {}
            COOPERATIVE => launch.is_cooperative = (*attribute).value[0] != 0,
            CLUSTER => launch.cluster = Some([0, 1, 2].map(|axis| (*attribute).value[axis])),
            id => return Err(Error::unsupported(format_args!("launch attribute {id}")).into()),
        }
    }
    Ok(())
}

fn null(what: &str) -> super::status::Failure {
    Code::InvalidValue.because(format!("{what} is null"))
}

/// A kernel and the shape of its launch, checked against its attributes on the current device.
///
/// # Safety
///
/// The configuration points to as many attributes as it says.
unsafe fn configure(config: Option<&Config>, kernel: Handle) -> Outcome<(Kernel, Launch)> {
    let config = config.ok_or_else(|| null("the launch's configuration"))?;
    let device = context::current()? as usize;
    let Entry { kernel, max_dynamic, large_clusters } = registry().entry(kernel)?.clone();
    let mut launch = Launch::new(config.grid, config.block).with_shared(config.shared_bytes);
    launch.stream = config.stream as u64;
    for i in 0..config.attribute_count as usize {
        if config.attributes.is_null() {
            return Err(null("the list of launch attributes"));
        }
        // SAFETY: the caller promises this many attributes.
        unsafe { read_attribute(config.attributes.add(i), &mut launch) }?;
    }
    let launch = launch.for_program(kernel.program());
    let (shared, max_dynamic) = (config.shared_bytes, max_dynamic[device]);
    let size = launch.cluster_size();
    let error = if u64::from(shared) > max_dynamic {
        Error::refused(format!(
            "it asks for {shared} bytes of dynamic shared memory, but its \
             CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES is {max_dynamic}"
        ))
    } else if size > PORTABLE_CLUSTER.into() && !large_clusters[device] {
        let message = format!(
            "a cluster of {size} blocks needs CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED"
        );
        Error::new(ErrorKind::InvalidCluster, message)
    } else {
        return Ok((kernel, launch));
    };
    Err(kernel.cannot_launch(error).into())
}

pub extern "C" fn max_active_blocks(
    out: Out<c_int>,
    kernel: Handle,
    threads: c_int,
    shared_bytes: usize,
) -> c_int {
    call(|| {
        let kernel = registry().entry(kernel)?.kernel.clone();
        let threads = u32::try_from(threads).ok().filter(|&threads| threads > 0);
        let threads =
            threads.ok_or_else(|| Code::InvalidValue.because("a block has no threads"))?;
        let shared = kernel.program().static_shared.saturating_add(shared_bytes as u64);
        let blocks = cooperative::blocks_that_fit(threads, shared, kernel.module.capability()?);
        write_output(out, blocks as c_int)
    })
}

/// A multiprocessor holds one block, and the device at least one cluster.
pub unsafe extern "C" fn max_active_clusters(
    out: Out<c_int>,
    kernel: Handle,
    config: Option<&Config>,
) -> c_int {
    call(|| {
        // SAFETY: the driver's interface takes a whole configuration.
        let (kernel, mut launch) = unsafe { configure(config, kernel) }?;
        let unnamed = "neither the configuration nor the kernel gives a cluster's dimensions";
        let cluster = launch.cluster.ok_or_else(|| Code::InvalidCluster.because(unnamed))?;
        launch.grid = cluster.map(|extent| extent.max(1));
        let checked = launch.check(kernel.program(), kernel.module.capability()?);
        checked.map_err(|error| kernel.cannot_launch(error))?;
        let clusters = device::multiprocessors() / launch.cluster_size() as u32;
        write_output(out, clusters.max(1) as c_int)
    })
}

pub unsafe extern "C" fn launch(
    config: Option<&Config>,
    kernel: Handle,
    params: *const *const u8,
    extra: *const c_void,
) -> c_int {
    call(|| {
        inject::check("cuLaunchKernelEx")?;
        // SAFETY: the driver's interface takes a whole configuration.
        let (kernel, launch) = unsafe { configure(config, kernel) }?;
        if !extra.is_null() {
            return Err(Error::unsupported("parameters passed in `extra`").into());
        }
        let values = kernel.program().params.iter().enumerate().map(|(i, place)| {
            // SAFETY: a list that is not null has a pointer for each of the kernel's parameters.
            let value = (!params.is_null()).then(|| unsafe { params.add(i).read() });
            let value = value.filter(|p| !p.is_null()).ok_or_else(|| null("a parameter"))?;
            // SAFETY: it points to a value of the parameter's size.
            Ok(Param::from(unsafe { std::slice::from_raw_parts(value, place.len()) }))
        });
        let values = values.collect::<Outcome<Vec<_>>>()?;
        Ok(with_regions(|memory| kernel.launch(&launch, &values, memory))?)
    })
}
