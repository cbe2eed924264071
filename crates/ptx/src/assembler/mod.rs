//! Runs `ptxas`, the assembler that turns PTX into a cubin.

mod find;
mod report;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use ferrocute_ir::{Arch, Code, Diagnostic};
use tempfile::TempDir;

pub use find::Search;
pub use report::Resources;

// `ptxas` records its arguments in the cubin, so it runs in a folder of its own, on fixed names.
const INPUT: &str = "module.ptx";
const OUTPUT: &str = "module.cubin";
const LOG: &str = "log";

/// An installed `ptxas`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assembler {
    path: PathBuf,
}

/// The release of an [`Assembler`], such as 12.8.93.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, derive_more::Display)]
#[display("{major}.{minor}.{patch}")]
pub struct Version {
    /// The major version of its CUDA release.
    pub major: u32,
    /// The minor version of its CUDA release.
    pub minor: u32,
    /// The build within that release.
    pub patch: u32,
}

/// How to assemble. The default is full optimisation with no line table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// The optimisation level, from 0 to 3.
    pub opt_level: Option<u8>,
    /// Whether the cubin maps its instructions to source lines, for profilers and sanitizers.
    pub line_info: bool,
    /// Further arguments of `ptxas`, each passed as it is.
    pub arguments: Vec<String>,
}

/// Machine code for one architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cubin {
    /// The ELF image.
    pub bytes: Vec<u8>,
    /// What each kernel uses, sorted by name.
    pub kernels: Vec<Resources>,
    /// The assembler's warnings, and its notes of lost performance.
    pub warnings: Vec<String>,
}

impl Cubin {
    /// What the kernel with this name uses.
    pub fn kernel(&self, name: &str) -> Option<&Resources> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }
}

impl Assembler {
    /// The path of the executable.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The assembler's release. A process asks each file once.
    pub fn version(&self) -> Result<Version, Diagnostic> {
        type Identity = (PathBuf, u64, Option<SystemTime>);
        static KNOWN: Mutex<BTreeMap<Identity, Version>> = Mutex::new(BTreeMap::new());
        let metadata = fs::metadata(&self.path).map_err(|error| self.cannot_run(error))?;
        let identity = (self.path.clone(), metadata.len(), metadata.modified().ok());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&version) = known.get(&identity) {
            return Ok(version);
        }
        let output = Command::new(&self.path).arg("--version").output();
        let output = output.map_err(|error| self.cannot_run(error))?;
        let version =
            report::version(&String::from_utf8_lossy(&output.stdout)).ok_or_else(|| {
                let message = format!("{} does not state a ptxas version", self.path.display());
                Diagnostic::new(Code::Tool, message)
            })?;
        known.insert(identity, version);
        Ok(version)
    }

    /// Assembles a PTX module. The same input always gives the same bytes.
    pub fn assemble(&self, ptx: &str, arch: Arch, options: &Options) -> Result<Cubin, Diagnostic> {
        self.start(ptx, arch, options)?.wait()
    }

    /// Starts to assemble a PTX module, in another process.
    pub fn start(&self, ptx: &str, arch: Arch, options: &Options) -> Result<Assembly, Diagnostic> {
        let prepare = || -> io::Result<_> {
            let folder = tempfile::Builder::new().prefix("ferrocute-").tempdir()?;
            let text = if options.line_info { ptx } else { &without_locations(ptx) };
            fs::write(folder.path().join(INPUT), text)?;
            // A file cannot fill up, as a pipe would while the caller is busy.
            let log = File::create(folder.path().join(LOG))?;
            Ok((folder, log.try_clone()?, log))
        };
        let (folder, stdout, stderr) = prepare().map_err(|error| {
            let place = std::env::temp_dir();
            let message = format!("cannot write PTX under {}: {error}", place.display());
            Diagnostic::new(Code::Tool, message).with_help("set TMPDIR to a writable folder")
        })?;
        let child = Command::new(&self.path)
            .args(["-v", "-arch", arch.name()])
            .args(options.opt_level.map(|level| format!("-O{level}")))
            .args(options.line_info.then_some("-lineinfo"))
            .args(&options.arguments)
            .args([INPUT, "-o", OUTPUT])
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
            .map_err(|error| self.cannot_run(error))?;
        Ok(Assembly { child, folder, assembler: self.clone(), ptx: ptx.to_owned() })
    }

    fn cannot_run(&self, error: io::Error) -> Diagnostic {
        Diagnostic::new(Code::Tool, format!("cannot run {}: {error}", self.path.display()))
    }
}

/// Empties the `.loc` and `.file` lines. Even unasked, `ptxas` makes a line table of them, which
/// can triple the size of a cubin.
fn without_locations(ptx: &str) -> String {
    let is_location = |line: &str| line.starts_with("\t.loc ") || line.starts_with(".file ");
    ptx.split_inclusive('\n').map(|line| if is_location(line) { "\n" } else { line }).collect()
}

/// A running `ptxas`. Dropping it stops the process.
#[derive(Debug)]
#[must_use = "dropping an assembly cancels it"]
pub struct Assembly {
    child: Child,
    folder: TempDir,
    assembler: Assembler,
    ptx: String,
}

impl Assembly {
    /// Waits for the cubin.
    ///
    /// # Errors
    ///
    /// If the assembler refuses the module: with its words, and the user's line where one is known.
    pub fn wait(mut self) -> Result<Cubin, Diagnostic> {
        let status = self.child.wait().map_err(|error| self.assembler.cannot_run(error))?;
        let read = |name: &str| {
            fs::read(self.folder.path().join(name)).map_err(|error| {
                let path = self.assembler.path.display();
                Diagnostic::new(Code::Tool, format!("{path} left no {name}: {error}"))
            })
        };
        let log = read(LOG)?;
        let log = String::from_utf8_lossy(&log);
        if !status.success() {
            return Err(report::refusal(&log, status, &self.ptx));
        }
        let (kernels, warnings) = (report::resources(&log), report::warnings(&log));
        Ok(Cubin { bytes: read(OUTPUT)?, kernels, warnings })
    }
}

impl Drop for Assembly {
    fn drop(&mut self) {
        // Both do nothing to a process that has been waited for.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
