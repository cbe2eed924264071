//! Bundles inside XLA programs. One handler serves every function, since a custom call carries
//! its own bundle and the plan of its arguments.

mod buffer;
mod call;
mod handler;

use ferrocute::load::Bundle;
use pyo3::prelude::*;

exports! { register; functions: handler::xla_handler, read_manifests; }

/// The manifests of a bundle's functions, as JSON. It runs none of the bundle's code.
#[pyfunction]
fn read_manifests(bundle: &[u8]) -> PyResult<String> {
    let refusal = |error: &dyn std::error::Error| exception!(PyValueError, "{error}");
    let bundle = Bundle::from_bytes(bundle.to_vec()).map_err(|error| refusal(&error))?;
    serde_json::to_string(&bundle.manifest().functions).map_err(|error| refusal(&error))
}
