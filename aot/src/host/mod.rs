//! The part of a bundle's host code that is compiled for each program.

mod arguments;
mod arithmetic;
pub(crate) mod dispatch;
mod fast_path;
mod floats;
mod lower;
mod packed;
mod validate;

use std::mem::offset_of;

use ferrocute_ffi::{Context, DLDataType, DLDataTypeCode as DLCode, ErrorKind};
use ferrocute_ir::{Code as Fault, DType, Diagnostic, Function, Module, Op, Operation};
use serde::{Deserialize, Serialize};

use crate::native::{self, E, Part, Word};
use crate::runtime::{Call, Mode, SELECT_DEVICE, SELECT_PROGRAM};
use crate::{DeviceKind, Machine, Signature};

/// A program's argument checks and host function, as machine code.
///
/// Its serialised form is for caches: only the build that wrote it can read it.
#[derive(Clone, derive_more::Debug, Serialize, Deserialize)]
#[debug("HostCode{signature}")]
pub struct HostCode {
    #[serde(with = "as_json")]
    pub(crate) signature: Signature,
    pub(crate) machine: Machine,
    /// Each kernel's name, and its shared bytes if those are constant.
    pub(crate) kernels: Vec<(String, Option<u64>)>,
    /// The paths of the tensors and pointers that may be written.
    pub(crate) written: Vec<String>,
    pub(crate) parts: Vec<Part>,
}

/// A signature leaves out absent fields, which only a format that names its fields can read back.
mod as_json {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use crate::Signature;

    pub fn serialize<S: Serializer>(signature: &Signature, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(signature).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Signature, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}

impl HostCode {
    /// The most bytes that the slots of a host function can have together.
    pub const MAX_STACK_BYTES: usize = 256 * 1024;

    /// The version of Cranelift, which generates it.
    pub const GENERATOR: &str = cranelift_codegen::VERSION;

    /// Compiles a module's host function, whose parameters are [`Signature::parameters`].
    pub fn compile(signature: &Signature, module: &Module) -> Result<Self, Diagnostic> {
        Self::compile_for(Machine::default(), signature, module)
    }

    /// Compiles a module's host function for a processor that need not be this one.
    pub fn compile_for(
        machine: Machine,
        signature: &Signature,
        module: &Module,
    ) -> Result<Self, Diagnostic> {
        validate::check(signature, module)?;
        let parameters = signature.parameters();
        let [written, reached] =
            [module.written_parameters(), module.reached_parameters()].map(|flags| {
                let chosen = parameters.iter().zip(flags).filter(|(parameter, flag)| {
                    *flag && matches!(parameter.kind, crate::ParameterKind::Address { .. })
                });
                chosen.map(|(parameter, _)| parameter.name.clone()).collect()
            });
        let loaded_addresses = lower::loaded_addresses(module).len();
        let has_tables = module.kernels.iter().any(|it| it.function.follows_loaded_addresses());
        let access = Access { written, reached, loaded_addresses, has_tables };
        let code =
            native::compile(machine, |e| body(e, signature, module, &access)).map_err(|error| {
                Diagnostic::new(Fault::Internal, format!("cannot compile the host code: {error:?}"))
            })?;
        let kernels = module.kernels.iter().enumerate();
        let kernels =
            kernels.map(|(index, it)| (it.name.clone(), module.shared_bytes(index))).collect();
        let (signature, parts) = (signature.clone(), native::parts(machine, &code));
        Ok(HostCode { signature, machine, kernels, written: access.written, parts })
    }

    /// The signature that it checks.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }
}

/// The paths of the tensors and pointers through which memory may be written, and reached at all.
struct Access {
    written: Vec<String>,
    reached: Vec<String>,
    /// How many other addresses the host code loads.
    loaded_addresses: usize,
    /// Whether a kernel takes addresses from memory.
    has_tables: bool,
}

fn body(e: E, signature: &Signature, module: &Module, access: &Access) {
    let [call, values, count, result] = e.parameters();
    let version = call.get(Call::Context).load_i32(offset_of!(Context, version));
    let message = format!("it needs a context of version {}, but got %d", Context::VERSION);
    e.require(version.eq(i64::from(Context::VERSION)), ErrorKind::Runtime, &message, || [version]);

    let mut parameters = arguments::check(e, signature, access, call, values, count);
    let mut tensors = signature.leaves().into_iter().filter_map(|leaf| leaf.spec.as_tensor());
    let has_device = tensors.any(|it| it.device == DeviceKind::Gpu)
        || !module.kernels.is_empty()
        || operations(&module.host).any(|it| it.op == Op::Multiprocessors);
    if has_device {
        e.propagate(e.call(&SELECT_DEVICE, [call]));
    }
    let stream = *module.host.parameters().last().expect("the environment's stream is last");
    let needs_stream = has_device && lower::is_used(&module.host, stream);
    parameters.push(if needs_stream { environment_stream(e, call) } else { e.word(0) });
    e.when(call.get(Call::Mode).ne(Mode::Chosen as i64), || match module.kernels.is_empty() {
        true => call.set(Call::Mode, Mode::Chosen as i64),
        false => e.propagate(e.call(&SELECT_PROGRAM, [call])),
    });
    lower::function(e, module, call, &parameters, result);
}

fn environment_stream<'a>(e: E<'a>, call: Word<'a>) -> Word<'a> {
    let context = call.get(Call::Context);
    let stream = e.variable(context.load(offset_of!(Context, stream)));
    let getter = context.load(offset_of!(Context, get_stream));
    e.when(getter.ne(0), || {
        stream.set(e.call_at(getter, [call.get(Call::DeviceType), call.get(Call::DeviceId)]));
    });
    stream.get()
}

/// What DLPack calls a type, if tensors can have it.
pub fn dlpack_dtype(dtype: DType) -> Option<DLDataType> {
    let code = match dtype {
        DType::Bool => DLCode::kDLBool,
        DType::F16 | DType::F32 | DType::F64 => DLCode::kDLFloat,
        DType::BF16 => DLCode::kDLBfloat,
        DType::F8E4M3 => DLCode::kDLFloat8_e4m3fn,
        DType::F8E5M2 => DLCode::kDLFloat8_e5m2,
        DType::F8E8M0 => DLCode::kDLFloat8_e8m0fnu,
        DType::F4E2M1 => DLCode::kDLFloat4_e2m1fn,
        DType::I4 => DLCode::kDLInt,
        _ if dtype.is_signed() => DLCode::kDLInt,
        _ if dtype.is_integer() => DLCode::kDLUInt,
        _ => return None,
    };
    Some(DLDataType { code: code as u8, bits: dtype.element_bits() as u8, lanes: 1 })
}

/// The bytes of a [`dlpack_dtype`] as one number.
pub(crate) fn dtype_key(dtype: DType) -> Option<i64> {
    let DLDataType { code, bits, lanes } = dlpack_dtype(dtype)?;
    Some(i64::from(code) | i64::from(bits) << 8 | i64::from(lanes) << 16)
}

/// All operations of a function, those inside its branches and loops included.
fn operations(function: &Function) -> impl Iterator<Item = &Operation> {
    let mut operations = Vec::new();
    function.walk(function.body(), &mut |_, operation| operations.push(operation));
    operations.into_iter()
}

/// Text as a `printf` format that prints it.
fn literal(text: &str) -> String {
    text.replace('%', "%%")
}
