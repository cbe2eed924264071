//! Printing at run time.

use ferrocute::algebra::Tree;
use ferrocute::{LayoutLike, Print, Printer, Scalar, Tensor, ensure, promotion};
use pyo3::prelude::*;

use super::convert::native;
use super::layout::as_layout;
use super::{FromPython, Object, OrRaise, PyPointer, PyVector, as_number};

/// Any object. What is not one of the tracer's values is printed as its text is now.
struct Printed<'py>(Object<'py>);

impl Print for Printed<'_> {
    fn print_to(&self, printer: &mut Printer) {
        let object = &self.0;
        match as_layout(object) {
            Some(LayoutLike::Plain(layout)) => printer.value(&layout),
            Some(LayoutLike::Composed(layout)) => printer.value(&layout),
            Some(LayoutLike::General(layout)) => printer.value(&layout),
            Some(LayoutLike::Tensor(tensor)) => printer.value(&tensor),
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
    printer.format_with(format, true, values, |printer, value, conversion| match conversion {
        None => printer.value(&Tree::<Object>::from_python(value).map(|it| Printed(it.clone()))),
        Some((_, 's' | 'p')) => printer.value(&Printed(value.clone())),
        Some((options, letter)) => printer.number(Scalar::from_python(value), options, letter),
    });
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

functions! { register, py;
    functions: printf;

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
