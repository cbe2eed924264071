//! Released names that have since been replaced. Each forwards to its replacement.

#![allow(non_upper_case_globals)]

use crate::{Effect, Facts, Instruction};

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
impl From<TensorMap> for std::sync::Arc<crate::TensorMapParams> {
    fn from(TensorMap { dtype, tile, swizzle_bytes }: TensorMap) -> Self {
        crate::TensorMapParams { dtype, tile, swizzle_bytes, options: Default::default() }.into()
    }
}
