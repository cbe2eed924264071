//! Released names that have since been replaced. Each forwards to its replacement.

use crate::Swizzle;

#[doc(hidden)]
impl Swizzle {
    #[deprecated = "use `span`"]
    pub fn reach(self) -> u64 {
        self.span()
    }
}
