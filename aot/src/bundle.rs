//! Bundles: making, reading and writing them.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ferrocute_ir::Arch;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::host::dispatch;
use crate::manifest::{self, Images};
use crate::{Export, FunctionManifest, HostCode, Manifest, Signature, Usage, elf};

/// The kernels of a program, compiled for one target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceCode {
    /// The target.
    pub arch: Arch,
    /// PTX with an entry for each kernel.
    pub ptx: String,
    /// The assembled PTX. Without it the driver assembles the PTX at the first launch.
    pub cubin: Option<Vec<u8>>,
    /// What the assembler reported of the kernel with each name.
    pub usage: Vec<(String, Usage)>,
}

impl DeviceCode {
    /// Device code from its parts.
    pub fn new(arch: Arch, ptx: impl Into<String>, cubin: Option<Vec<u8>>) -> Self {
        DeviceCode { arch, ptx: ptx.into(), cubin, usage: Vec::new() }
    }
}

/// Why a bundle cannot be made, read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BundleError {
    /// A function's name cannot be part of a symbol.
    #[error(
        "{0:?} cannot name a function: use up to {max} ASCII letters, digits and underscores, \
         starting with neither a digit, `_metadata_` nor `_doc_`",
        max = Signature::MAX_NAME
    )]
    Name(String),
    /// A function's variants do not go together, or it does not go with the other functions.
    #[error("function `{name}`: {problem}")]
    Function {
        /// Its name.
        name: String,
        /// What is wrong.
        problem: String,
    },
    /// There is no function to put in a bundle, or more code than its calls can span.
    #[error("a bundle holds at least one function, and at most 128 MiB of host code")]
    Size,
    /// The bytes are not those of a bundle.
    #[error("not a valid Ferrocute bundle: {0}")]
    Malformed(String),
    /// The bundle is in another version of the format.
    #[error("the bundle has format version {found}, but this Ferrocute reads version {supported}")]
    Format {
        /// The bundle's version.
        found: u64,
        /// [`Manifest::FORMAT`].
        supported: u64,
    },
    /// The bundle has no function of some name.
    #[error("the bundle has no function `{name}`; it has: {}", present.join(", "))]
    NoFunction {
        /// The name that was asked for.
        name: String,
        /// The names that it has.
        present: Vec<String>,
    },
    /// A file's name does not say which form to write, or asks for one that cannot be made.
    #[error("cannot write {}: {problem}", path.display())]
    Output {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        problem: &'static str,
    },
    /// A file cannot be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
}

/// An object file or shared library of compiled functions. Holding one runs none of its code.
#[derive(Clone, derive_more::Debug)]
#[debug("Bundle {{ manifest: {manifest:?}, .. }}")]
pub struct Bundle {
    bytes: Vec<u8>,
    is_linked: bool,
    manifest: Manifest,
    images: Vec<Vec<Images>>,
}

impl Bundle {
    /// The object file of one function. The same inputs always give the same bytes.
    pub fn new(name: &str, host: &HostCode, device: &DeviceCode) -> Result<Self, BundleError> {
        Self::join(&[Export::new(name, vec![(host, device)])])
    }

    /// The object file of several functions, which share one copy of the runtime.
    pub fn join(exports: &[Export]) -> Result<Self, BundleError> {
        let (mut members, mut names, mut machine) = (Vec::new(), FxHashSet::default(), None);
        for Export { name, doc, programs } in exports {
            let manifest = FunctionManifest::new(name, doc, programs)?;
            let refuse = |problem| BundleError::Function { name: (*name).to_owned(), problem };
            if !names.insert(name) {
                return Err(refuse("two functions have this name".to_owned()));
            }
            let machine = *machine.get_or_insert(programs[0].0.machine);
            if let Some(other) = programs.iter().map(|it| it.0.machine).find(|&it| it != machine) {
                return Err(refuse(format!("it has code for {other}, in a bundle for {machine}")));
            }
            let dispatcher = (programs.len() > 1).then(|| dispatch::compile(machine, &manifest));
            members.push(elf::Member { manifest, programs, dispatcher });
        }
        let object = machine.and_then(|machine| elf::write_object(machine, &members));
        Self::from_bytes(object.ok_or(BundleError::Size)?)
    }

    /// Reads the bytes of a `.o`, a `.so` or a `.a`.
    pub fn from_bytes(mut bytes: Vec<u8>) -> Result<Self, BundleError> {
        if bytes.starts_with(elf::archive::MAGIC) {
            bytes = elf::archive::read(&bytes)?.to_vec();
        }
        let (is_linked, machine, section) = elf::find_manifest(&bytes)?;
        let (manifest, images) = manifest::read(&bytes, section, machine)?;
        elf::seal::check(&bytes)?;
        Ok(Bundle { bytes, is_linked, manifest, images })
    }

    /// Reads a `.o`, a `.so` or a `.a`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, BundleError> {
        let path = path.as_ref();
        let failed = |source| BundleError::Io { path: path.to_owned(), source };
        if !fs::metadata(path).map_err(failed)?.is_file() {
            return Err(failed(io::Error::other("not a regular file")));
        }
        Self::from_bytes(fs::read(path).map_err(failed)?)
    }

    /// What it holds.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The device code of a function's first variant, for its first target.
    pub fn device_code(&self, name: &str) -> Result<DeviceCode, BundleError> {
        Ok(self.device_codes(name)?.swap_remove(0))
    }

    /// The device code of each of a function's [targets](FunctionManifest::targets).
    pub fn device_codes(&self, name: &str) -> Result<Vec<DeviceCode>, BundleError> {
        let index = self.manifest.position(name)?;
        let targets = self.manifest.functions[index].targets().zip(self.images[index].clone());
        let codes = targets.map(|((_, target), Images { ptx, cubin })| {
            let ptx = str::from_utf8(&self.bytes[ptx])
                .map_err(|_| BundleError::Malformed("its PTX is not text".to_owned()))?;
            let cubin = (!cubin.is_empty()).then(|| self.bytes[cubin].to_vec());
            let usage = target.kernels.iter().filter_map(|it| Some((it.name.clone(), it.usage?)));
            Ok(DeviceCode { usage: usage.collect(), ..DeviceCode::new(target.arch, ptx, cubin) })
        });
        codes.collect()
    }

    /// The bytes of its `.o`, unless it was read from a shared library.
    pub fn object(&self) -> Option<&[u8]> {
        (!self.is_linked).then_some(&self.bytes)
    }

    /// The bytes of its `.so`.
    pub fn shared_library(&self) -> Result<Cow<'_, [u8]>, BundleError> {
        Ok(if self.is_linked { (&self.bytes).into() } else { elf::link(&self.bytes)?.into() })
    }

    /// The bytes of its `.a`, unless it was read from a shared library.
    pub fn static_library(&self) -> Result<Option<Vec<u8>>, BundleError> {
        self.object().map(elf::archive::write).transpose()
    }

    /// Writes a `.o`, a `.so` or a `.a`, as the path ends. An earlier file is replaced in one step,
    /// so a process that has it loaded is not harmed.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), BundleError> {
        let path = path.as_ref();
        let refuse = |problem| BundleError::Output { path: path.to_owned(), problem };
        let bytes = match path.extension().and_then(|extension| extension.to_str()) {
            Some("so") => Some(self.shared_library()?),
            Some("o") => self.object().map(Cow::from),
            Some("a") => self.static_library()?.map(Cow::from),
            _ => return Err(refuse("the name must end in .o, .so or .a")),
        };
        replace_files(&[(path, &bytes.ok_or_else(|| refuse("the bundle is linked"))?)])
    }
}

/// Writes files under other names, and gives them their own only once all are written.
#[doc(hidden)]
pub fn replace_files(files: &[(&Path, &[u8])]) -> Result<(), BundleError> {
    let failed = |path: &Path, source| BundleError::Io { path: path.to_owned(), source };
    let write = |path: &Path, bytes| {
        if path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        // Unlike a plain temporary file, this one has the permissions that the umask gives.
        let mut partial = (tempfile::Builder::new().prefix(".ferrocute-").suffix(".partial"))
            .make_in(path.with_file_name(""), |name| fs::File::create_new(name))?;
        partial.as_file_mut().write_all(bytes).map(|()| partial.into_temp_path())
    };
    let partials =
        files.iter().map(|&(path, bytes)| write(path, bytes).map_err(|it| failed(path, it)));
    for (partial, &(path, _)) in partials.collect::<Result<Vec<_>, _>>()?.into_iter().zip(files) {
        partial.persist(path).map_err(|it| failed(path, it.error))?;
    }
    Ok(())
}
