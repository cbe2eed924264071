//! Whether PyTorch records or differentiates a call, which decides if it can skip the dispatcher.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::traced::Object;

/// What is asked of PyTorch at each call.
pub(in crate::runtime) struct Torch {
    /// `Tensor` and `Parameter`.
    classes: [Py<PyType>; 2],
    /// Each gives a true value while operators are recorded or transformed.
    observers: [Py<PyAny>; 3],
    is_grad_enabled: Py<PyAny>,
    forward_mode: Py<PyModule>,
    pub increment_version: Py<PyAny>,
    pub empty_like: Py<PyAny>,
    pub module: Py<PyModule>,
}

impl Torch {
    pub fn get(py: Python<'_>) -> PyResult<&'static Torch> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        TORCH.get_or_try_init(py, || {
            let (torch, native) = (py.import("torch")?, py.import("torch._C")?);
            let function = |name| native.getattr(name).map(Bound::unbind);
            let parameter = torch.getattr("nn")?.getattr("Parameter")?;
            Ok(Torch {
                classes: [torch.getattr("Tensor")?.extract()?, parameter.extract()?],
                observers: [
                    function("_len_torch_dispatch_stack")?,
                    function("_are_functorch_transforms_active")?,
                    function("_is_tracing")?,
                ],
                is_grad_enabled: function("is_grad_enabled")?,
                forward_mode: py.import("torch.autograd.forward_ad")?.unbind(),
                increment_version: function("_increment_version")?,
                empty_like: torch.getattr("empty_like")?.unbind(),
                module: torch.unbind(),
            })
        })
    }

    /// Whether the dispatcher would do nothing for these objects but call the kernel, and record
    /// its backward pass.
    pub fn is_plain(&self, py: Python<'_>, tensors: &[Object<'_>]) -> PyResult<bool> {
        for tensor in tensors {
            if !self.classes.iter().any(|class| class.as_ptr() == tensor.get_type_ptr().cast()) {
                return Ok(false);
            }
        }
        for observer in &self.observers {
            if observer.bind(py).call0()?.is_truthy()? {
                return Ok(false);
            }
        }
        let level = self.forward_mode.bind(py).getattr(intern!(py, "_current_level"))?;
        Ok(level.extract::<i64>()? < 0)
    }

    /// Whether autograd must record a call on these tensors.
    pub fn needs_gradient(&self, py: Python<'_>, tensors: &[Object<'_>]) -> PyResult<bool> {
        for tensor in tensors {
            if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()? {
                return self.is_grad_enabled.bind(py).call0()?.is_truthy();
            }
        }
        Ok(false)
    }

    /// Whether the dispatcher would do nothing but call the kernel.
    pub fn can_skip(&self, py: Python<'_>, tensors: &[Object<'_>]) -> PyResult<bool> {
        Ok(self.is_plain(py, tensors)? && !self.needs_gradient(py, tensors)?)
    }
}

/// Whether these are all plain PyTorch tensors, which nothing differentiates or records.
#[pyfunction]
pub(in crate::runtime) fn can_skip_dispatcher(
    py: Python<'_>,
    tensors: Vec<Object<'_>>,
) -> PyResult<bool> {
    Ok(Torch::get(py)?.can_skip(py, &tensors)? && !are_meta(tensors.first())?)
}

/// The first tensor tells: a call that mixes meta tensors with others is an error on either route.
pub(in crate::runtime) fn are_meta(first: Option<&Object<'_>>) -> PyResult<bool> {
    first.map_or(Ok(false), |it| it.getattr(intern!(it.py(), "is_meta"))?.is_truthy())
}
