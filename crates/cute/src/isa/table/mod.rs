//! The rows of the table of instructions, by the chapters of the PTX manual.

// A row's default is a closure around an expression that may be missing.
#![allow(unused_parens, clippy::double_parens)]

use ferrocute_ir::Feature::*;
use ferrocute_ir::{DType, Effect};

use super::Kind::{self, *};
use super::modifiers::*;
use super::row::Note::{self, *};

use super::{Argument, Parameter, Row};
use crate::{Memory, Scalar};

const PRED: Kind = Register(DType::Bool);
const I16: Kind = Register(DType::I16);
const U16: Kind = Register(DType::U16);
const I32: Kind = Register(DType::I32);
const U32: Kind = Register(DType::U32);
const I64: Kind = Register(DType::I64);
const U64: Kind = Register(DType::U64);
const F32: Kind = Register(DType::F32);
const GLOBAL: Kind = Address(&[Memory::Global]);
const SHARED: Kind = Address(&[Memory::Shared]);
/// The shared memory of this CTA or of a peer.
const DSMEM: Kind = Address(&[Memory::Shared, Memory::Cluster]);
const ANY_MEMORY: Kind = Address(&[Memory::Global, Memory::Shared, Memory::Cluster]);
/// The number of a thread's latest groups of copies that may stay unfinished.
const PENDING: Kind = Immediate(0, 64);

/// A parameter's name without the `r#` that a keyword of Rust needs.
const fn without_raw_prefix(name: &str) -> &str {
    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
}

macro_rules! chapters {
    ($($chapter:ident)+) => {
        $(pub use self::$chapter::*;)+

        #[allow(unused_imports)]
        pub(crate) mod rows {
            $(pub use super::$chapter::rows::*;)+
        }

        /// Every row of the table.
        pub fn table() -> impl Iterator<Item = &'static Row> {
            [$($chapter::ROWS),+].into_iter().flatten().copied()
        }
    };
}

mod arithmetic;
mod copies;
mod matrices;
mod mbarrier;
mod memory;
mod threads;

chapters!(arithmetic copies matrices mbarrier memory threads);
