//! The `ferrocute` command.

mod build;
mod cache;
mod doctor;
mod inspect;
mod layout;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};

use crate::Options;

/// What the Python package knows of the process that runs the command.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Surroundings {
    /// How it would compile.
    pub options: Options,
    /// Names and descriptions for `doctor` to list, such as the versions of frameworks.
    pub facts: Vec<(String, String)>,
    /// Compiles the Python functions of a manifest.
    pub python: Option<crate::build::PythonCompiler>,
}

/// An open CuTe compiler: GPU kernels become TVM-FFI packed functions
#[derive(Parser)]
#[command(name = "ferrocute", bin_name = "ferrocute", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a Python script, answering `import cutlass` with Ferrocute in it and its children
    Run {
        /// Run a module, as `python -m` does
        #[arg(short = 'm')]
        is_module: bool,
        /// The script, and then its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "SCRIPT")]
        words: Vec<OsString>,
    },
    /// Answer `import cutlass` with Ferrocute in every process of this Python environment
    Enable,
    /// Undo `enable`
    Disable,
    /// Compile the functions that a manifest names into a bundle, with no GPU
    Build(build::Arguments),
    /// Show what a bundle holds, without running any of its code
    Inspect(inspect::Arguments),
    /// Show a layout, or the result of an operation on it
    Layout(layout::Arguments),
    /// Show or empty the cache of compiled functions
    Cache {
        #[command(subcommand)]
        action: Option<cache::Action>,
    },
    /// Show the driver, the GPUs, the assembler, the cache and which compiler answers
    /// `import cutlass`, and what to do about any that is missing
    Doctor,
}

/// Runs the command with these arguments, which follow its name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>, surroundings: &Surroundings) -> u8 {
    let arguments = std::iter::once("ferrocute".into()).chain(arguments);
    let command = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.command,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    let out = &mut io::stdout().lock();
    let Err(error) = command.run(surroundings, out).and_then(|()| Ok(out.flush()?)) else {
        return 0;
    };
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return 0;
    }
    _ = writeln!(io::stderr(), "ferrocute: {}", printable(&error.to_string()));
    1
}

impl Command {
    fn run(self, surroundings: &Surroundings, out: &mut dyn Write) -> Result<()> {
        match self {
            // The package does these three itself, so only the Rust program comes here.
            Command::Run { is_module, words } => {
                in_python(&["run", if is_module { "-m" } else { "--" }], &words)
            }
            Command::Enable => in_python(&["enable"], &[]),
            Command::Disable => in_python(&["disable"], &[]),
            Command::Build(arguments) => build::run(arguments, surroundings, out),
            Command::Inspect(arguments) => inspect::run(&arguments, out),
            Command::Layout(arguments) => layout::run(&arguments, out),
            Command::Cache { action } => cache::run(action.unwrap_or(cache::Action::Info), out),
            Command::Doctor => doctor::run(surroundings, out),
        }
    }
}

/// Replaces this process with the Python package's command.
fn in_python(command: &[&str], words: &[OsString]) -> Result<()> {
    let mut python = std::process::Command::new("python3");
    let error = python.args(["-m", "ferrocute"]).args(command).args(words).exec();
    bail!("cannot run python3: {error}")
}

/// Writes one line of a list of facts.
fn fact(out: &mut dyn Write, name: &str, value: impl ToString) -> io::Result<()> {
    writeln!(out, "{name:<15} {}", printable(&value.to_string()))
}

/// Text from a file, with nothing left that a terminal would obey.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}
