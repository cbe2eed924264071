//! A custom call's plan: which function it runs, and how XLA's buffers become the arguments.
//!
//! Plans are JSON, written by `ferrocute.jax` and kept in exported programs. A plan names its
//! bundle by a digest, so a call finds its function from the plan's few bytes alone. Functions are
//! kept for good, since XLA does not say when a program ends.

use std::mem::MaybeUninit;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{ptr, slice};

use ferrocute::load::{Environment, Error, Function, Library, Stream};
use ferrocute_ffi::{ArrayObject, BigIntObject, DLDevice, DLDeviceType, DLTensor, TVMFFIAny};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::buffer::{Buffer, Buffers};

const FORMAT: u64 = 1;
/// The arguments of a call that need more words than this go on the heap.
const STACK_WORDS: usize = 256;

#[derive(Deserialize)]
struct Header {
    format: u64,
}

#[derive(Deserialize)]
struct Plan {
    digest: String,
    function: String,
    arguments: Vec<Argument>,
}

/// Buffers are numbered with the operands first and then the results.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Argument {
    /// `modes` has the buffer's dimension for each mode, and `order` the modes, fastest first.
    Tensor {
        buffer: usize,
        alignment: usize,
        modes: Vec<usize>,
        order: Vec<usize>,
    },
    Pointer {
        buffer: usize,
        alignment: usize,
    },
    Extent {
        buffer: usize,
        dimension: usize,
    },
    Stream,
    None,
    Bool(bool),
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
    Tuple(Vec<Argument>),
}

const fn words<T>() -> usize {
    assert!(align_of::<T>() <= align_of::<u64>());
    size_of::<T>().div_ceil(size_of::<u64>())
}

/// What the arguments of a plan need in all.
#[derive(Default)]
struct Requirements {
    /// The number and the alignment of each buffer that is passed.
    alignments: Vec<(usize, usize)>,
    /// The size of the arena that [`Packer`] takes.
    words: usize,
}

impl Requirements {
    fn add(&mut self, argument: &Argument) -> Result<(), Error> {
        if let Argument::Tensor { buffer, alignment, .. }
        | Argument::Pointer { buffer, alignment } = *argument
        {
            if !alignment.is_power_of_two() {
                return Err(invalid("an alignment is not a power of two"));
            }
            self.alignments.push((buffer, alignment));
        }
        self.words += words::<TVMFFIAny>();
        match argument {
            Argument::Tensor { modes, order, .. } => {
                let is_permutation = |list: &[usize]| {
                    list.len() == modes.len() && (0..list.len()).all(|it| list.contains(&it))
                };
                if !is_permutation(modes) || !is_permutation(order) {
                    return Err(invalid("a tensor's modes are not a permutation"));
                }
                self.words += words::<DLTensor>() + 2 * modes.len();
            }
            Argument::Integer(_) => self.words += words::<BigIntObject>(),
            Argument::Tuple(items) => {
                self.words += words::<ArrayObject>();
                items.iter().try_for_each(|item| self.add(item))?;
            }
            _ => {}
        }
        Ok(())
    }
}

#[cold]
fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Value(format!("the plan of a Ferrocute call is not valid: {problem}"))
}

/// The device that a call's buffers are on, and its stream there.
pub(super) type Placement = (DLDevice, Stream);

/// A plan with its function loaded.
pub(super) struct Call {
    plan: Box<[u8]>,
    function: Function,
    arguments: Vec<Argument>,
    requirements: Requirements,
}

#[derive(Default)]
struct Loaded {
    calls: FxHashMap<&'static [u8], &'static Call>,
    libraries: FxHashMap<String, Library>,
}

impl Call {
    /// The call with this plan. The bundle is read only if no earlier plan had its digest.
    ///
    /// A program keeps its plans in place, so a plan's address says where to look first, without
    /// a lock. The text is still compared, since addresses collide and are reused.
    ///
    /// # Safety
    /// As for [`Library::new`].
    #[inline]
    pub unsafe fn find<'a>(
        plan: &[u8],
        bundle: impl FnOnce() -> Result<&'a [u8], Error>,
    ) -> Result<&'static Call, Error> {
        const BITS: u32 = 12;
        static RECENT: [AtomicPtr<Call>; 1 << BITS] =
            [const { AtomicPtr::new(ptr::null_mut()) }; 1 << BITS];

        let mixed = (plan.as_ptr().addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &RECENT[(mixed >> (u64::BITS - BITS)) as usize];
        // SAFETY: calls are never changed or freed. The caller trusts the code.
        unsafe {
            match slot.load(Ordering::Acquire).as_ref() {
                Some(call) if *call.plan == *plan => Ok(call),
                _ => Call::load(plan, bundle()?).inspect(|&call| {
                    slot.store(ptr::from_ref(call).cast_mut(), Ordering::Release);
                }),
            }
        }
    }

    /// # Safety
    /// As for [`Library::new`].
    #[cold]
    unsafe fn load(plan: &[u8], bundle: &[u8]) -> Result<&'static Call, Error> {
        static LOADED: LazyLock<Mutex<Loaded>> = LazyLock::new(Mutex::default);
        let mut known = LOADED.lock();
        if let Some(&call) = known.calls.get(plan) {
            return Ok(call);
        }
        let Header { format } = serde_json::from_slice(plan).map_err(invalid)?;
        if format != FORMAT {
            return Err(invalid(format!("it has format {format}, and this one reads {FORMAT}")));
        }
        let Plan { digest, function, arguments } = serde_json::from_slice(plan).map_err(invalid)?;
        let mut requirements = Requirements::default();
        arguments.iter().try_for_each(|argument| requirements.add(argument))?;
        if !known.libraries.contains_key(&digest) {
            // SAFETY: the caller trusts the code.
            known.libraries.insert(digest.clone(), unsafe { Library::from_bytes(bundle) }?);
        }
        let function = known.libraries[&digest].function(&function)?;
        let call =
            &*Box::leak(Box::new(Call { plan: plan.into(), function, arguments, requirements }));
        known.calls.insert(&call.plan, call);
        Ok(call)
    }

    /// # Safety
    /// The buffers and the stream must be of that device, and the function must write only results.
    #[inline]
    pub unsafe fn run(&self, buffers: Buffers, (device, stream): Placement) -> Result<(), Error> {
        let lacking = self.requirements.alignments.iter().filter(|&&(number, alignment)| {
            buffers.get(number).is_some_and(|buffer| !buffer.is_aligned(alignment))
        });
        let is_cpu = device.device_type == DLDeviceType::kDLCPU;
        // SAFETY: the caller vouches for the buffers, and copies are as good.
        unsafe {
            match is_cpu.then(|| lacking.map(|&(_, alignment)| alignment).max()).flatten() {
                Some(most) => buffers.aligned(most, |it| self.enter(it, (device, stream))),
                None => self.enter(buffers, (device, stream)),
            }
        }
    }

    /// # Safety
    /// As for [`Call::run`].
    unsafe fn enter(&self, buffers: Buffers, (device, stream): Placement) -> Result<(), Error> {
        let (mut stack, mut heap) = ([const { MaybeUninit::uninit() }; STACK_WORDS], Vec::new());
        let arena = if self.requirements.words <= STACK_WORDS {
            &mut stack[..]
        } else {
            heap.reserve_exact(self.requirements.words);
            heap.spare_capacity_mut()
        };
        let mut packer = Packer { buffers, device, stream, arena };
        let values = packer.list(&self.arguments).map_err(invalid)?;
        let mut environment = Environment::default();
        environment.stream = stream;
        // SAFETY: the values point into the arena, and each tensor covers exactly its buffer.
        unsafe { self.function.call_raw(values, &environment) }.map(drop)
    }
}

/// Makes TVM-FFI values, and what they point to, in an arena of [`Requirements::words`].
struct Packer<'a> {
    buffers: Buffers<'a>,
    device: DLDevice,
    stream: Stream,
    arena: &'a mut [MaybeUninit<u64>],
}

impl<'a> Packer<'a> {
    fn take<T>(&mut self, count: usize) -> &'a mut [MaybeUninit<T>] {
        let (taken, rest) = std::mem::take(&mut self.arena).split_at_mut(count * words::<T>());
        self.arena = rest;
        // SAFETY: those words are large and aligned enough, and nothing else has them.
        unsafe { slice::from_raw_parts_mut(taken.as_mut_ptr().cast(), count) }
    }

    fn keep<T>(&mut self, object: T) -> &'a T {
        self.take(1)[0].write(object)
    }

    fn buffer(&self, number: usize) -> Result<&'a Buffer, &'static str> {
        self.buffers.get(number).ok_or("a buffer is missing")
    }

    fn list(&mut self, arguments: &[Argument]) -> Result<&'a [TVMFFIAny], &'static str> {
        let values = self.take(arguments.len());
        for (value, argument) in values.iter_mut().zip(arguments) {
            value.write(self.value(argument)?);
        }
        // SAFETY: each was written.
        Ok(unsafe { slice::from_raw_parts(values.as_ptr().cast(), values.len()) })
    }

    #[inline(always)]
    fn value(&mut self, argument: &Argument) -> Result<TVMFFIAny, &'static str> {
        Ok(match *argument {
            Argument::Tensor { buffer, ref modes, ref order, .. } => {
                let (buffer, rank) = (self.buffer(buffer)?, modes.len());
                let dimensions = buffer.dimensions();
                if dimensions.len() != rank {
                    return Err("a buffer has another rank");
                }
                let (shape, strides) = self.take::<i64>(2 * rank).split_at_mut(rank);
                let mut stride = 1_i64;
                for &mode in order {
                    strides[mode].write(stride);
                    stride = stride.saturating_mul(*shape[mode].write(dimensions[modes[mode]]));
                }
                TVMFFIAny::tensor(self.keep(DLTensor {
                    data: buffer.data(),
                    device: self.device,
                    ndim: rank as i32,
                    dtype: buffer.dtype().ok_or("a buffer's data type is not supported")?,
                    shape: shape.as_mut_ptr().cast(),
                    strides: strides.as_mut_ptr().cast(),
                    byte_offset: 0,
                }))
            }
            Argument::Pointer { buffer, .. } => TVMFFIAny::pointer(self.buffer(buffer)?.data()),
            Argument::Extent { buffer, dimension } => {
                let extent = self.buffer(buffer)?.dimensions().get(dimension);
                TVMFFIAny::int(*extent.ok_or("a dimension is missing")?)
            }
            Argument::Stream => TVMFFIAny::pointer(self.stream.as_raw()),
            Argument::None => TVMFFIAny::NONE,
            Argument::Bool(value) => TVMFFIAny::bool(value),
            Argument::Integer(value) => match i64::try_from(value) {
                Ok(value) => TVMFFIAny::int(value),
                Err(_) => TVMFFIAny::big_int(self.keep(BigIntObject::new(value))),
            },
            Argument::Float(bits) => TVMFFIAny::float(f64::from_bits(bits)),
            Argument::Tuple(ref items) => {
                let array = ArrayObject::new(self.list(items)?);
                TVMFFIAny::array(self.keep(array))
            }
        })
    }
}
