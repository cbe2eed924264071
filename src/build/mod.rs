//! Building a bundle of many functions, with its header and its CMake and pkg-config files.
//!
//! A [`Recipe`] is a TOML manifest, as `ferrocute build` takes it. From a `build.rs`:
//!
//! ```no_run
//! use ferrocute::build::{Recipe, Settings};
//!
//! let recipe = Recipe::read("gemm.toml")?;
//! recipe.compile(&Settings::default())?.write(std::env::var("OUT_DIR")?)?;
//! println!("cargo::rerun-if-changed=gemm.toml");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Package::new`] makes the same files of functions that you compiled yourself.

mod library;
mod package;
mod recipe;
mod toml;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::{iter, thread};

use ferrocute_aot::{BundleError, Declaration, Machine};
use ferrocute_ir::Arch;
use itertools::Itertools;

pub use self::package::{Export, Package};
pub use self::recipe::Recipe;
use self::recipe::{Source, Variant};
use crate::{Compiled, Options};
#[doc(hidden)]
pub use ferrocute_kernels::operation::Constant as Value;

/// Python recurses while it traces, and expects the stack of a main thread.
const STACK_BYTES: usize = 64 << 20;

/// Why a bundle cannot be built.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something in a manifest is wrong, or does not compile.
    #[error("{}:{line}: {problem}", path.display())]
    Manifest {
        /// The manifest.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// What is wrong.
        problem: String,
    },
    /// A package's name cannot be part of its files' names.
    #[error(
        "{0:?} cannot name a bundle: use up to 200 ASCII letters, digits, `_` and `-`, not \
         starting with `-`"
    )]
    Name(String),
    /// The functions do not make a bundle, or a file cannot be read or written.
    #[error(transparent)]
    Bundle(#[from] BundleError),
    /// The system would not start a thread.
    #[error("cannot start a thread: {0}")]
    Thread(#[source] std::io::Error),
}

/// How to compile a [`Recipe`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// The assembler and the cache. Its target and its machine are not used.
    pub options: Options,
    /// Architectures in place of the manifest's `targets` at its top, unless this is empty.
    pub targets: Vec<Arch>,
    /// The host's processor, in place of the manifest's.
    pub machine: Option<Machine>,
    /// How many functions are compiled at once. By default, one for each core.
    pub jobs: Option<NonZeroUsize>,
    /// Compiles Python functions. The `ferrocute` package's command has one.
    #[doc(hidden)]
    pub python: Option<PythonCompiler>,
}

#[doc(hidden)]
pub type PythonCompiler = fn(&PythonJob) -> Result<Compiled, String>;

/// One variant of a Python function, for one target.
#[doc(hidden)]
#[derive(Debug)]
#[non_exhaustive]
pub struct PythonJob<'a> {
    pub file: &'a Path,
    pub attribute: &'a str,
    pub declaration: &'a Declaration,
    pub constants: &'a [(String, Value)],
    /// The arguments of a class's constructor.
    pub init: &'a [(String, Value)],
    pub arch: Arch,
    pub machine: Machine,
}

/// A variant that has just been compiled for one target.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// How many are done, this one included.
    pub done: usize,
    /// How many there are.
    pub total: usize,
    /// The function's name.
    pub function: &'a str,
    /// The result.
    pub compiled: &'a Compiled,
}

struct Job<'a> {
    function: usize,
    variant: &'a Variant,
    arch: Arch,
}

impl Recipe {
    /// Compiles every variant for each of its targets, in parallel. No GPU is needed, and the
    /// result does not depend on the one that is there.
    pub fn compile(&self, settings: &Settings) -> Result<Package, Error> {
        self.compile_reporting(settings, |_| {})
    }

    /// Compiles as [`Recipe::compile`] does, and calls `report` on this thread as each variant is
    /// done.
    pub fn compile_reporting(
        &self,
        settings: &Settings,
        report: impl FnMut(Progress),
    ) -> Result<Package, Error> {
        let jobs = self.jobs(settings)?;
        let outcomes = self.run(&jobs, settings, report)?;
        let exports = self.functions.iter().map(|it| Export::new(&it.name, []).with_doc(&it.doc));
        let mut exports: Vec<_> = exports.collect();
        // Jobs start in order, so the first that fails is the same on every run.
        for (job, outcome) in jobs.iter().zip(outcomes) {
            let export = &mut exports[job.function];
            let compiled = outcome.expect("the earlier jobs have run").map_err(|problem| {
                let problem = format!("function `{}` for {}: {problem}", export.name, job.arch);
                self.fault(job.variant.line, problem)
            });
            export.variants.push(compiled?);
        }
        Package::new(&self.name, &exports).map_err(|error| {
            let Error::Bundle(BundleError::Function { name, .. }) = &error else { return error };
            let function = self.functions.iter().find(|function| function.name == *name);
            self.fault(function.map_or(1, |function| function.line), error.to_string())
        })
    }

    fn fault(&self, line: usize, problem: String) -> Error {
        Error::Manifest { path: self.path.clone(), line, problem }
    }

    fn jobs(&self, settings: &Settings) -> Result<Vec<Job<'_>>, Error> {
        let common = if settings.targets.is_empty() { &self.targets } else { &settings.targets };
        let mut jobs = Vec::new();
        for (index, function) in self.functions.iter().enumerate() {
            let mut seen = Vec::new();
            for variant in &function.variants {
                if matches!(variant.source, Source::Python { .. }) && settings.python.is_none() {
                    let problem = format!(
                        "`{}` is a Python function, which only the command of the `ferrocute` \
                         Python package compiles: run `python -m ferrocute build`",
                        function.name
                    );
                    return Err(self.fault(variant.line, problem));
                }
                // A GPU runs the PTX of older targets too, so the newest must be tried first.
                let targets = variant.targets.as_ref().unwrap_or(common);
                for &arch in targets.iter().sorted().rev().dedup() {
                    if seen.contains(&(&variant.signature, arch)) {
                        let problem = format!(
                            "no call could reach this variant for {arch}: an earlier one has its \
                             signature, {}",
                            variant.signature
                        );
                        return Err(self.fault(variant.line, problem));
                    }
                    seen.push((&variant.signature, arch));
                    jobs.push(Job { function: index, variant, arch });
                }
                let limit = ferrocute_aot::Export::MAX_PROGRAMS;
                if seen.len() > limit {
                    let problem =
                        format!("a function's variants have at most {limit} targets in all");
                    return Err(self.fault(variant.line, problem));
                }
            }
        }
        Ok(jobs)
    }

    /// The outcome of each job. None starts after one has failed.
    fn run(
        &self,
        jobs: &[Job],
        settings: &Settings,
        mut report: impl FnMut(Progress),
    ) -> Result<Vec<Option<Result<Compiled, String>>>, Error> {
        let threads = settings.jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from);
        let (next, mut outcomes) = (AtomicUsize::new(0), vec![None; jobs.len()]);
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            for _ in 0..threads.min(jobs.len()) {
                let (sender, next) = (sender.clone(), &next);
                let work = move || {
                    let indices = iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    indices.take_while(|&index| index < jobs.len()).try_for_each(|index| {
                        let outcome = self.compile_one(&jobs[index], settings);
                        if outcome.is_err() {
                            next.store(jobs.len(), Ordering::Relaxed);
                        }
                        sender.send((index, outcome)).ok()
                    })
                };
                let builder = thread::Builder::new().stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, work).map_err(Error::Thread)?;
            }
            drop(sender);
            for (done, (index, outcome)) in (1..).zip(receiver) {
                if let Ok(compiled) = &outcome {
                    let function = &self.functions[jobs[index].function].name;
                    report(Progress { done, total: jobs.len(), function, compiled });
                }
                outcomes[index] = Some(outcome);
            }
            Ok(outcomes)
        })
    }

    fn compile_one(&self, job: &Job, settings: &Settings) -> Result<Compiled, String> {
        let Variant { source, declaration, signature, constants, init, .. } = job.variant;
        let (arch, machine) = (job.arch, settings.machine.or(self.machine).unwrap_or_default());
        let compiled = match source {
            Source::Library(kernel) => {
                let options = Options { arch: Some(arch), machine, ..settings.options.clone() };
                library::compile(kernel, signature, constants, options)?
            }
            Source::Python { file, attribute } => {
                let job =
                    PythonJob { file, attribute, declaration, constants, init, arch, machine };
                settings.python.expect("that was checked")(&job)?
            }
        };
        let found = compiled.signature();
        let [ours, theirs] = [found, signature].map(|it| it.arguments().iter().map(|it| &it.name));
        let result = declaration.result.or(found.result());
        if ours.ne(theirs) || found.result() != result {
            return Err(format!("its signature is given as {signature}, but it is {found}"));
        }
        Ok(compiled)
    }
}
