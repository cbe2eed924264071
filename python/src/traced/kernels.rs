//! The library's kernels, for use inside a function that is being compiled.

use ferrocute::kernels::{self, TensorOpGemm};
use ferrocute::{DType, Tensor, Vector};
use pyo3::prelude::*;

use super::{FromPython, Object, OrRaise, ToPython};

functions! { register, py;
    /// Traces a `ferrocute.kernels.TensorOpGemm`.
    fn _launch_tensor_op_gemm(
        types: Object<'py>, warps: Object<'py>, a: Tensor, b: Tensor, c: Tensor,
        stream: Object<'py>, epilogue: Option<Object<'py>>
    ) {
        let [factors, result, accumulator]: [DType; 3] = FromPython::from_python(&types);
        let gemm = TensorOpGemm::new(factors, result, accumulator, FromPython::from_python(&warps));
        let stream = crate::runtime::stream(&stream).or_raise();
        gemm.launch_with(a, b, c, stream, |sums, _| finish(epilogue.as_ref(), sums))
    }

    /// Traces a `ferrocute.kernels.matmul`.
    fn _launch_matmul(
        a: Tensor, b: Tensor, out: Tensor, stream: Object<'py>, bias: Option<Tensor>,
        epilogue: Option<Object<'py>>
    ) {
        let stream = crate::runtime::stream(&stream).or_raise();
        let columns = out.extent(out.rank().saturating_sub(1));
        let add_bias = bias.map(|bias| kernels::epilogue::bias(bias, columns));
        kernels::matmul_with(a, b, out, stream, |sums, places| {
            finish(epilogue.as_ref(), add_bias.as_ref().map_or(sums, |add| add(sums, places)))
        })
    }
}

fn finish(epilogue: Option<&Object<'_>>, sums: Vector) -> Vector {
    let Some(function) = epilogue else { return sums };
    Vector::from_python(&function.call1((sums.into_python(function.py()),)).or_raise())
}
