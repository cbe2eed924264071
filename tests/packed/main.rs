//! Bundles from hand-built IR: their checks, host code, launches and files.

mod arithmetic;
mod checks;
mod control;
mod dependencies;
mod fast_paths;
mod files;
mod launches;
mod linking;
mod loader;
mod manifests;
mod memory;
mod signatures;
mod support;
mod variants;
