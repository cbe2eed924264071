//! The key under which a direct call looks for compiled code. Equal keys mean equal signatures.

use ferrocute::Width;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::argument::{ArgumentKind, RealTensor};
use super::dlpack::View;
use super::frame::{Frame, Slot};
use super::marks::{Mark, Marks, dynamic_modes, leading_mode};
use super::walk::Visitor;
use crate::traced::Object;

/// What a direct call gathers in its one pass over the arguments.
#[derive(Default)]
pub(super) struct Call<'py> {
    pub key: SmallVec<[u8; 512]>,
    pub frame: Frame<'py>,
    /// The constants, for the guards.
    pub roots: SmallVec<[Object<'py>; 8]>,
    /// The indices of the roots that are run-time values inside other roots.
    pub held: Vec<usize>,
}

impl<'py> Call<'py> {
    /// Appends some words to the key.
    #[inline(always)]
    pub fn note<const N: usize>(&mut self, words: [u64; N]) {
        if words.iter().all(|&word| word < 0x80) {
            return self.key.extend_from_slice(&words.map(|word| word as u8));
        }
        // Seven bits to a byte, since most words are small and the key is hashed at each call.
        for mut word in words {
            while word >= 0x80 {
                self.key.push(word as u8 | 0x80);
                word >>= 7;
            }
            self.key.push(word as u8);
        }
    }

    #[inline]
    fn note_tensor(
        &mut self,
        view: &View,
        alignment: u64,
        modes: impl Iterator<Item = (Mark, Mark)>,
    ) {
        let (dtype, device, rank) = (view.dtype, view.device, view.shape.len() as u64);
        let (code, bits, lanes) = (dtype.code.into(), dtype.bits.into(), dtype.lanes.into());
        let (kind, ordinal) = (device.device_type.into(), device.device_id as u64);
        self.note([2, code, bits, lanes, kind, ordinal, alignment, rank]);
        for (extent, stride) in modes {
            let ([a, b], [c, d]) = (extent.key(), stride.key());
            self.note([a, b, c, d]);
        }
    }

    /// Spreads constants over keys, so that few guards are tried. Only the guards must be exact.
    fn note_constant(&mut self, object: &Object<'py>, depth: usize) {
        match object.cast_exact::<PyTuple>() {
            Ok(items) if depth < 3 && items.len() <= 16 => {
                self.note([1, items.len() as u64]);
                items.iter().for_each(|item| self.note_constant(&item, depth + 1));
            }
            _ => {
                let is_plain = object.is_instance_of::<PyInt>()
                    || object.is_exact_instance_of::<PyString>()
                    || object.is_instance_of::<PyType>()
                    || object.cast_exact::<PyFloat>().is_ok_and(|it| !it.value().is_nan());
                self.note([0, if is_plain { object.hash().unwrap_or(0) as u64 } else { 0 }]);
            }
        }
    }
}

impl<'py> Visitor<'py> for Call<'py> {
    type Output = Slot;

    #[inline(always)]
    fn visit_tensor(&mut self, object: &Object<'py>, tensor: RealTensor<'py>) -> PyResult<Slot> {
        let modes = dynamic_modes(&tensor.view, leading_mode(&tensor.view), Width::I64);
        self.note_tensor(&tensor.view, tensor.view.element_bytes(), modes);
        self.frame.visit_tensor(object, tensor)
    }

    #[inline(always)]
    fn visit(
        &mut self,
        object: &Object<'py>,
        kind: ArgumentKind<'py>,
        items: Vec<Slot>,
    ) -> PyResult<Slot> {
        match &kind {
            ArgumentKind::None => self.note([0]),
            ArgumentKind::Constant => {
                self.note([1]);
                self.note_constant(object, 0);
                self.roots.push(object.clone());
            }
            ArgumentKind::Tensor(tensor) => {
                let Marks { alignment, shape, strides } = tensor.marks();
                self.note_tensor(&tensor.view, alignment, shape.into_iter().zip(strides));
            }
            ArgumentKind::Pointer(it) => {
                self.note([3, it.spec.dtype as u64, it.spec.alignment, it.spec.device as u64])
            }
            ArgumentKind::Scalar(_, it) => {
                self.note([4, it.dtype as u64 | u64::from(it.label) << 8])
            }
            ArgumentKind::Stream(_) => self.note([5]),
            // The frame refuses all of these but the environment's stream.
            ArgumentKind::Fake(..) | ArgumentKind::Declared(_) => self.note([6]),
            ArgumentKind::Tuple(parts) => {
                let container = match &parts.aggregate {
                    None => u64::from(object.is_exact_instance_of::<PyList>()),
                    Some((_, rest)) => {
                        self.roots.push(rest.clone());
                        let holds_items = parts.aggregate().is_some_and(|it| it.holds_items);
                        for item in parts.items.iter().filter(|_| holds_items) {
                            self.held.push(self.roots.len());
                            self.roots.push(item);
                        }
                        2 + u64::from(holds_items)
                    }
                };
                self.note([7, container, items.len() as u64]);
            }
            ArgumentKind::StaticInteger(value) => self.note([8, *value as u64]),
            ArgumentKind::Struct(..) => {
                self.note([9, object.get_type_ptr().addr() as u64]);
                self.roots.push(object.get_type().into_any());
            }
        }
        self.frame.visit(object, kind, items)
    }
}
