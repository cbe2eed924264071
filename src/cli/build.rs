//! `ferrocute build`, which compiles a manifest into a bundle.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;

use super::{Surroundings, printable};
use crate::build::{Progress, Recipe, Settings};
use crate::{Arch, Machine};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A TOML file that names the functions
    manifest: PathBuf,
    /// The folder for the libraries, the header, and the files for CMake and pkg-config
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// GPU architectures, such as sm_80,sm_90a, in place of those at the manifest's top
    #[arg(long, value_delimiter = ',', value_name = "ARCH")]
    target: Vec<Arch>,
    /// The processor that will run it, x86_64 or aarch64 [default: the manifest's, or this one]
    #[arg(long, value_name = "MACHINE")]
    host: Option<Machine>,
    /// How many functions to compile at once [default: one for each core]
    #[arg(short, long)]
    jobs: Option<NonZeroUsize>,
}

pub(super) fn run(
    arguments: Arguments,
    surroundings: &Surroundings,
    out: &mut dyn Write,
) -> Result<()> {
    let Arguments { manifest, output, target: targets, host: machine, jobs } = arguments;
    let (options, python) = (surroundings.options.clone(), surroundings.python);
    let settings = Settings { options, targets, machine, jobs, python };
    let is_watched = io::stderr().is_terminal();
    let report = |Progress { done, total, function, compiled }: Progress| {
        if is_watched {
            let (width, arch) = (total.to_string().len(), compiled.arch());
            let note = if compiled.is_from_cache() { " (cached)" } else { "" };
            _ = writeln!(io::stderr(), "[{done:>width$}/{total}] {function} for {arch}{note}");
        }
    };
    let package = Recipe::read(manifest)?.compile_reporting(&settings, report)?;
    for warning in package.warnings() {
        _ = writeln!(io::stderr(), "ferrocute: warning: {}", printable(warning));
    }
    for path in package.write(output)? {
        writeln!(out, "wrote {}", printable(&path.to_string_lossy()))?;
    }
    Ok(())
}
