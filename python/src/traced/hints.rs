//! The memory orders, cache operators and cache hints of loads, stores and copy atoms.

use ferrocute::gpu::{
    Access, CacheHints, CacheOperator, Eviction, MemoryScope, MemorySemantics, Order,
};
use ferrocute::{refuse, warn};
use pyo3::prelude::*;

use super::{FromPython, Object, OrRaise};

/// The eviction priority that CuTe DSL calls so, unless it is the normal one.
pub(super) fn eviction(name: &str) -> Option<Eviction> {
    let name = name.to_lowercase();
    match name.strip_prefix("evict_").unwrap_or(&name) {
        "normal" => None,
        "first" => Some(Eviction::First),
        "last" => Some(Eviction::Last),
        "unchanged" => Some(Eviction::Unchanged),
        "no_allocate" => Some(Eviction::NoAllocate),
        _ => refuse!(Value, "`{name}` is no eviction priority"),
    }
}

fn prefetch_bytes(name: &str) -> Option<u32> {
    match &*name.to_lowercase() {
        "none" | "reserved" => None,
        "size_64b" => Some(64),
        "size_128b" => Some(128),
        "size_256b" => Some(256),
        _ => refuse!(Value, "`{name}` is no prefetch size"),
    }
}

/// What an access has beyond an ordinary one.
#[derive(Clone, Copy, Default)]
pub(super) struct Qualifiers {
    /// `None` for an ordinary access.
    pub(super) access: Option<Access>,
    pub(super) hints: CacheHints,
}

/// A dict with any of `order`, `scope`, `operator`, `eviction`, `prefetch` and `invariant`.
impl<'py> FromPython<'py> for Qualifiers {
    fn from_python(object: &Object<'py>) -> Self {
        let get = |name: &str| object.call_method1("get", (name,)).or_raise();
        let word = |name| Option::<String>::from_python(&get(name)).map(|it| it.to_lowercase());
        let mut hints = CacheHints {
            eviction: word("eviction").and_then(|it| eviction(&it)),
            prefetch_bytes: word("prefetch").and_then(|it| prefetch_bytes(&it)),
            policy: None,
            is_invariant: get("invariant").is_truthy().or_raise(),
        };
        let operator = word("operator");
        let rule = operator.as_deref().and_then(|name| match name {
            "ca" | "wb" => Some(CacheOperator::Always),
            "cg" => Some(CacheOperator::Global),
            "cv" | "wt" => Some(CacheOperator::Through),
            "cs" | "lu" => {
                let own = if name == "cs" { Eviction::Streaming } else { Eviction::LastUse };
                if hints.eviction.replace(own).is_some() {
                    warn(format!("an eviction priority has no effect beside `.{name}`"));
                }
                None
            }
            other => refuse!(Value, "`{other}` is no cache operator"),
        });
        let access = match word("order").as_deref() {
            Some("volatile") => Some(Access::Volatile),
            Some("weak" | "constant") | None => rule.map(Access::Cached),
            Some(_) => {
                if rule.is_some() {
                    warn("a cache operator has no effect beside a memory order");
                }
                let reach = Option::<MemoryScope>::from_python(&get("scope")).unwrap_or_default();
                let order = Order::from_python(&get("order"));
                Some(Access::Ordered(MemorySemantics { order, reach }))
            }
        };
        Qualifiers { access, hints }
    }
}
