//! Inline PTX, and the casts that go with it.

use ferrocute::gpu::{InlinePtx, PtxType};
use ferrocute::promotion::assign;
use ferrocute::{DType, Elements, Memory, Number, Pred, Vector, ensure};
use pyo3::prelude::*;

use super::convert::{mismatch, native};
use super::numeric::IrValue;
use super::{FromPython, Object, PyPointer, as_dtype};

/// A numeric class, or an object with an `element_type` and a `shape`.
impl<'py> FromPython<'py> for PtxType {
    fn from_python(object: &Object<'py>) -> Self {
        if let Some(dtype) = as_dtype(object) {
            return PtxType { dtype, lanes: None };
        }
        let missing = |_| mismatch("a number's or a vector's type", object);
        let part = |name: &str| object.getattr(name).unwrap_or_else(missing);
        let lanes =
            Vec::<usize>::from_python(&part("shape")).into_iter().fold(1, usize::saturating_mul);
        PtxType { dtype: DType::from_python(&part("element_type")), lanes: Some(lanes) }
    }
}

/// A number or a vector. A pointer stands for its address.
struct Operand(Elements);

impl<'py> FromPython<'py> for Operand {
    fn from_python(object: &Object<'py>) -> Self {
        let Some(PyPointer(pointer)) = native(object) else {
            return Operand(Elements::from_python(object));
        };
        ensure!(pointer.memory() != Memory::Register, Unsupported,
            "inline PTX cannot take a pointer to registers"; "pass the elements as operands");
        Operand(pointer.unswizzled().address().into())
    }
}

fn prepare(
    text: &str,
    has_side_effects: bool,
    operands: Vec<Operand>,
) -> (InlinePtx, Vec<Elements>) {
    let ptx = InlinePtx::new(text);
    (if has_side_effects { ptx } else { ptx.pure() }, operands.into_iter().map(|it| it.0).collect())
}

functions! { register, py;
    /// Emits PTX with LLVM's constraints, and gives its results.
    fn _constrained_ptx(
        text: String, constraints: String, results: Vec<PtxType>, operands: Vec<Operand>,
        has_side_effects: bool
    ) {
        let (ptx, operands) = prepare(&text, has_side_effects, operands);
        let values = ptx.emit_constrained(&constraints, &results, &operands);
        Vec::from_iter(values.into_iter().map(IrValue))
    }

    /// Emits PTX with each value in the register of its type, and gives its results.
    fn _typed_ptx(
        text: String, guard: Option<Pred>, results: Vec<PtxType>, operands: Vec<Operand>,
        has_side_effects: bool
    ) {
        let (ptx, operands) = prepare(&text, has_side_effects, operands);
        ptx.emit_typed(&results, &operands, guard)
    }

    /// Reinterprets a value's bits as another type of the same width.
    fn _bit_cast(kind: PtxType, value: Elements) { IrValue(kind.bit_cast(value)) }

    /// The `cutlass.Vector` of some numbers of a type, with the last mode of its shape fastest.
    fn _vector(dtype: DType, elements: Vec<Number>; shape: Vec<usize> = vec![elements.len()]) {
        ensure!(shape.iter().copied().fold(1, usize::saturating_mul) == elements.len(), Value,
            "a vector of the shape {shape:?} cannot hold {} elements", elements.len());
        Vector::from_row_major(&shape, |index| match elements[index] {
            Number::Scalar(it) if dtype.is_integer() && it.dtype().is_integer() => it.to(dtype),
            number => assign(number, dtype),
        })
    }
}
