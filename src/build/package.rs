//! A bundle with the files that C and C++ projects need to use it.

use std::fs;
use std::path::{Path, PathBuf};

use ferrocute_aot::{Bundle, BundleError};
use itertools::Itertools;

use super::Error;
use crate::Compiled;

/// One function of a [`Package`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Export {
    /// The `NAME` of `__tvm_ffi_NAME`.
    pub name: String,
    /// What the header and TVM-FFI's doc symbol say of it, after its signatures.
    pub doc: String,
    /// A call runs the first whose signature the arguments keep and whose target the device runs,
    /// so the newest target of each signature belongs first. All take arguments of the same names
    /// and kinds.
    pub variants: Vec<Compiled>,
}

impl Export {
    /// A function with no doc string.
    pub fn new(name: &str, variants: impl IntoIterator<Item = Compiled>) -> Self {
        let variants = variants.into_iter().collect();
        Export { name: name.to_owned(), doc: String::new(), variants }
    }

    /// Sets the function's doc string.
    #[must_use]
    pub fn with_doc(self, doc: &str) -> Self {
        Export { doc: doc.to_owned(), ..self }
    }
}

/// A named bundle.
#[derive(Clone, Debug)]
pub struct Package {
    name: String,
    bundle: Bundle,
    warnings: Vec<String>,
}

pub(super) fn is_name_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

pub(super) fn check_name(name: &str) -> Result<(), Error> {
    let valid = (1..=200).contains(&name.len()) && name.chars().all(is_name_letter);
    if valid && !name.starts_with('-') { Ok(()) } else { Err(Error::Name(name.to_owned())) }
}

impl Package {
    /// Joins some functions. The same ones always give the same bytes.
    pub fn new(name: &str, functions: &[Export]) -> Result<Self, Error> {
        check_name(name)?;
        let exports = functions.iter().map(|function| {
            let programs = function.variants.iter().map(Compiled::code).collect();
            let mut export = ferrocute_aot::Export::new(&function.name, programs);
            export.doc = &function.doc;
            export
        });
        let bundle = Bundle::join(&exports.collect::<Vec<_>>())?;
        let variants = functions.iter().flat_map(|function| &function.variants);
        let warnings = variants.flat_map(Compiled::warnings).unique().cloned().collect();
        Ok(Package { name: name.to_owned(), bundle, warnings })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its functions' code.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// Each different warning of its functions' compilations.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Writes `NAME.so`, `libNAME.a`, `NAME.o`, `NAME.h`, `NAMEConfig.cmake` and `NAME.pc` into a
    /// folder, which is made if need be and can be moved afterwards. It gives their paths.
    ///
    /// No earlier file is touched until all are written, and then each is replaced in one step.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let (Package { name, bundle, .. }, folder) = (self, folder.as_ref());
        let fill = |template: &str| {
            let text = template.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
            text.replace("@NAME@", name).into_bytes()
        };
        let files = [
            (format!("{name}.so"), bundle.shared_library()?.into_owned()),
            (format!("lib{name}.a"), bundle.static_library()?.expect("it is not linked")),
            (format!("{name}.o"), bundle.object().expect("it is not linked").to_vec()),
            (format!("{name}.h"), bundle.manifest().c_header().into_bytes()),
            (format!("{name}Config.cmake"), fill(include_str!("config.cmake.in"))),
            (format!("{name}.pc"), fill(include_str!("config.pc.in"))),
        ]
        .map(|(file, bytes)| (folder.join(file), bytes));
        fs::create_dir_all(folder)
            .map_err(|source| BundleError::Io { path: folder.to_owned(), source })?;
        ferrocute_aot::replace_files(&files.each_ref().map(|(path, bytes)| (&**path, &**bytes)))?;
        Ok(files.into_iter().map(|(path, _)| path).collect())
    }
}
