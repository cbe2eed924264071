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
