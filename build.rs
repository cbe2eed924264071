//! Fingerprints the code that turns traced IR into a bundle, for the cache's keys.
//!
//! It reads contents and relative names alone, so every build of one source agrees. The tracer
//! needs no fingerprint, since its output is the rest of the key.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Each crate's place in the repository, and beside this one when it is vendored.
const CRATES: [&[&str]; 6] = [
    &["."],
    &["aot", "../ferrocute-aot"],
    &["crates/ffi", "../ferrocute-ffi"],
    &["crates/ir", "../ferrocute-ir"],
    &["crates/ptx", "../ferrocute-ptx"],
    &["crates/signature", "../ferrocute-signature"],
];

fn add_sources(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut entries: Vec<PathBuf> = entries.collect::<io::Result<_>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| add_sources(entry, hasher))?;
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        (path.file_name(), fs::read(path)?).hash(hasher);
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for places in CRATES {
        // A crate from a registry is not here, and its version stands for its source.
        let mut sources = places.iter().map(|place| Path::new(place).join("src"));
        if let Some(sources) = sources.find(|sources| sources.is_dir()) {
            println!("cargo::rerun-if-changed={}", sources.display());
            add_sources(&sources, &mut hasher)?;
        }
    }
    // Keys are made with `Hash`, whose bytes are up to the compiler and the target.
    let rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).arg("-V").output()?;
    (rustc.stdout, env::var_os("TARGET")).hash(&mut hasher);
    let version = env!("CARGO_PKG_VERSION");
    println!("cargo::rustc-env=FERROCUTE_BUILD={version}+{:016x}", hasher.finish());
    Ok(())
}
