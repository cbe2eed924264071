//! A bundle's code, mapped into the process.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferrocute_ffi::Entry;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Bundle, Error, Function, Manifest};

/// A loaded bundle. It is unloaded when its last clone and [`Function`] are gone.
#[derive(Clone, Debug)]
pub struct Library(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    code: libloading::Library,
    manifest: Manifest,
}

impl Library {
    /// Loads a bundle. Each load is a copy of its own, with its own state.
    ///
    /// # Safety
    /// A bundle is native code, so loading one trusts its author.
    pub unsafe fn new(bundle: &Bundle) -> Result<Self, Error> {
        let (machine, own) = (bundle.manifest().machine, crate::Machine::default());
        if machine != own {
            return Err(Error::Load(format!("it is for {machine}, and this machine is {own}")));
        }
        let (_file, path) = memory_file(&bundle.shared_library()?)
            .map_err(|error| Error::Load(format!("cannot make a file in memory: {error}")))?;
        // SAFETY: the caller trusts the code.
        let code = unsafe { libloading::Library::new(&path) }.map_err(load_error)?;
        Ok(Library(Arc::new(Loaded { code, manifest: bundle.manifest().clone() })))
    }

    /// Loads a `.so` or a `.o` as it is now: changing the file later has no effect.
    ///
    /// # Safety
    /// A bundle is native code, so loading one trusts its author.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        // SAFETY: the caller trusts the code.
        unsafe { Self::new(&Bundle::read(path)?) }
    }

    /// Loads the bytes of a `.so` or a `.o`.
    ///
    /// # Safety
    /// A bundle is native code, so loading one trusts its author.
    pub unsafe fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        // SAFETY: the caller trusts the code.
        unsafe { Self::new(&Bundle::from_bytes(bytes.into())?) }
    }

    /// What it holds.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// One of its functions, which keeps it loaded.
    pub fn function(&self, name: &str) -> Result<Function, Error> {
        let manifest = self.manifest().function(name)?;
        let code = &self.0.code;
        // SAFETY: the bundle format gives these symbols these types, and the function that gets
        // the addresses keeps the library.
        let (entry, packed) = unsafe {
            let entry = code.get::<Entry>(manifest.plain_entry().as_bytes());
            let packed = code.get::<*const ()>(manifest.packed_entry().as_bytes());
            (*entry.map_err(load_error)?, packed.map_err(load_error)?.expose_provenance())
        };
        Ok(Function { library: self.clone(), manifest: Arc::new(manifest.clone()), entry, packed })
    }
}

fn load_error(error: libloading::Error) -> Error {
    Error::Load(std::error::Error::source(&error).unwrap_or(&error).to_string())
}

/// A nameless file with these bytes, and a path that opens it.
fn memory_file(bytes: &[u8]) -> io::Result<(File, PathBuf)> {
    let mut file = File::from(memfd_create(c"ferrocute", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;

    // The dynamic linker takes a path that it has seen for the library that it loaded then, and
    // descriptors are reused. So the path spells the file's inode number, which no other loaded
    // file has, in steps that lead nowhere. A debugger would take `self` for itself.
    let (process, inode) = (fs::read_link("/proc/self")?, file.metadata()?.ino());
    let steps: String = format!("{inode:b}").replace('0', "//").replace('1', "/.");
    let path = format!("/proc/{}/fd{steps}/{}", process.display(), file.as_raw_fd());
    Ok((file, path.into()))
}
