//! Policies for the L2 cache.

use ferrocute::gpu::{CachePolicy, EvictionPriority};
use ferrocute::{DType, Int, Number, Pointer, Scalar, refuse};
use pyo3::prelude::*;

use super::{FromPython, Object, OrRaise};

/// A member of `CacheEvictionPriority`.
impl<'py> FromPython<'py> for EvictionPriority {
    fn from_python(object: &Object<'py>) -> Self {
        match &*String::from_python(object) {
            "EVICT_NORMAL" => EvictionPriority::Normal,
            "EVICT_FIRST" => EvictionPriority::First,
            "EVICT_LAST" => EvictionPriority::Last,
            "EVICT_UNCHANGED" => EvictionPriority::Unchanged,
            other => refuse!(Value, "the L2 cache has no eviction priority {other}"),
        }
    }
}

/// A `CachePolicy`, an eviction priority or 64 bits.
impl<'py> FromPython<'py> for CachePolicy {
    fn from_python(object: &Object<'py>) -> Self {
        if object.hasattr("_name_").or_raise() {
            return CachePolicy::new(EvictionPriority::from_python(object));
        }
        let bits = object.getattr_opt("_policy").or_raise().unwrap_or_else(|| object.clone());
        CachePolicy::from_bits(Number::from_python(&bits).to(DType::U64))
    }
}

functions! { register, py;
    /// The bits of the policy that gives a fraction of the accesses the primary priority.
    fn fractional_policy(primary: EvictionPriority, secondary: EvictionPriority, fraction: Number) {
        CachePolicy::fractional([primary, secondary], fraction.to(DType::F32)).bits()
    }

    /// The bits of the policy that gives a range of addresses the primary priority.
    fn range_policy(
        primary: EvictionPriority, secondary: EvictionPriority, base: Pointer,
        primary_size: Int, total_size: Int
    ) {
        CachePolicy::range([primary, secondary], base, primary_size, total_size).bits()
    }

    /// The bits of the policy of a `cuda::access_property`.
    fn access_property_policy(property: Scalar) {
        CachePolicy::from_access_property(property).bits()
    }
}
