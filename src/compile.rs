//! From a host function to machine code.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ferrocute_aot::{Bundle, BundleError, DeviceCode, HostCode, Machine, Signature, Usage};
use ferrocute_cute::{Argument, Program, Scalar};
use ferrocute_ir::{Arch, Code, Diagnostic, Location};
use ferrocute_ptx::{Assembler, Resources};
use serde::{Deserialize, Serialize};

use crate::assemble::Started;
use crate::cache::{Cache, Caching};
use crate::host_function::{HostFunction, Specs};
use crate::load::{self, Function, Library, local_arch};

/// How to compile. An [`Arch`] converts to the options that set only the target.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The target. By default `FERROCUTE_ARCH` or `CUTE_DSL_ARCH`, else the local GPU, else
    /// `sm_80`, whose PTX every later GPU runs.
    pub arch: Option<Arch>,
    /// The processor of the host code. By default, this one.
    pub machine: Machine,
    /// How `ptxas` is run.
    pub assembler: ferrocute_ptx::Options,
    /// Folders in which to look for `ptxas` before the usual places.
    pub assembler_folders: Vec<PathBuf>,
    /// Where compiled functions are kept for later processes.
    pub cache: Caching,
}

impl From<Arch> for Options {
    fn from(arch: Arch) -> Self {
        Options { arch: Some(arch), ..Options::default() }
    }
}

impl Options {
    /// The target that these options give here and now.
    pub fn target(&self) -> Result<Arch, Diagnostic> {
        if let Some(arch) = self.arch {
            return Ok(arch);
        }
        for name in ["FERROCUTE_ARCH", "CUTE_DSL_ARCH"] {
            if let Some(setting) = std::env::var_os(name).filter(|setting| !setting.is_empty()) {
                return setting.to_string_lossy().parse().map_err(|mut error: Diagnostic| {
                    error.message = format!("{name}: {}", error.message);
                    error
                });
            }
        }
        Ok(local_arch().unwrap_or(Arch::Sm80))
    }
}

/// Where the time of one compilation went.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// Running the host function and the kernels' source, and the passes.
    pub trace: Duration,
    /// Hashing the program, and reading or writing its entry in the cache.
    pub cache: Duration,
    /// Placing values and writing PTX.
    pub emit: Duration,
    /// Generating the host code, while the assembler runs.
    pub host: Duration,
    /// From the start of `ptxas` until both it and the host code are done.
    pub assemble: Duration,
}

/// A compiled function. It can be exported and loaded any number of times.
#[derive(Clone, Debug)]
pub struct Compiled {
    name: String,
    output: Output,
    is_from_cache: bool,
    timings: Timings,
}

/// What the backends make of a program, and the cache keeps.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Output {
    host: HostCode,
    device: DeviceCode,
    resources: Vec<Resources>,
    warnings: Vec<String>,
}

/// A function halfway through [`compile_with`]: its source has run. The other half needs nothing of
/// the caller's, so it can run on any thread.
#[derive(Clone, Debug)]
pub struct Traced {
    name: String,
    program: Program,
    arch: Arch,
    options: Options,
    time: Duration,
}

/// Compiles a host function for arguments that keep the promises of `specs`, a tuple with one for
/// each parameter. No GPU is needed.
///
/// ```
/// use ferrocute::prelude::*;
///
/// #[kernel]
/// fn fill(out: Tensor) {
///     let index = block_idx().x * 128 + thread_idx().x;
///     if index < out.size() {
///         out.set(index, index);
///     }
/// }
///
/// #[host]
/// fn count(out: Tensor) {
///     fill(out).launch(out.size().ceil_div(128), 128, Stream::current());
/// }
///
/// let out = TensorSpec::row_major(DType::I32, [SymInt::new().named("n")]);
/// let compiled = compile(count, (out,), Arch::Sm80)?;
/// assert_eq!(compiled.signature().to_string(), "(out: i32[n]:[1])");
/// # Ok::<(), Diagnostic>(())
/// ```
#[track_caller]
pub fn compile<F: HostFunction<Parameters>, Parameters>(
    function: F,
    specs: impl Specs,
    options: impl Into<Options>,
) -> Result<Compiled, Diagnostic> {
    let specs = specs.into_specs();
    let signature = |name: &dyn Fn(usize) -> String| {
        let named = specs.iter().enumerate().map(|(index, spec)| (name(index), spec.clone()));
        Signature::new(named).map_err(|error| Diagnostic::new(Code::Value, error.to_string()))
    };
    // A closure has no such name, and may call a `#[host]` function with other arguments.
    let path = std::any::type_name::<F>().split('<').next().unwrap_or_default();
    let name = path.rsplit("::").next().unwrap_or_default();
    let numbered = signature(&|index| format!("arg{index}"))?;
    let line = Location::caller();
    let mut traced = Traced::new("function", numbered, options, |arguments| {
        ferrocute_cute::set_line(line);
        ferrocute_cute::expect_host_function(name);
        function.call(arguments)
    })?;

    let program = &mut traced.program;
    if let Some(parameters) = program.names {
        let named = signature(&|index| parameters[index].to_owned())?;
        program.signature =
            program.signature.result().into_iter().fold(named, Signature::returning);
        traced.name = symbol_name(name);
    }
    traced.compile()
}

/// Compiles a host function whose arguments are known only when the program runs.
pub fn compile_with(
    name: &str,
    signature: Signature,
    options: impl Into<Options>,
    function: impl FnOnce(Vec<Argument>) -> Option<Scalar>,
) -> Result<Compiled, Diagnostic> {
    Traced::new(name, signature, options, function)?.compile()
}

impl Traced {
    /// Runs `function` on the fake arguments that the signature describes.
    pub fn new(
        name: &str,
        signature: Signature,
        options: impl Into<Options>,
        function: impl FnOnce(Vec<Argument>) -> Option<Scalar>,
    ) -> Result<Self, Diagnostic> {
        let options = options.into();
        let (arch, start) = (options.target()?, Instant::now());
        let program = ferrocute_cute::trace(signature, arch, function)?;
        Ok(Traced { name: symbol_name(name), program, arch, options, time: start.elapsed() })
    }

    /// Takes its code from the cache, or generates it.
    pub fn compile(self) -> Result<Compiled, Diagnostic> {
        let Traced { program, arch, options, .. } = &self;
        let mut warnings = program.warnings.clone();
        let assembler = match program.module.kernels.is_empty() {
            true => None,
            false => find_assembler(options, &mut warnings)?,
        };

        let start = Instant::now();
        let entry = options.cache.resolve()?.and_then(|cache| {
            let assembler = assembler.as_ref().map(|assembler| (assembler, &options.assembler));
            Some((cache.key(program, (*arch, options.machine), assembler)?, cache))
        });
        let found = entry.as_ref().and_then(|(key, cache)| cache.read(*key));
        let mut timings =
            Timings { trace: self.time, cache: start.elapsed(), ..Timings::default() };

        let is_from_cache = found.is_some();
        let mut output = found.map_or_else(|| self.generate(assembler, &mut timings), Ok)?;
        if let Some((key, cache)) = entry.filter(|_| !is_from_cache) {
            let start = Instant::now();
            warnings.extend(cache.write(key, &output).err().and_then(|it| unwritable(&cache, &it)));
            timings.cache += start.elapsed();
        }
        output.warnings.extend(warnings);
        Ok(Compiled { name: self.name, output, is_from_cache, timings })
    }

    fn generate(
        &self,
        assembler: Option<Assembler>,
        timings: &mut Timings,
    ) -> Result<Output, Diagnostic> {
        let Traced { program, arch, options, .. } = self;
        let mut clock = Instant::now();
        let mut elapsed = || std::mem::replace(&mut clock, Instant::now()).elapsed();
        let mut started = Started::emit(&program.module, *arch)?;
        timings.emit = elapsed();

        if let Some(assembler) = &assembler {
            started.assemble(assembler, &options.assembler)?;
        }
        elapsed();
        let host = HostCode::compile_for(options.machine, &program.signature, &program.module)?;
        timings.host = elapsed();
        let (ptx, cubin) = started.finish()?;
        timings.assemble = if cubin.is_some() { timings.host + elapsed() } else { Duration::ZERO };

        let (cubin, resources, mut warnings) =
            cubin.map(|it| (Some(it.bytes), it.kernels, it.warnings)).unwrap_or_default();
        warnings.extend(resources.iter().filter(|it| it.spill_store_bytes > 0).map(|it| {
            let (name, bytes) = (&it.name, it.spill_store_bytes);
            format!("kernel {name} ran out of registers, and spills {bytes} bytes to local memory")
        }));
        let mut device = DeviceCode::new(*arch, ptx, cubin);
        device.usage = resources.iter().map(|it| (it.name.clone(), usage(it))).collect();
        Ok(Output { host, device, resources, warnings })
    }
}

impl Compiled {
    /// The name under which it is loaded, and by default exported.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What each call is checked against.
    pub fn signature(&self) -> &Signature {
        self.output.host.signature()
    }

    /// Its target.
    pub fn arch(&self) -> Arch {
        self.output.device.arch
    }

    /// The PTX of its kernels.
    pub fn ptx(&self) -> &str {
        &self.output.device.ptx
    }

    /// The machine code of its kernels, if it has any and there was an assembler.
    pub fn cubin(&self) -> Option<&[u8]> {
        self.output.device.cubin.as_deref()
    }

    /// The registers and local memory of each kernel, as the assembler reported them.
    pub fn resources(&self) -> &[Resources] {
        &self.output.resources
    }

    /// What the user should know: the tracer's and the assembler's warnings, that there was no
    /// assembler, or that the cache cannot be written.
    pub fn warnings(&self) -> &[String] {
        &self.output.warnings
    }

    /// Whether it came from the cache, so that no code was generated.
    pub fn is_from_cache(&self) -> bool {
        self.is_from_cache
    }

    /// Where the time went.
    pub fn timings(&self) -> Timings {
        self.timings
    }

    pub(crate) fn code(&self) -> (&HostCode, &DeviceCode) {
        (&self.output.host, &self.output.device)
    }

    /// The bundle that holds it as `__tvm_ffi_NAME`.
    pub fn bundle(&self, name: &str) -> Result<Bundle, BundleError> {
        Bundle::new(name, &self.output.host, &self.output.device)
    }

    /// Writes that bundle as a `.so`, a `.o` or a `.a`, as the path ends.
    pub fn export(&self, path: impl AsRef<Path>, name: &str) -> Result<(), BundleError> {
        self.bundle(name)?.write(path)
    }

    /// Loads it into this process.
    ///
    /// # Safety
    /// Nothing checks a program's indices at run time, except on the simulator. For every call that
    /// keeps the signature, the program must stay inside its tensors.
    #[allow(unsafe_code)]
    pub unsafe fn load(&self) -> Result<Function, load::Error> {
        // SAFETY: the caller vouches for the program, and the rest of the bundle is ours.
        unsafe { Library::new(&self.bundle(&self.name)?) }?.function(&self.name)
    }
}

fn usage(resources: &Resources) -> Usage {
    let mut usage = Usage::default();
    usage.registers = resources.registers;
    usage.stack_bytes = resources.stack_bytes;
    usage.spill_store_bytes = resources.spill_store_bytes;
    usage.spill_load_bytes = resources.spill_load_bytes;
    usage
}

/// The warning about a cache that cannot be written, once in a process.
fn unwritable(cache: &Cache, error: &std::io::Error) -> Option<String> {
    static IS_TOLD: AtomicBool = AtomicBool::new(false);
    (!IS_TOLD.swap(true, Ordering::Relaxed)).then(|| {
        format!(
            "cannot store the compiled function in {}: {error}; set FERROCUTE_CACHE_DIR, or \
             FERROCUTE_CACHE=0",
            cache.folder().display()
        )
    })
}

fn find_assembler(
    options: &Options,
    warnings: &mut Vec<String>,
) -> Result<Option<Assembler>, Diagnostic> {
    let search = Assembler::find(&options.assembler_folders)?;
    // Nothing is searched if the user asked for no assembler.
    if search.assembler.is_none() && !search.searched.is_empty() {
        warnings.push(
            "ptxas was not found, so the bundle holds PTX alone and the driver assembles it at the \
             first launch; install the nvidia-cuda-nvcc wheel, or set FERROCUTE_PTXAS"
                .to_owned(),
        );
    }
    Ok(search.assembler)
}

/// A name that a symbol can have.
fn symbol_name(name: &str) -> String {
    let plain = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    let plain: String = plain.take(Signature::MAX_NAME).collect();
    let trimmed = plain.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    if trimmed.is_empty() { "function" } else { trimmed }.to_owned()
}
