//! Printing at run time, from the host or from a kernel.

use ferrocute_ir::{DType, Op};
use ferrocute_layout::{MapIntegers, Tree};

use crate::trace::operation;
use crate::{ComposedLayout, Int, Layout, Pointer, Pred, Scalar, Vector, ensure, refuse};

/// The GPU's `printf` takes no more values than this.
const MAX_VALUES: usize = 32;

/// Prints when the program runs. Each `{}` stands for one value; `{{` and `}}` are braces.
///
/// ```ignore
/// printf!("thread {} has {}\n", thread_idx().x, sum);
/// ```
#[macro_export]
macro_rules! printf {
    ($format:expr $(, $value:expr)* $(,)?) => {
        $crate::Printer::new().format($format, &[$(&$value),*]).print()
    };
}

/// What can be printed at run time.
pub trait Print {
    /// Adds it to what is printed.
    fn print_to(&self, printer: &mut Printer);
}

/// Text and values that are gathered for printing.
#[derive(Debug, Default)]
pub struct Printer {
    /// A C format and its values for each call of `printf`.
    calls: Vec<(String, Vec<Scalar>)>,
}

impl Printer {
    /// Nothing yet.
    pub fn new() -> Self {
        Printer::default()
    }

    /// Adds text as it is.
    pub fn text(&mut self, text: &str) -> &mut Self {
        ensure!(!text.contains('\0'), Value, "printed text cannot hold a NUL character");
        self.call(0).0.push_str(&text.replace('%', "%%"));
        self
    }

    /// Adds a value.
    pub fn value(&mut self, value: &(impl Print + ?Sized)) -> &mut Self {
        value.print_to(self);
        self
    }

    /// Adds a format in which each `{}` stands for one of the values.
    pub fn format(&mut self, format: &str, values: &[&dyn Print]) -> &mut Self {
        self.format_with(format, false, values, |printer, value, _| printer.value(*value))
    }

    /// Adds a format in which `{}` stands for each value, or with `is_c` also a conversion of C such
    /// as `%5.2f`; a lone `%` or brace is then text. `add` prints a value, given its conversion's
    /// options and letter.
    pub fn format_with<T>(
        &mut self,
        format: &str,
        is_c: bool,
        values: &[T],
        add: impl for<'a> Fn(&'a mut Self, &T, Option<(&str, char)>) -> &'a mut Self,
    ) -> &mut Self {
        let (mut rest, mut left) = (format, values.iter());
        while let Some(position) = rest.find(|it| matches!(it, '{' | '}') || is_c && it == '%') {
            self.text(&rest[..position]);
            rest = &rest[position..];
            let mut next = || left.next().unwrap_or_else(|| misfit(format, values.len()));
            let (_, length) = match (rest.get(..2), conversion(rest)) {
                (Some("{{" | "}}" | "%%"), _) => (self.text(&rest[..1]), 2),
                (Some("{}"), _) => (add(self, next(), None), 2),
                (_, Some((options, letter, length))) => {
                    (add(self, next(), Some((options, letter))), length)
                }
                _ if is_c => (self.text(&rest[..1]), 1),
                _ => misfit(format, values.len()),
            };
            rest = &rest[length..];
        }
        if left.next().is_some() { misfit(format, values.len()) } else { self.text(rest) }
    }

    /// Adds a number as C prints it with `%`, the options and the conversion, such as `08` and `x`.
    pub fn number(&mut self, value: Scalar, options: &str, conversion: char) -> &mut Self {
        let (width, precision) = options.split_once('.').unwrap_or((options, ""));
        let is_count = |text: &str| text.len() <= 3 && text.bytes().all(|it| it.is_ascii_digit());
        ensure!(
            is_count(width.trim_start_matches(['-', '+', ' ', '#', '0'])) && is_count(precision),
            Value,
            "`%{options}{conversion}` is not a format of a number"
        );
        let value = value.computable();
        let dtype = value.dtype();
        let (value, length) = match conversion {
            'e' | 'E' | 'f' | 'F' | 'g' | 'G' => (value.to(DType::F64), ""),
            'd' | 'i' | 'u' | 'x' | 'X' | 'o' | 'c' if !dtype.is_float() => {
                let is_signed = matches!(conversion, 'd' | 'i');
                let value = if is_signed { value } else { value.to(dtype.unsigned()) };
                match dtype.bits() == 64 || (is_signed && dtype == DType::U32) {
                    true if conversion != 'c' => (value.to(DType::I64), "ll"),
                    _ => (value.to(DType::I32), ""),
                }
            }
            _ => refuse!(Type, "`%{conversion}` does not print {dtype}"),
        };
        let (format, values) = self.call(1);
        format.push_str(&format!("%{options}{length}{conversion}"));
        values.push(value);
        self
    }

    /// Records the printing.
    pub fn print(&mut self) {
        for (format, values) in std::mem::take(&mut self.calls) {
            operation(Op::Print(format.into()), &values, &[]);
        }
    }

    /// The latest call, or a new one if that has no room for so many values.
    fn call(&mut self, values: usize) -> &mut (String, Vec<Scalar>) {
        if self.calls.last().is_none_or(|call| call.1.len() + values > MAX_VALUES) {
            self.calls.push(Default::default());
        }
        self.calls.last_mut().expect("there is a call")
    }

    fn list<T: Print>(&mut self, [open, gap, close]: [&str; 3], items: &[T]) {
        self.text(open);
        for (index, item) in items.iter().enumerate() {
            self.text(if index == 0 { "" } else { gap }).value(item);
        }
        self.text(close);
    }
}

fn misfit(format: &str, count: usize) -> ! {
    refuse!(Value, "the format {format:?} does not fit {count} values")
}

/// The options, the letter and the length of the C conversion that a text begins with.
fn conversion(text: &str) -> Option<(&str, char, usize)> {
    let rest = text.strip_prefix('%')?;
    let sized = rest.trim_start_matches(|it: char| it.is_ascii_digit() || "-+ #.".contains(it));
    let last = sized.trim_start_matches(['h', 'l', 'z']);
    let letter = last.chars().next().filter(|&it| "diuxXocfFeEgGsp".contains(it))?;
    Some((&rest[..rest.len() - sized.len()], letter, text.len() - last.len() + 1))
}

impl Print for Scalar {
    fn print_to(&self, printer: &mut Printer) {
        let conversion = match self.computable().dtype() {
            dtype if dtype.is_float() => 'f',
            dtype if dtype.is_signed() => 'd',
            _ => 'u',
        };
        printer.number(*self, "", conversion);
    }
}

impl Print for Int {
    fn print_to(&self, printer: &mut Printer) {
        match self.as_static() {
            Some(value) => printer.text(&value.to_string()),
            None => printer.value(&self.to_scalar()),
        };
    }
}

impl Print for Pred {
    fn print_to(&self, printer: &mut Printer) {
        printer.value(&Scalar::from(*self));
    }
}

impl Print for Pointer {
    fn print_to(&self, printer: &mut Printer) {
        printer.text("raw_ptr(0x").number(self.address().to(DType::U64), "016", 'x');
        let (dtype, memory) = (self.dtype(), self.memory().name());
        printer.text(&format!(": {dtype}, {memory}, align<{}>)", self.alignment()));
    }
}

impl Print for Vector {
    fn print_to(&self, printer: &mut Printer) {
        printer.list(["[", ", ", "]"], &self.elements());
    }
}

impl Print for ComposedLayout {
    fn print_to(&self, printer: &mut Printer) {
        printer.text(&format!("{} o ", self.swizzle)).value(&self.offset);
        printer.text(" o ").value(&self.layout);
    }
}

impl<T: Print> Print for Tree<T> {
    fn print_to(&self, printer: &mut Printer) {
        match self.as_leaf() {
            Some(leaf) => leaf.print_to(printer),
            None => printer.list(["(", ",", ")"], self.modes()),
        }
    }
}

impl Print for Layout {
    fn print_to(&self, printer: &mut Printer) {
        let frame = self.map_integers(&mut |_| "{}").to_string();
        let integers: Vec<_> =
            self.shape().leaves().copied().chain(self.leaves().map(|it| it.stride.scale)).collect();
        printer.format(&frame, &integers.iter().map(|it| it as &dyn Print).collect::<Vec<_>>());
    }
}

macro_rules! plain {
    ($($plain:ty)+) => {$(
        impl Print for $plain {
            fn print_to(&self, printer: &mut Printer) {
                printer.text(&self.to_string());
            }
        }
    )+};
}
plain!(&str String bool i32 i64 u32 u64 usize f32 f64 DType);
