//! Printing at run time.

use ferrocute::algebra::Tree;
use ferrocute::{Print, Printer, Scalar, Tensor, ensure, promotion, refuse};
use pyo3::prelude::*;

use super::convert::native;
use super::layout::Target;
use super::{FromPython, Object, OrRaise, PyPointer, PyVector, as_number};

/// Any object. What is not one of the tracer's values is printed as its text is now.
struct Printed<'py>(Object<'py>);

impl<'py> FromPython<'py> for Printed<'py> {
    fn from_python(object: &Object<'py>) -> Self {
        Printed(object.clone())
    }
}

impl Print for Printed<'_> {
    fn print_to(&self, printer: &mut Printer) {
        let object = &self.0;
        match Target::of(object) {
            Some(Target::Plain(layout)) => printer.value(&layout),
            Some(Target::Composed(layout)) => printer.value(&layout),
            Some(Target::General(layout)) => printer.value(&layout),
            Some(Target::Tensor(tensor)) => printer.value(&tensor),
            None if let Some(number) = as_number(object) => {
                printer.value(&promotion::scalar(number).exact())
            }
            None if let Some(pointer) = native::<PyPointer>(object) => printer.value(&pointer.0),
            None if let Some(vector) = native::<PyVector>(object) => printer.value(&vector.0),
            None if object.is_none() => printer.text("_"),
            None => printer.text(&object.to_string()),
        };
    }
}

/// Adds a format that has `{}`, or C's conversions such as `%5.2f`, for the values.
fn format(printer: &mut Printer, format: &str, values: &[Object<'_>]) {
    let count = values.len();
    let mismatch = || -> ! { refuse!(Value, "the format {format:?} does not fit {count} values") };
    let (mut rest, mut values) = (format, values.iter());
    while let Some(position) = rest.find(['{', '}', '%']) {
        printer.text(&rest[..position]);
        rest = &rest[position..];
        let mut next = || values.next().unwrap_or_else(|| mismatch());
        let length = match rest.get(..2) {
            Some("{{" | "}}" | "%%") => (printer.text(&rest[..1]), 2).1,
            Some("{}") => (printer.value(&Tree::<Printed>::from_python(next())), 2).1,
            _ if let Some((options, conversion, length)) = conversion(rest) => {
                let value = next();
                match conversion {
                    's' | 'p' => printer.value(&Printed(value.clone())),
                    _ => printer.number(Scalar::from_python(value), options, conversion),
                };
                length
            }
            _ => (printer.text(&rest[..1]), 1).1,
        };
        rest = &rest[length..];
    }
    if values.next().is_some() {
        mismatch();
    }
    printer.text(rest);
}

/// The options, the letter and the length of the C conversion that a text begins with.
fn conversion(text: &str) -> Option<(&str, char, usize)> {
    let rest = text.strip_prefix('%')?;
    let sized = rest.trim_start_matches(|it: char| it.is_ascii_digit() || "-+ #.".contains(it));
    let last = sized.trim_start_matches(['h', 'l', 'z']);
    let letter = last.chars().next().filter(|&it| "diuxXocfFeEgGsp".contains(it))?;
    Some((&rest[..rest.len() - sized.len()], letter, text.len() - last.len() + 1))
}

/// Prints when the program runs. A format has `{}`, or C's conversions such as `%5.2f`, for the
/// values after it. Values with no format are printed with commas between them.
#[pyfunction]
#[pyo3(signature = (*args, end = "\n", loc = None, ip = None))]
fn printf(
    py: Python<'_>,
    args: Vec<Object<'_>>,
    end: &str,
    loc: Option<&Object<'_>>,
    ip: Option<&Object<'_>>,
) -> PyResult<()> {
    let _ = (loc, ip);
    super::traced(py, || {
        ensure!(!args.is_empty(), Type, "printf needs something to print");
        let mut printer = Printer::new();
        // An f-string that holds run-time values has kept them.
        let args = match args[0].getattr_opt("arguments").or_raise() {
            Some(own) if args.len() == 1 => Vec::from_python(&own),
            _ => args,
        };
        match args[0].extract::<String>() {
            Ok(text) => format(&mut printer, &text, &args[1..]),
            Err(_) => format(&mut printer, &vec!["{}"; args.len()].join(", "), &args),
        }
        printer.text(end).print();
    })
}

functions! { register_functions, py;
    /// Prints a tensor or tensor value when the program runs: as a table, or if `verbose` with a
    /// line for each element.
    fn print_tensor(tensor: Object<'py>; verbose: bool = false) {
        let tensor = native::<PyVector>(&tensor).map_or_else(|| Tensor::from_python(&tensor), |it| {
            let registers = Tensor::registers(it.0.shape(), it.0.dtype());
            registers.store(it.0);
            registers
        });
        if verbose { tensor.print_list() } else { tensor.print_table() }
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(printf, module)?)?;
    register_functions(module)
}
