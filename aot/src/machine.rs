//! The processors that host code can be compiled for.

use std::str::FromStr;

use ferrocute_ir::{Code, Diagnostic};
use serde::{Deserialize, Serialize};

/// The processor of a Linux machine. The default is the one that this program runs on.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, derive_more::Display,
)]
#[display("{}", self.name())]
#[non_exhaustive]
pub enum Machine {
    /// x86-64-v2.
    #[serde(rename = "x86_64")]
    #[cfg_attr(not(target_arch = "aarch64"), default)]
    X86_64,
    /// 64-bit Arm, from Armv8.0 on.
    #[serde(rename = "aarch64")]
    #[cfg_attr(target_arch = "aarch64", default)]
    Aarch64,
}

impl Machine {
    /// Every processor.
    pub const ALL: &[Machine] = &[Machine::X86_64, Machine::Aarch64];

    /// Its name, as `uname -m` prints it.
    pub const fn name(self) -> &'static str {
        match self {
            Machine::X86_64 => "x86_64",
            Machine::Aarch64 => "aarch64",
        }
    }
}

/// It also takes `linux-NAME` and `NAME-unknown-linux-gnu`.
impl FromStr for Machine {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        let name = text.strip_prefix("linux-").or(text.strip_suffix("-unknown-linux-gnu"));
        Machine::ALL.iter().copied().find(|it| it.name() == name.unwrap_or(text)).ok_or_else(|| {
            Diagnostic::new(Code::Unsupported, format!("unsupported host processor {text:?}"))
                .with_help("use x86_64 or aarch64")
        })
    }
}
