//! A C header that calls functions with plain arguments, in place of TVM-FFI's values.

use std::fmt::Write;

use ferrocute_ir::DType;

use crate::{ArgumentSpec, DeviceKind, Extent, FunctionManifest, Stride, SymbolId};
use crate::{Manifest, TensorSpec, Width, dlpack_dtype};

const COMMON: &str = include_str!("header.h");

const TITLE: &str = "/* Made by Ferrocute. Link the object file or library that came with it. */";

impl Manifest {
    /// One [header](FunctionManifest::c_header) for all its functions.
    pub fn c_header(&self) -> String {
        let functions: String = self.functions.iter().map(declarations).collect();
        format!("{TITLE}\n\n{COMMON}{functions}")
    }
}

impl FunctionManifest {
    /// A header for C99 and C++ with `NAME_call`, which takes typed arguments, and `NAME_call_at`,
    /// which takes the entry's address too. Tuples are spread out, and None and the environment's
    /// stream are left out.
    ///
    /// A function with one variant also gets CuTe DSL's `cute_dsl_NAME_wrapper`, for which each
    /// tensor is a structure of its address and of the extents and strides that are not static.
    pub fn c_header(&self) -> String {
        format!("{TITLE}\n\n{COMMON}{}", declarations(self))
    }
}

fn declarations(function: &FunctionManifest) -> String {
    let (name, entry) = (&function.name, function.plain_entry());
    let mut plain = Writer::new(function, false);
    let body = plain.body("ferrocute_run(entry, call");
    let Writer { parameters, names, .. } = plain;
    format!(
        "\n#ifndef FERROCUTE_FUNCTION_{name}\n\
         #define FERROCUTE_FUNCTION_{name}\n\n\
         FERROCUTE_EXTERN FerrocuteEntry {entry};\n\n\
         /* `entry` is the symbol {entry}, as dlsym gives it. */\n\
         static inline int32_t {name}_call_at(\n    \
             FerrocuteEntry *entry,\n    \
             FerrocuteCall *call{parameters}) {{\n{body}}}\n\n\
         {comment}\
         static inline int32_t {name}_call(\n    \
             FerrocuteCall *call{parameters}) {{\n  \
           return {name}_call_at({entry}, call{names});\n}}\n\n\
         {wrapper}\
         #endif\n",
        comment = comment(&function.description()),
        wrapper = if function.variants.len() == 1 { wrapper(function) } else { String::new() },
    )
}

/// The C function `cute_dsl_NAME_wrapper`, which programs written for CuTe DSL call.
fn wrapper(function: &FunctionManifest) -> String {
    let (name, mut writer) = (&function.name, Writer::new(function, true));
    let body = writer.body(&format!("ferrocute_run_aloud({}, module", function.plain_entry()));
    let Writer { types, parameters, .. } = writer;
    format!(
        "typedef FerrocuteModule {name}_Kernel_Module_t;\n\n\
         static inline void {name}_Kernel_Module_Load(FerrocuteModule *module) {{\n  \
           ferrocute_open(module);\n}}\n\n\
         static inline void {name}_Kernel_Module_Unload(FerrocuteModule *module) {{\n  \
           (void)module;\n}}\n\n\
         {types}\
         /* As {name}_call, but it prints why it failed. */\n\
         static inline int32_t cute_dsl_{name}_wrapper(\n    \
             FerrocuteModule *module{parameters}) {{\n{body}}}\n\n"
    )
}

/// A comment that no text can end, by itself, by a trigraph or by joining lines.
fn comment(text: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut comment = "/*\n".to_owned();
    for line in text.lines() {
        let (mut safe, mut last) = (" * ".to_owned(), ' ');
        for c in line.chars().map(|c| if is_hidden(c) { ' ' } else { c }) {
            if matches!((last, c), ('*', '/') | ('/', '*') | ('?', '?')) {
                safe.push(' ');
            }
            safe.push(c);
            last = c;
        }
        comment += safe.trim_end_matches([' ', '\\']);
        comment.push('\n');
    }
    comment + " */\n"
}

/// Writes one C function.
struct Writer<'a> {
    function: &'a FunctionManifest,
    /// Whether each tensor has a structure of its own.
    has_structures: bool,
    types: String,
    /// The parameters with and without their types, each after a comma.
    parameters: String,
    names: String,
    body: String,
    /// The parameters' names so far.
    taken: Vec<String>,
    locals: usize,
}

impl<'a> Writer<'a> {
    fn new(function: &'a FunctionManifest, has_structures: bool) -> Self {
        let [types, parameters, names, body] = Default::default();
        let (taken, locals) = (Vec::new(), 0);
        Writer { function, has_structures, types, parameters, names, body, taken, locals }
    }

    /// The function's statements. `run` is the start of the call that takes the values.
    fn body(&mut self, run: &str) -> String {
        let arguments = self.function.signature.arguments().iter();
        let (values, count) = self.list(arguments.map(|it| (it.name.clone(), &it.spec)));
        let mut store = String::new();
        if let Some(dtype) = self.function.signature.result() {
            let (kind, member) = (c_type(dtype), if dtype.is_float() { "real" } else { "integer" });
            self.parameters += &format!(",\n    {kind} *result");
            self.names += ", result";
            store = format!("  if (status == 0) *result = ({kind})returned.as.{member};\n");
        }
        format!(
            "{}  FerrocuteValue returned;\n  \
               int32_t status = {run}, {values}, {count}, &returned);\n\
             {store}  return status;\n",
            self.body
        )
    }

    /// Declares a variable, and gives its name.
    fn local(&mut self, kind: &str, suffix: &str, value: &str) -> String {
        self.locals += 1;
        let name = format!("local{}", self.locals);
        let _ = writeln!(self.body, "  {kind} {name}{suffix} = {value};");
        name
    }

    /// Declares an array, unless it is empty, and gives its address.
    fn array(&mut self, kind: &str, items: &[String]) -> String {
        match items {
            [] => "0".to_owned(),
            _ => self.local(kind, "[]", &format!("{{{}}}", items.join(", "))),
        }
    }

    /// An identifier for an argument that no other has.
    fn identifier(&mut self, path: &str) -> String {
        let plain = path.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        let mut name: String = plain.collect();
        while self.taken.contains(&name) {
            name.push('_');
        }
        self.taken.push(name.clone());
        name
    }

    /// Declares a parameter, under a name that is no keyword, and gives that name.
    fn parameter(&mut self, kind: &str, identifier: &str) -> String {
        let space = if kind.ends_with('*') { "" } else { " " };
        let _ = write!(self.parameters, ",\n    {kind}{space}arg_{identifier}");
        let _ = write!(self.names, ", arg_{identifier}");
        format!("arg_{identifier}")
    }

    fn list<'s>(
        &mut self,
        items: impl Iterator<Item = (String, &'s ArgumentSpec<SymbolId>)>,
    ) -> (String, usize) {
        let passed = items.filter(|(_, spec)| spec.is_passed());
        let values: Vec<_> = passed.map(|(path, spec)| self.value(&path, spec)).collect();
        (self.array("FerrocuteValue", &values), values.len())
    }

    /// The expression for an argument's TVM-FFI value.
    fn value(&mut self, path: &str, spec: &ArgumentSpec<SymbolId>) -> String {
        let name = self.identifier(path);
        // Numbers are as wide as they can be, since other variants may take other types.
        let is_wide = self.function.variants.len() > 1;
        let symbols = self.function.signature.symbols();
        #[warn(clippy::wildcard_enum_match_arm)]
        let dtype = match spec {
            ArgumentSpec::Tensor(tensor) if self.has_structures => {
                return self.tensor(&name, tensor);
            }
            ArgumentSpec::Tensor(_) => {
                let tensor = self.parameter("const FerrocuteTensor *", &name);
                return format!("ferrocute_address(7, {tensor})");
            }
            ArgumentSpec::Pointer(_) => {
                return format!("ferrocute_address(4, {})", self.parameter("void *", &name));
            }
            ArgumentSpec::Stream(_) => {
                let stream = self.parameter("struct CUstream_st *", &name);
                return format!("ferrocute_address(4, {stream})");
            }
            ArgumentSpec::None => return "ferrocute_address(0, 0)".to_owned(),
            ArgumentSpec::Scalar(dtype) if is_wide && dtype.is_float() => DType::F64,
            ArgumentSpec::Scalar(DType::U64) => DType::U64,
            ArgumentSpec::Scalar(_) | ArgumentSpec::Symbol(_) | ArgumentSpec::Constant(_)
                if is_wide =>
            {
                DType::I64
            }
            ArgumentSpec::Constant(value) => return format!("ferrocute_integer({value}LL)"),
            ArgumentSpec::Tuple(items) => {
                let paths = (0..).map(|position: usize| format!("{name}_{position}"));
                let (items, count) = self.list(paths.zip(items));
                let value = format!("{{{{0, 71, 0}}, {items}, {count}, {count}, 0}}");
                let array = self.local("FerrocuteArray", "", &value);
                return format!("ferrocute_address(71, &{array})");
            }
            ArgumentSpec::Symbol(symbol) => symbols[symbol.index()].width.dtype(),
            ArgumentSpec::Scalar(dtype) => *dtype,
            _ => unreachable!("an unknown kind of argument: {spec:?}"),
        };
        let value = self.parameter(&c_type(dtype), &name);
        match dtype {
            DType::U64 => {
                let big = format!("{{{{0, 78, 0}}, 2, {{{value}, 0}}}}");
                format!("ferrocute_address(78, &{})", self.local("FerrocuteBigInteger", "", &big))
            }
            _ if dtype.is_float() => format!("ferrocute_real({value})"),
            _ => format!("ferrocute_integer({value})"),
        }
    }

    fn tensor(&mut self, name: &str, tensor: &TensorSpec<SymbolId>) -> String {
        let kind = format!("{}_Tensor_{name}_t", self.function.name);
        let variable = self.parameter(&format!("const {kind} *"), name);
        let symbols = self.function.signature.symbols();
        let is_wide = tensor.extent_symbols().any(|it| symbols[it.index()].width == Width::I64);
        let (mut extents, mut strides) = (0, 0);
        let next = |member: &str, count: &mut usize| {
            *count += 1;
            format!("{variable}->dynamic_{member}[{}]", *count - 1)
        };
        let shape = tensor.shape.iter().map(|extent| match extent {
            Extent::Static(extent) => format!("{extent}LL"),
            Extent::Symbol(_) => next("shapes", &mut extents),
        });
        let shape: Vec<_> = shape.collect();
        let steps = tensor.strides.iter().map(|stride| match stride {
            Stride::Static(stride) => format!("{stride}LL"),
            _ => next("strides", &mut strides),
        });
        let steps: Vec<_> = steps.collect();

        self.types += "typedef struct {\n  void *data;\n";
        let extent_type = if is_wide { "int64_t" } else { "int32_t" };
        for (kind, member, count) in
            [(extent_type, "shapes", extents), ("int64_t", "strides", strides)]
        {
            if count > 0 {
                let _ = writeln!(self.types, "  {kind} dynamic_{member}[{count}];");
            }
        }
        let _ = writeln!(self.types, "}} {kind};\n");

        let (rank, shape, steps) =
            (shape.len(), self.array("int64_t", &shape), self.array("int64_t", &steps));
        let device = match tensor.device {
            DeviceKind::Gpu => "module->device_type, ferrocute_device(module)",
            DeviceKind::Host => "1, 0",
        };
        let (code, bits) = dlpack_dtype(tensor.dtype).map_or((0, 0), |it| (it.code, it.bits));
        let value = format!(
            "{{{variable}->data, {device}, {rank}, {code}, {bits}, 1, {shape}, {steps}, 0}}"
        );
        format!("ferrocute_address(7, &{})", self.local("FerrocuteTensor", "", &value))
    }
}

/// C has no narrower float than `float`.
fn c_type(dtype: DType) -> String {
    match dtype {
        DType::Bool => "bool".to_owned(),
        DType::F64 => "double".to_owned(),
        _ if dtype.is_signed() => format!("int{}_t", dtype.bits()),
        _ if dtype.is_integer() => format!("uint{}_t", dtype.bits()),
        _ => "float".to_owned(),
    }
}
