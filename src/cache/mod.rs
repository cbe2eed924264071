//! The disk cache of compiled functions.
//!
//! An entry is one file, named by the hash of all that it was made from. It appears by a rename and
//! never changes, so processes share a cache without locks. Whatever is missing, damaged or not
//! the user's own is a miss.

mod key;
mod store;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, io};

use ferrocute_ir::{Code, Diagnostic};

/// The version of Ferrocute and the fingerprint of its source, which are part of every key.
pub const BUILD: &str = env!("FERROCUTE_BUILD");

/// Which cache a compilation uses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Caching {
    /// [`Cache::from_environment`], or none with `FERROCUTE_CACHE=0`.
    #[default]
    Environment,
    /// No cache.
    Off,
    /// The given cache.
    In(Cache),
}

impl Caching {
    /// The cache that this means here and now.
    pub fn resolve(&self) -> Result<Option<Cache>, Diagnostic> {
        match self {
            Caching::Environment => match setting("FERROCUTE_CACHE") {
                Some(switch) if switch == "0" => Ok(None),
                Some(switch) if switch != "1" => {
                    Err(invalid(format!("FERROCUTE_CACHE must be 0 or 1, not {switch:?}")))
                }
                _ => Cache::from_environment(),
            },
            Caching::Off => Ok(None),
            Caching::In(cache) => Ok(Some(cache.clone())),
        }
    }
}

/// A folder of compiled functions. They are native code, so using a cache trusts its owner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// How full a [`Cache`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The number of compiled functions.
    pub functions: u64,
    /// The size of all its files.
    pub bytes: u64,
}

impl Cache {
    /// The limit of a new cache in bytes: 1 GiB.
    pub const DEFAULT_LIMIT: u64 = 1 << 30;

    /// The cache in a folder, which is made when the first entry is stored.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Cache { folder: folder.into(), limit: Self::DEFAULT_LIMIT }
    }

    /// Sets how many bytes it may hold.
    #[must_use]
    pub fn with_limit(self, limit: u64) -> Self {
        Cache { limit, ..self }
    }

    /// The cache in `FERROCUTE_CACHE_DIR`, else in `ferrocute` under `XDG_CACHE_HOME` or
    /// `~/.cache`, of at most `FERROCUTE_CACHE_MB` MiB. `None` if the user has no home.
    pub fn from_environment() -> Result<Option<Self>, Diagnostic> {
        let limit = setting("FERROCUTE_CACHE_MB").map_or(Ok(Self::DEFAULT_LIMIT), |text| {
            let mebibytes = text.to_str().and_then(|text| text.parse::<u64>().ok());
            let problem = || format!("FERROCUTE_CACHE_MB must be a whole number, not {text:?}");
            mebibytes.map(|count| count.saturating_mul(1 << 20)).ok_or_else(|| invalid(problem()))
        })?;
        let shared = setting("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let shared = shared.or_else(|| Some(env::home_dir()?.join(".cache")));
        let default = shared.filter(|it| it.is_absolute()).map(|it| it.join("ferrocute"));
        let folder = setting("FERROCUTE_CACHE_DIR").map(PathBuf::from).or(default);
        Ok(folder.map(|folder| Cache { folder, limit }))
    }

    /// Its folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How many bytes it may hold.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The bytes that were put under a key. The Python face keeps its rewritten functions so.
    #[doc(hidden)]
    pub fn note(&self, key: &str) -> Option<Vec<u8>> {
        self.read(key::Key::new(store::NOTE, BUILD, key))
    }

    /// Puts some bytes under a key.
    #[doc(hidden)]
    pub fn put_note(&self, key: &str, content: &[u8]) -> io::Result<()> {
        self.write(key::Key::new(store::NOTE, BUILD, key), &content)
    }

    /// What it holds.
    pub fn usage(&self) -> io::Result<Usage> {
        Ok(store::usage(&self.files()?))
    }

    /// Removes its entries and nothing else, and says what it held.
    pub fn clear(&self) -> io::Result<Usage> {
        let files = self.files()?;
        files.iter().try_for_each(store::Stored::remove)?;
        Ok(store::usage(&files))
    }
}

fn setting(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn invalid(message: String) -> Diagnostic {
    Diagnostic::new(Code::Value, message)
}
