//! Symbolic integers: the fake values that users make, and their form inside a signature.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use ferrocute_ir::DType;
use serde::{Deserialize, Serialize};

/// How many bits a symbolic integer has. It is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Width {
    /// 32 bits, the default of an extent.
    I32,
    /// 64 bits, the usual width of a stride.
    I64,
}

impl Width {
    /// The integer type of this width.
    pub fn dtype(self) -> DType {
        match self {
            Width::I32 => DType::I32,
            Width::I64 => DType::I64,
        }
    }
}

/// An integer that is known only when the function is called.
///
/// Each [`SymInt::new`] is a different integer. Copies are the same one, so the arguments that
/// share it must agree on every call. Set its properties before sharing it.
///
/// ```
/// use ferrocute_signature::{SymInt, Width};
/// let rows = SymInt::new().named("rows").divisible_by(8).with_width(Width::I64);
/// assert_ne!(rows, SymInt::new().named("rows").divisible_by(8).with_width(Width::I64));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymInt {
    pub(crate) identity: u64,
    pub(crate) name: Option<&'static str>,
    pub(crate) divisibility: u64,
    pub(crate) width: Width,
}

impl SymInt {
    /// A new 32-bit integer about which nothing else is promised.
    #[expect(clippy::new_without_default, reason = "no two of them are equal")]
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let identity = NEXT.fetch_add(1, Ordering::Relaxed);
        SymInt { identity, name: None, divisibility: 1, width: Width::I32 }
    }

    /// A new 64-bit integer.
    pub fn new_64() -> Self {
        Self::new().with_width(Width::I64)
    }

    /// Names it in messages. Equal names do not make two integers the same.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        SymInt { name: Some(intern(name)), ..self }
    }

    /// Promises that it is a multiple of `divisibility`.
    #[must_use]
    pub fn divisible_by(self, divisibility: u64) -> Self {
        SymInt { divisibility, ..self }
    }

    /// Promises that it fits `width`.
    #[must_use]
    pub fn with_width(self, width: Width) -> Self {
        SymInt { width, ..self }
    }

    /// Its name, if it was given one.
    pub fn name(self) -> Option<&'static str> {
        self.name
    }

    /// The number that it is a multiple of.
    pub fn divisibility(self) -> u64 {
        self.divisibility
    }

    /// Its width.
    pub fn width(self) -> Width {
        self.width
    }
}

/// Keeps one copy of each distinct name for good, which lets [`SymInt`] be `Copy`.
fn intern(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = names.get(name) {
        return known;
    }
    let name = &*String::leak(name.to_owned());
    names.insert(name);
    name
}

/// A symbol's number in its signature. Symbols are numbered by first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SymbolId(pub(crate) u32);

impl SymbolId {
    /// Its position in [`Signature::symbols`](crate::Signature::symbols), and also in
    /// [`Signature::parameters`](crate::Signature::parameters).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a signature promises about one symbolic integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Symbol {
    /// The user's name for it, or `s0`, `s1` and so on.
    pub name: String,
    /// The number that it is a multiple of; at least 1.
    pub divisibility: u64,
    /// Its width.
    pub width: Width,
}
