//! `ferrocute cache`, which shows or empties the disk cache.

use std::io::Write;

use anyhow::{Context, Result, anyhow};

use super::fact;
use crate::cache::{Cache, Caching};

#[derive(Clone, Copy, clap::Subcommand)]
pub(super) enum Action {
    /// Show its folder and size (the default)
    Info,
    /// Remove every entry
    Clear,
}

pub(super) fn run(action: Action, out: &mut dyn Write) -> Result<()> {
    let cache = Cache::from_environment()?;
    let cache = cache.context("there is no home folder for a cache; set FERROCUTE_CACHE_DIR")?;
    let folder = cache.folder().display();
    let failed = |error| anyhow!("{folder}: {error}");
    match action {
        Action::Info => {
            let usage = cache.usage().map_err(failed)?;
            let is_on = Caching::Environment.resolve()?.is_some();
            fact(out, "cache", format!("{folder}{}", if is_on { "" } else { " (switched off)" }))?;
            fact(out, "functions", usage.functions)?;
            fact(out, "size", format!("{} of {}", size(usage.bytes), size(cache.limit())))?;
        }
        Action::Clear => {
            let usage = cache.clear().map_err(failed)?;
            let (count, plural) = (usage.functions, if usage.functions == 1 { "" } else { "s" });
            let size = size(usage.bytes);
            writeln!(out, "removed {count} function{plural}, {size}, from {folder}")?;
        }
    }
    Ok(())
}

fn size(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}
