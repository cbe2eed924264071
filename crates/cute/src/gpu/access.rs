//! Loads and stores with a cache operator or a memory order.

use ferrocute_ir::DType;

use super::atomic::checked;
use super::{CacheHints, Eviction, MemorySemantics, Order};
use crate::isa::placeholders;
use crate::{Memory, Pointer, Scalar, Vector, ensure, warn};

/// A cache operator of PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheOperator {
    /// `.ca` or `.wb`: every level.
    Always,
    /// `.cg`: the second level only, so a load sees what other blocks wrote.
    Global,
    /// `.cs`: data that is used once.
    Streaming,
    /// `.cv` or `.wt`: past every cache.
    Through,
}

/// A kind of load and store. Each is one instruction, which is never dropped, merged or moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// An ordinary access with a cache operator.
    Cached(CacheOperator),
    /// C's `volatile`.
    Volatile,
    /// Each element is atomic and ordered.
    Ordered(MemorySemantics),
}

impl Access {
    /// Reads `count` elements: 1, 2, 4, 8 or 16 bytes in all, and aligned to as many.
    pub fn load(self, source: Pointer, count: usize) -> Vector {
        self.load_with(CacheHints::default(), source, count)
    }

    /// Writes elements of the pointer's type, as [`Access::load`] reads them.
    pub fn store(self, target: Pointer, values: Vector) {
        self.store_with(CacheHints::default(), target, values);
    }

    /// [`Access::load`] with hints for the caches. It warns of those that PTX cannot give it.
    pub fn load_with(self, hints: CacheHints, source: Pointer, count: usize) -> Vector {
        let ((word, words), hints) = (words(source.dtype(), count), self.allowed(hints, source));
        let loaded = self.emit(true, hints, source, placeholders(word, words));
        Vector::from_fn([words], |index| loaded[index]).bit_cast(source.dtype())
    }

    /// [`Access::store`] with hints for the caches. It warns of those that PTX cannot give it.
    pub fn store_with(self, hints: CacheHints, target: Pointer, values: Vector) {
        ensure!(values.dtype() == target.dtype(), Type, "{values} cannot be stored at {target}");
        let (word, _) = words(target.dtype(), values.elements().len());
        let (stored, hints) = (values.bit_cast(word).elements(), self.allowed(hints, target));
        self.emit(false, hints, target, stored.to_vec());
    }

    /// The hints that PTX has for this kind of access.
    fn allowed(self, hints: CacheHints, at: Pointer) -> CacheHints {
        if at.memory() != Memory::Global {
            return CacheHints::default();
        }
        let is_cached =
            matches!(self, Access::Cached(operator) if operator != CacheOperator::Through);
        let is_ordered = matches!(self, Access::Ordered(_));
        let is_operator = matches!(hints.eviction, Some(Eviction::Streaming | Eviction::LastUse));
        let allowed = CacheHints {
            eviction: hints.eviction.filter(|_| is_ordered && !is_operator),
            policy: hints.policy.filter(|_| self != Access::Volatile),
            is_invariant: hints.is_invariant && is_cached,
            ..hints
        };
        for (name, is_lost) in [
            ("an eviction priority", allowed.eviction != hints.eviction),
            ("a cache policy", allowed.policy.is_some() != hints.policy.is_some()),
            ("`invariant`", allowed.is_invariant != hints.is_invariant),
        ] {
            if is_lost {
                warn(format!("{name} has no effect beside this memory order or cache operator"));
            }
        }
        allowed
    }

    fn emit(
        self,
        is_load: bool,
        hints: CacheHints,
        at: Pointer,
        words: Vec<Scalar>,
    ) -> Vec<Scalar> {
        if let Access::Ordered(semantics) = self {
            let (own, problem) = match is_load {
                true => (Order::Acquire, "a load cannot release"),
                false => (Order::Release, "a store cannot acquire"),
            };
            ensure!([Order::Relaxed, own].contains(&semantics.order), Value, "{problem}");
        }
        let has_no_cache = matches!(self, Access::Cached(_)) && at.memory() != Memory::Global;
        hints.bind(is_load, (!has_no_cache).then_some(self), checked(at), words).emit_registers()
    }
}

/// The type and the number of the registers that hold some elements.
fn words(dtype: DType, count: usize) -> (DType, usize) {
    let bits = count.saturating_mul(dtype.element_bits() as usize);
    ensure!(
        dtype != DType::Bool && bits.is_power_of_two() && (8..=128).contains(&bits),
        Unsupported,
        "one access moves 1, 2, 4, 8 or 16 bytes of numbers, not {count} of {dtype}"
    );
    let word = match bits {
        8 => DType::U8,
        16 => DType::U16,
        _ if dtype.bits() == 64 => DType::U64,
        _ => DType::U32,
    };
    (word, bits / word.bits() as usize)
}
