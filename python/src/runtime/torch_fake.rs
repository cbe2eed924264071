//! PyTorch's fake and meta tensors, which can be compiled for and never launched on.

use ferrocute::Signature;
use ferrocute_ffi::DLDevice;
use ferrocute_ffi::DLDeviceType::kDLCUDA;
use pyo3::prelude::*;

use super::dlpack::{Modes, Producer, View};
use crate::traced::Object;

/// Which extents and strides of a tensor without data are symbolic, a bit for each mode. The view
/// holds an example of each.
#[derive(Clone, Copy, Default)]
pub(super) struct Symbolic {
    pub shape: u32,
    pub strides: u32,
}

/// A value for each mode, and whether it is only an example.
type Examples = Vec<(i64, bool)>;

/// Why such a tensor cannot be launched on.
pub(super) const REFUSAL: &str = "is a fake or meta tensor, so only `cute.compile` takes it";

/// Describes a PyTorch tensor that DLPack cannot: a meta tensor, or one of a subclass that handles
/// its own operations. Of those subclasses, only fake tensors are taken.
#[cold]
pub(super) fn read(tensor: &Object<'_>) -> PyResult<View> {
    let module = tensor.py().import("ferrocute.torch._fake")?;
    let (empty, gpu, modes): (Object<'_>, Option<i32>, [Examples; 2]) =
        module.call_method1("describe", (tensor,))?.extract()?;
    let (rank, limit) = (modes[0].len(), Signature::MAX_RANK);
    require!(rank <= limit, PyValueError, "it needs a shape of 0 to {limit} modes, not {rank}");
    let (view, _) = Producer::of(&empty)?.expect("PyTorch's tensors have DLPack").read(&empty)?;
    let device = gpu.map_or(view.device, |device_id| DLDevice { device_type: kDLCUDA, device_id });
    let mask =
        |modes: &[(i64, bool)]| modes.iter().rfold(0, |mask, it| mask << 1 | u32::from(it.1));
    let fake = Some(Symbolic { shape: mask(&modes[0]), strides: mask(&modes[1]) });
    let [shape, strides] = modes.map(|modes| modes.iter().map(|it| it.0).collect::<Modes>());
    let mut view = View { address: 0, device, shape, strides, fake, ..view };
    if view.dtype.bits == 4 {
        view.dtype.lanes = 2;
        return view.unpack_pairs(0);
    }
    Ok(view)
}
