//! The table of PTX instructions: one row for each instruction or family of instructions.
//!
//! A row gives an instruction's parameters, its results, its spelling, its effect, and the feature
//! and PTX version that it needs. It becomes a function of this module, and in Python a function
//! of `experimental.primitives` and of `cute.arch`. Typed wrappers such as
//! [`Mbarrier`](crate::mbarrier::Mbarrier) call these functions.
//!
//! ```text
//! /// Starts to bring bytes into the L2 cache.
//! cp_async_bulk_prefetch(src_mem: GLOBAL, size: U32; l2_cache_hint: U64)
//!     => "cp.async.bulk.prefetch.L2.global<{l2_cache_hint?}.L2::cache_hint> \
//!         [{src_mem}], {size}<, {l2_cache_hint}>",
//!     SideEffect, Since(Tma, (8, 0));
//! ```
//!
//! Each parameter has a [`Kind`]. Those after the `;` are optional: Rust leaves one out with `()`
//! or `None`, and a flag with `false`. One result is written `-> d: U32`, and any other number of
//! them `-> [d: U32, p: PRED]`; a result that the spelling leaves out is not returned.
//!
//! | In a spelling | Stands for |
//! |---|---|
//! | `{x}` | a register, an immediate or a modifier; several registers are put in braces |
//! | `{x.braced}` | the registers in braces, even if there is only one |
//! | `{x.type}`, `{x.bits}`, `{x.sign}` | of a value or a type: `s32`, `32` and `s` |
//! | `{x.len}`, `{x.vector}` | of a list: `4` and `v4`; a list of one has no `vector` |
//! | `{x.space}`, `{x.scope}` | of an address: `shared` and `cta`, or `shared::cluster` and `cluster` |
//! | `{x?}` | nothing, if `x` is given |
//! | `{x=a,b}`, `{x.bits=16}` | nothing, if that is spelled `a` or `b`, or `16` |
//! | `<first/second>` | the first text in which every `{}` stands for something, or else nothing |
//! | `{{`, `}}` | a brace |
//! | `;` at the end | that a condition around it stays a branch, and does not become its predicate |
//!
//! The simulator does not read this table. It has rules of its own, so that it can find a mistake
//! here.

/// Declares rows of the table, and a function for each.
macro_rules! instructions {
    ($(
        $(#[doc = $doc:literal])+
        $name:ident($($required:ident: $kind:expr),*
            $(; $($optional:ident: $other:expr $(=> $default:expr)?),+)?)
        $(-> $result:ident: $result_kind:expr =>)?
        $(-> [$($each:ident: $each_kind:expr),+] =>)?
        $(=>)? $spelling:expr, $effect:ident $(, $note:expr)*;
    )+) => {
        #[allow(non_upper_case_globals)]
        pub(super) mod rows {
            use super::*;

            $(pub static $name: Row = Row {
                name: stringify!($name),
                doc: concat!($($doc, "\n"),+),
                parameters: &[
                    $(Parameter { name: stringify!($required), kind: $kind, default: None },)*
                    $($(Parameter {
                        name: without_raw_prefix(stringify!($optional)),
                        kind: $other,
                        default: Some(|| Argument::from(($($default)?))),
                    },)+)?
                ],
                results: &[
                    $((stringify!($result), $result_kind))?
                    $($((stringify!($each), $each_kind)),+)?
                ],
                spelling: $spelling,
                effect: Effect::$effect,
                notes: &[$($note),*],
            };)+
        }

        pub(super) static ROWS: &[&Row] = &[$(&rows::$name),+];

        $($(#[doc = $doc])+
        #[allow(clippy::too_many_arguments)]
        pub fn $name(
            $($required: impl Into<Argument>,)* $($($optional: impl Into<Argument>,)+)?
        ) $(-> returned!($result, Scalar))? $(-> returned!($($each)+, Vec<Scalar>))? {
            let call = rows::$name.bind(&[$($required.into(),)* $($($optional.into(),)+)?]);
            let _results = call.emit_registers();
            $(returned!($result, _results[0]))? $(returned!($($each)+, _results))?
        })+
    };
}

/// What follows the comma. It lets a repetition over a row's results produce a type or a value.
macro_rules! returned {
    ($($result:ident)+, $($tokens:tt)+) => {
        $($tokens)+
    };
}

/// The [`Call`] of a row, for a caller that adds it to the IR itself. Optional arguments at the
/// end can be left out.
macro_rules! bind {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::isa::rows::$name.bind(&[$($crate::isa::Argument::from($argument)),*])
    };
}
pub(crate) use bind;

mod modifiers;
mod operand;
mod ptx_type;
mod row;
mod spelling;
mod table;

pub use self::modifiers::{ENUMERATIONS, Words};
pub use self::operand::{Argument, Kind, type_name};
pub use self::ptx_type::PtxType;
pub(crate) use self::row::Call;
pub use self::row::{Parameter, Row};
pub use self::table::*;

/// Stand-ins for registers of a type, with which a [`Call`] is bound once for many uses.
pub(crate) fn placeholders(dtype: crate::DType, count: usize) -> Vec<crate::Scalar> {
    vec![crate::Scalar::new(dtype, 0); count]
}
