//! The arguments of a safe call, and their TVM-FFI form.

use std::any::Any;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;

use ferrocute_aot::{ArgumentSpec, SymbolId};
use ferrocute_ffi::{ArrayObject, BigIntObject, TVMFFIAny};

use super::{Error, FunctionManifest, Tensor};

/// A CUDA stream that belongs to someone else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    /// The default stream.
    pub const DEFAULT: Stream = Stream(0);

    /// The stream with this `CUstream` or `cudaStream_t`.
    ///
    /// # Safety
    /// It must be a live stream whenever it is used.
    pub unsafe fn from_raw(handle: *mut c_void) -> Self {
        Stream(handle.expose_provenance())
    }

    /// Its `CUstream`.
    pub fn as_raw(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// One argument of a call. Make it from a [`Tensor`], a number, a `bool`, a [`Stream`], or a
/// vector of arguments for a tuple.
#[derive(Debug)]
pub struct Argument<'a>(Kind<'a>);

#[derive(Debug)]
enum Kind<'a> {
    None,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Tensor(Tensor<'a>),
    Pointer(*const c_void),
    Stream(Stream),
    Tuple(Vec<Argument<'a>>),
}

impl Argument<'_> {
    /// None.
    pub const NONE: Self = Argument(Kind::None);

    /// A raw address.
    ///
    /// # Safety
    /// All that the function reads or writes through it must be valid until its kernels end.
    pub unsafe fn pointer(address: *const c_void) -> Self {
        Argument(Kind::Pointer(address))
    }
}

macro_rules! into_argument {
    ($($kind:ident: $($source:ty),*;)*) => {$($(
        impl<'a> From<$source> for Argument<'a> {
            fn from(value: $source) -> Self {
                Argument(Kind::$kind(value.into()))
            }
        }
    )*)*};
}
into_argument! {
    Bool: bool;
    Integer: i8, i16, i32, i64, u8, u16, u32, u64;
    Float: half::f16, half::bf16, f32, f64;
    Tensor: Tensor<'a>;
    Stream: Stream;
    Tuple: Vec<Argument<'a>>;
}

impl From<usize> for Argument<'_> {
    fn from(value: usize) -> Self {
        (value as u64).into()
    }
}

type Spec = ArgumentSpec<SymbolId>;

/// Makes TVM-FFI values, and owns the objects that they point to.
///
/// It refuses what a bundle cannot tell from a good argument. All else is left to the bundle.
pub(super) struct Packer<'m> {
    pub manifest: &'m FunctionManifest,
    pub objects: Vec<Rc<dyn Any>>,
}

impl<'m> Packer<'m> {
    pub fn pack(&mut self, arguments: &[Argument]) -> Result<Vec<TVMFFIAny>, Error> {
        let declared = self.manifest.signature.arguments().iter();
        self.list(arguments, declared.map(|argument| (argument.name.clone(), &argument.spec)))
    }

    fn list(
        &mut self,
        arguments: &[Argument],
        declared: impl Iterator<Item = (String, &'m Spec)>,
    ) -> Result<Vec<TVMFFIAny>, Error> {
        let declared: Vec<_> = declared.filter(|(_, spec)| spec.is_passed()).collect();
        if declared.len() != arguments.len() {
            // The bundle reports the count before it looks at any value.
            return Ok(vec![TVMFFIAny::NONE; arguments.len()]);
        }
        let pairs = arguments.iter().zip(declared);
        pairs.map(|(argument, (path, spec))| self.value(&argument.0, &path, spec)).collect()
    }

    fn keep<T: Any>(&mut self, object: T) -> &T {
        self.objects.push(Rc::new(object));
        self.objects.last().and_then(|object| object.downcast_ref()).expect("it was just added")
    }

    fn value(&mut self, kind: &Kind, path: &str, spec: &'m Spec) -> Result<TVMFFIAny, Error> {
        let FunctionManifest { name, written, .. } = self.manifest;
        let blame = |problem: &str| format!("{name}: argument `{path}` {problem}");
        Ok(match (kind, spec) {
            (Kind::Integer(_) | Kind::Stream(_) | Kind::None, Spec::Pointer(_)) => {
                return Err(Error::Type(blame("must be made with `Argument::pointer`")));
            }
            (Kind::Integer(_) | Kind::Pointer(_), Spec::Stream(_)) => {
                return Err(Error::Type(blame("must be a `Stream` or None")));
            }
            (Kind::Tensor(tensor), Spec::Tensor(_))
                if !tensor.is_writable && written.iter().any(|written| written == path) =>
            {
                return Err(Error::Value(blame("is written, so it must be borrowed mutably")));
            }
            (Kind::None, _) => TVMFFIAny::NONE,
            (&Kind::Bool(value), _) => TVMFFIAny::bool(value),
            (&Kind::Integer(value), _) => match i64::try_from(value) {
                Ok(value) => TVMFFIAny::int(value),
                Err(_) => TVMFFIAny::big_int(self.keep(BigIntObject::new(value))),
            },
            (&Kind::Float(value), _) => TVMFFIAny::float(value),
            (Kind::Tensor(tensor), _) => TVMFFIAny::tensor(self.keep(tensor.as_dlpack())),
            (&Kind::Pointer(address), _) => TVMFFIAny::pointer(address),
            (Kind::Stream(stream), _) => TVMFFIAny::pointer(stream.as_raw()),
            (Kind::Tuple(items), _) => {
                let specs = if let Spec::Tuple(specs) = spec { &specs[..] } else { &[] };
                let paths = (0..).map(|position: usize| format!("{path}[{position}]"));
                let items = self.list(items, paths.zip(specs))?;
                let array = ArrayObject::new(self.keep(items).as_slice());
                TVMFFIAny::array(self.keep(array))
            }
        })
    }
}
