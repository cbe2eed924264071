//! The fast path of the argument checks: straight-line code that accepts an ordinary CUDA tensor.
//!
//! A launch pushes the bundle out of the processor's caches, so what a call costs is the amount of
//! code and tables that it touches. A fast path touches little. It only ever accepts: it leaves the
//! state that [`TENSOR`](crate::runtime::TENSOR) would leave, or changes nothing and lets that
//! routine decide. Ordinary means on a GPU, not empty, and with explicit strides that keep their
//! promises even in modes of size 1, the symbolic ones being positive.

use std::mem::offset_of;

use cranelift_codegen::ir::{Block, InstBuilder};
use ferrocute_ffi::{DLTensor, TVMFFITypeIndex as Index, TensorObject};
use itertools::Itertools;

use super::arguments::{Checker, binding_of};
use super::dtype_key;
use crate::native::{Field, Target, Word};
use crate::runtime::{Binding, CUDA, Call, PAYLOAD, Promise, TENSOR, type_index};
use crate::{DeviceKind, Extent, Stride, SymbolId, TensorSpec};

/// How many tensors of a function get a fast path, which bounds the time to compile it.
const MAX_FAST_PATHS: usize = 16;

/// Where a tensor's rows are in the table, and its binding in the frame.
pub(super) struct Places {
    pub argument: i64,
    pub promises: i64,
    pub binding: i64,
}

/// The first use of a symbol.
struct FirstUse<'a> {
    symbol: SymbolId,
    value: Word<'a>,
    /// The position of its promise among the tensor's.
    promise: usize,
    /// For a stride, its mode's extent.
    extent: Option<Word<'a>>,
}

fn stride_symbols(tensor: &TensorSpec<SymbolId>) -> impl Iterator<Item = SymbolId> {
    tensor.strides.iter().filter_map(|stride| match stride {
        Stride::Symbol(symbol) => Some(*symbol),
        _ => None,
    })
}

/// Whether a tensor can be ordinary, and the order in which its modes are checked does not matter.
fn is_plain(tensor: &TensorSpec<SymbolId>) -> bool {
    let is_zero =
        |stride: &_| matches!(stride, Stride::Static(0) | Stride::Product { factor: 0, .. });
    !tensor.shape.is_empty()
        && !tensor.shape.contains(&Extent::Static(0))
        && !tensor.strides.iter().any(is_zero)
        && stride_symbols(tensor).all_unique()
}

impl<'a> Checker<'a, '_> {
    /// Accepts the tensor in `any` if it is ordinary, and else calls the routine that checks it.
    pub fn tensor(&mut self, spec: &TensorSpec<SymbolId>, places: &Places, any: Word<'a>) {
        let check = || self.check_with(&TENSOR, places.argument, any);
        let on_gpu = spec.device == DeviceKind::Gpu;
        if on_gpu && self.gpu_tensors < MAX_FAST_PATHS && is_plain(spec) {
            self.e.attempt(|give_up| self.accept(spec, places, any, give_up), check);
        } else {
            check();
        }
        self.gpu_tensors += usize::from(on_gpu);
        self.mentioned.extend(spec.extent_symbols().copied().chain(stride_symbols(spec)));
    }

    fn accept(&self, spec: &TensorSpec<SymbolId>, places: &Places, any: Word<'a>, give_up: Block) {
        let (e, call) = (self.e, self.call);
        let need = |condition| e.proceed_if(condition, give_up);
        let (index, payload) = (type_index(any), any.load(PAYLOAD));
        let is_object = index.eq(i64::from(Index::kTVMFFITensor));
        need(index.eq(is_object.select(index, i64::from(Index::kTVMFFIDLTensorPtr))));
        need(payload.ne(0));
        let tensor = payload + is_object.select(offset_of!(TensorObject, tensor) as i64, 0);
        // The rank and the dtype are neighbours.
        let dtype = dtype_key(spec.dtype).expect("it was validated");
        need(tensor.load(offset_of!(DLTensor, ndim)).eq(spec.shape.len() as i64 | dtype << 32));
        need(tensor.load_i32(offset_of!(DLTensor, device.device_type)).eq(CUDA));
        let id = tensor.load_i32(offset_of!(DLTensor, device.device_id));
        if self.gpu_tensors > 0 {
            need(call.get(Call::DeviceType).eq(CUDA));
            need(call.get(Call::DeviceId).eq(id));
        }
        let fields = [
            offset_of!(DLTensor, data),
            offset_of!(DLTensor, shape),
            offset_of!(DLTensor, strides),
        ];
        let [data, shape, strides] = fields.map(|offset| {
            let pointer = tensor.load(offset);
            need(pointer.ne(0));
            pointer
        });
        let address = data + tensor.load(offset_of!(DLTensor, byte_offset));
        let (first_uses, faults) = self.modes(spec, shape, strides);
        need((faults | (address & (spec.alignment as i64 - 1))).eq(0));

        let frame = call.get(Call::Frame);
        for FirstUse { symbol, value, promise, extent } in first_uses {
            let owner = e.address(Target::Table, places.promises + promise as i64 * Promise::SIZE);
            let binding = frame + binding_of(symbol);
            binding.set(Binding::Value, value);
            binding
                .set(Binding::Owner, extent.map_or(owner, |extent| extent.eq(1).select(0, owner)));
        }
        (frame + places.binding).set(Binding::Value, address);
        if self.gpu_tensors == 0 {
            call.set(Call::DeviceOwner, e.address(Target::Table, places.argument));
            call.set(Call::DeviceType, CUDA);
            call.set(Call::DeviceId, id);
        }
    }

    /// The symbols that a tensor uses first, and a word that is 0 if its modes are ordinary.
    fn modes(
        &self,
        spec: &TensorSpec<SymbolId>,
        shape: Word<'a>,
        strides: Word<'a>,
    ) -> (Vec<FirstUse<'a>>, Word<'a>) {
        let (mut first_uses, mut faults) = (Vec::new(), Vec::new());
        let extents: Vec<_> = (0..spec.shape.len()).map(|mode| shape.load(8 * mode)).collect();
        for (mode, (extent, &value)) in spec.shape.iter().zip(&extents).enumerate() {
            faults.push(match *extent {
                Extent::Static(extent) => value ^ extent,
                Extent::Symbol(symbol) => {
                    let using = FirstUse { symbol, value, promise: 2 * mode, extent: None };
                    self.symbol(using, &mut first_uses)
                }
            });
        }
        extents.iter().copied().reduce(|elements, extent| {
            let (product, wrapped) = elements.overflowing_mul(extent);
            faults.push(wrapped.select(1, 0));
            product
        });
        for (mode, stride) in spec.strides.iter().enumerate() {
            let value = strides.load(8 * mode);
            faults.push(match stride {
                &Stride::Static(stride) => value ^ stride,
                &Stride::Symbol(symbol) => {
                    let extent = Some(extents[mode]);
                    let using = FirstUse { symbol, value, promise: 2 * mode + 1, extent };
                    self.symbol(using, &mut first_uses)
                }
                Stride::Product { factor, symbols } => {
                    let factors = symbols.iter().map(|&symbol| {
                        let mode = spec.shape.iter().position(|&x| x == Extent::Symbol(symbol));
                        extents[mode.expect("a product is of the tensor's own extents")]
                    });
                    value ^ factors.fold(self.e.word(*factor), |product, x| product * x)
                }
            });
        }
        (first_uses, faults.into_iter().reduce(|a, b| a | b).expect("it has a mode"))
    }

    /// A word that is 0 if the value is positive and keeps the symbol's promises.
    fn symbol(&self, using: FirstUse<'a>, first_uses: &mut Vec<FirstUse<'a>>) -> Word<'a> {
        let FirstUse { symbol: id, value, .. } = using;
        let symbol = &self.signature.symbols()[id.index()];
        let range = ((value - 1) | value) >> (i64::from(symbol.width.dtype().bits()) - 1);
        if self.mentioned.contains(&id) {
            let binding = self.call.get(Call::Frame) + binding_of(id);
            let unbound = binding.get(Binding::Owner).eq(0).select(1, 0);
            return range | unbound | (value ^ binding.get(Binding::Value));
        }
        if let Some(first) = first_uses.iter().find(|first| first.symbol == id) {
            return value ^ first.value;
        }
        first_uses.push(using);
        match symbol.divisibility {
            1 => range,
            power if power.is_power_of_two() => range | (value & (power as i64 - 1)),
            divisor => {
                let divisor = self.e.word(divisor as i64).value;
                let remainder = self.e.builder().ins().urem(value.value, divisor);
                range | self.e.wrap(remainder)
            }
        }
    }
}
