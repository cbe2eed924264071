//! Released names that have since been replaced. Each forwards to its replacement.

#![allow(non_upper_case_globals)]

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::{AsPtx, Effect, Facts, Instruction, Ptx};

#[doc(hidden)]
impl Effect {
    #[deprecated = "use `Effect::SideEffect`"]
    pub const Acts: Effect = Effect::SideEffect;
}

#[doc(hidden)]
impl Instruction {
    #[deprecated = "use `with_range`"]
    pub fn giving(self, facts: Facts) -> Self {
        self.with_range(facts)
    }
}

#[doc(hidden)]
#[deprecated = "use `TensorMapParams`"]
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorMap {
    pub dtype: crate::DType,
    pub tile: Vec<u32>,
    pub swizzle_bytes: u32,
}

#[allow(deprecated, missing_docs)]
impl TensorMap {
    pub const SLOT: crate::Slot = crate::TensorMapParams::SLOT;
}

/// For `Op::EncodeTensorMap(map.into())`.
#[allow(deprecated)]
impl From<TensorMap> for Arc<crate::TensorMapParams> {
    fn from(TensorMap { dtype, tile, swizzle_bytes }: TensorMap) -> Self {
        crate::TensorMapParams { dtype, tile, swizzle_bytes, options: Default::default() }.into()
    }
}

/// For `Op::Ptx(Arc::new(instruction))`. Each distinct instruction is classified and stored once.
impl AsPtx for Instruction {
    fn as_ptx(&self) -> &Ptx {
        static KNOWN: LazyLock<Mutex<FxHashMap<&Instruction, &Ptx>>> =
            LazyLock::new(Mutex::default);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.get(self).copied().unwrap_or_else(|| {
            let ptx: &Ptx = Box::leak(Box::new(Ptx::new(self.clone())));
            known.insert(&ptx.instruction, ptx);
            ptx
        })
    }
}

/// For `Op::Ptx(instruction.into())`.
impl From<Instruction> for Arc<dyn AsPtx> {
    fn from(instruction: Instruction) -> Self {
        Arc::new(Ptx::new(instruction))
    }
}
