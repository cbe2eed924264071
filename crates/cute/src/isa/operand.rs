//! The arguments of instructions, and how each kind of parameter checks and converts them.

use ferrocute_ir::DType;

use super::{PtxType, Words};
use crate::promotion::{assign, dtype_of, scalar};
use crate::{Elements, Memory, Number, Pointer, Scalar, Vector, ensure, refuse};

/// What a caller passes for a parameter of an instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Argument {
    /// Nothing: the parameter's default applies.
    Absent,
    /// A number or a flag, or a vector that fills one register.
    Value(Elements),
    /// An address.
    Pointer(Pointer),
    /// A modifier, such as `"gpu"`.
    Word(String),
    /// The type of a result.
    Type(PtxType),
    /// Several values or types.
    List(Vec<Argument>),
}

macro_rules! arguments {
    ($([$($generic:tt)*] $source:ty => |$it:pat_param| $argument:expr;)+) => {$(
        impl<$($generic)*> From<$source> for Argument {
            fn from($it: $source) -> Self {
                $argument
            }
        }
    )+};
}

arguments! {
    [] () => |()| Argument::Absent;
    [T: Into<Number>] T => |number| Argument::Value(Elements::All(number.into()));
    [] Vector => |vector| Argument::Value(vector.into());
    [] Pointer => |pointer| Argument::Pointer(pointer);
    [] &str => |word| Argument::Word(word.to_owned());
    [] String => |word| Argument::Word(word);
    [] DType => |dtype| Argument::Type(PtxType { dtype, lanes: None });
    [T: Into<Argument>] Option<T> => |option| option.map_or(Argument::Absent, T::into);
    [T: Into<Argument>] Vec<T> => |list| Argument::List(list.into_iter().map(T::into).collect());
}

/// What a parameter takes, or what type a result has.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Kind {
    /// A number that is converted to this type, or a vector of as many bits.
    Register(DType),
    /// A literal, or a number that widens to this type.
    Exact(DType),
    /// A number in its own type, or a vector that fills a register.
    Value,
    /// An integer of 32 or 64 bits, in its own type.
    Integer,
    /// The 64-bit state of an mbarrier, or a parity of any narrower type.
    Phase,
    /// A number of the type that another parameter has; as a result, one for each of its types.
    Like(&'static str),
    /// A literal, or a number that widens to the type of another parameter.
    ExactLike(&'static str),
    /// A pointer into one of these memories, or an integer address in the first.
    Address(&'static [Memory]),
    /// A static integer within these bounds, which is written into the text.
    Immediate(i64, i64),
    /// One of a set of modifiers.
    Word(Words),
    /// A static `bool`.
    Flag,
    /// One type or several.
    Types,
    /// The static M, N and K of a matrix product.
    Shape,
    /// One argument of a kind, or several. An empty list is absent.
    List(&'static Kind),
    /// A condition. Where it fails, the instruction has no effect and its results are zero.
    Guard,
    /// An option of a newer architecture, which is refused if it is given.
    Unsupported,
}

/// A checked argument, or a result.
#[derive(Clone, Debug, Default)]
pub(super) struct Operand {
    /// Its spelling, if it is an immediate or a modifier.
    pub text: Option<String>,
    pub registers: Vec<Scalar>,
    /// The type of each register before any packing.
    pub types: Vec<PtxType>,
    pub memory: Option<Memory>,
}

/// PTX's name for a type, such as `s32` or `e4m3`.
pub fn type_name(dtype: DType) -> String {
    match dtype {
        DType::F8E4M3 => "e4m3".to_owned(),
        DType::F8E5M2 => "e5m2".to_owned(),
        _ if dtype.is_signed() && dtype.is_integer() => format!("s{}", dtype.element_bits()),
        _ => dtype.name().to_owned(),
    }
}

/// The type of the register that holds a number or a vector.
pub(super) fn register_type(kind: PtxType) -> DType {
    let packed = || DType::integer(kind.bits().try_into().ok()?, false);
    let dtype = if kind.lanes.is_none() { Some(kind.dtype) } else { packed() };
    dtype.unwrap_or_else(|| refuse!(Type, "{kind} does not fill a register"))
}

/// The register that holds a number, or the bits of a vector.
pub(super) fn register(value: Elements) -> Scalar {
    match value {
        Elements::All(number) => scalar(number),
        Elements::Each(it) => it.bit_cast(register_type(PtxType::of(value))).elements()[0],
    }
}

impl Operand {
    fn spelled(text: impl ToString) -> Self {
        Operand { text: Some(text.to_string()), ..Operand::default() }
    }

    fn of(value: impl Into<Elements>) -> Self {
        let value = value.into();
        let (registers, types) = (vec![register(value)], vec![PtxType::of(value)]);
        Operand { registers, types, ..Operand::default() }
    }
}

impl Kind {
    /// Checks and converts an argument. `subject` names it for errors, and `type_of` returns the
    /// type of another parameter.
    pub(super) fn convert(
        self,
        argument: &Argument,
        subject: &dyn std::fmt::Display,
        type_of: &dyn Fn(&str) -> DType,
    ) -> Option<Operand> {
        use {Argument as A, Elements::*, Kind::*};
        let integer = |number: Number| {
            let value = number.to(DType::I64).to_int().as_static();
            value.unwrap_or_else(|| refuse!(Value, "{subject} must be known while compiling"))
        };
        Some(match (self, argument) {
            (_, A::Absent) => return None,
            (Unsupported, _) => refuse!(Unsupported, "{subject} is not supported"),
            (Register(dtype), &A::Value(All(number))) => {
                let is_float = matches!(number, Number::Scalar(it) if it.dtype().is_float());
                ensure!(!(is_float && dtype.is_integer()), Type,
                    "{subject} is an integer, not {}", dtype_of(number); "convert it with `to`");
                Operand::of(number.to(dtype))
            }
            (Register(dtype), &A::Value(vector)) => {
                Operand::of(PtxType { dtype, lanes: None }.bit_cast(vector))
            }
            (Exact(dtype), &A::Value(All(number))) => Operand::of(assign(number, dtype)),
            (Integer, &A::Value(All(number))) => {
                let dtype = dtype_of(number);
                ensure!(dtype.is_integer() && dtype.bits() >= 32, Type,
                    "an integer of 32 or 64 bits is needed here, not {dtype}";
                    "convert it with `to`");
                Operand::of(number)
            }
            (Phase, &A::Value(All(number))) if dtype_of(number).bits() < 64 => {
                Operand::of(number.to(DType::U32))
            }
            (Value | Phase, &A::Value(value)) => Operand::of(value),
            (Like(name), &A::Value(All(number))) => Operand::of(number.to(type_of(name))),
            (ExactLike(name), &A::Value(All(number))) => Operand::of(assign(number, type_of(name))),
            (Guard, &A::Value(All(number))) => Operand::of(number.to(DType::Bool)),
            (Address(memories), &A::Value(address)) => {
                Operand { memory: Some(memories[0]), ..Operand::of(address) }
            }
            (Address(memories), &A::Pointer(pointer)) => {
                ensure!(
                    memories.contains(&pointer.memory()),
                    Type,
                    "{subject} is a pointer to {}, not {pointer}",
                    Vec::from_iter(memories.iter().map(|it| it.name())).join(" or ")
                );
                let address = Operand::of(pointer.unswizzled().address());
                Operand { memory: Some(pointer.memory()), ..address }
            }
            (Immediate(min, max), &A::Value(All(number))) => {
                let value = integer(number);
                ensure!(
                    (min..=max).contains(&value),
                    Value,
                    "{subject} is from {min} to {max}, not {value}"
                );
                Operand::spelled(value)
            }
            (Word(words), A::Word(word)) => Operand::spelled(words.spell(word, subject)?),
            (Flag, &A::Value(All(number))) => (integer(number) != 0).then(Operand::default)?,
            (Types, &A::Type(kind)) => Operand { types: vec![kind], ..Operand::default() },
            (Shape, A::List(sizes))
                if let [A::Value(All(m)), A::Value(All(n)), A::Value(All(k))] = sizes[..] =>
            {
                Operand::spelled(format!("m{}n{}k{}", integer(m), integer(n), integer(k)))
            }
            (Types | List(_), A::List(items)) => {
                let parts = items.iter().filter_map(|it| self.convert(it, subject, type_of));
                return parts.reduce(|mut all, part| {
                    all.registers.extend(part.registers);
                    all.types.extend(part.types);
                    all
                });
            }
            (List(kind), item) => return kind.convert(item, subject, type_of),
            _ => refuse!(Type, "{subject} cannot be {argument:?}"),
        })
    }
}
