//! Printing a tensor's elements at run time.

use super::TensorIterator;
use crate::control::{for_each, when};
use crate::{Int, OrFail, Print, Printer, Tensor, printf};

/// How many elements follow a tensor in a line of text.
const LISTED: i64 = 31;
/// How many positions are shown at each end of a long mode.
const EDGE: i64 = 3;
const INDENT: usize = 7;

/// Where it is, its layout, and if its size is static, its first elements.
impl Print for Tensor {
    fn print_to(&self, printer: &mut Printer) {
        self.print_heading(printer);
        let Some(count) = self.size().as_static() else { return };
        printer.text(" = \n  ( ");
        for index in 0..count.min(LISTED) {
            self.print_element(printer.text(if index > 0 { ", " } else { "" }), index.into(), "");
        }
        printer.text(if count > LISTED { ", [...] )" } else { " )" });
    }
}

impl Tensor {
    /// Prints the elements in rows and columns, with any further modes outermost. The middle of a
    /// long mode is left out.
    pub fn print_table(self) {
        self.print_heading(Printer::new().text("tensor("))
            .text(&format!(", data=\n{:INDENT$}", ""))
            .print();
        let rank = self.rank();
        let modes: Vec<_> = (2..rank).rev().chain(0..rank.min(2)).collect();
        self.print_modes(&modes, 0, 0.into());
        printf!(")\n");
    }

    /// Prints every element on a line of its own, after its coordinate.
    pub fn print_list(self) {
        self.print_heading(Printer::new().text("tensor(")).text(", data= (\n").print();
        for_each(self.size(), |index| {
            let coordinate = self.shape().idx2crd(index).or_fail();
            let mut printer = Printer::new();
            self.print_element(printer.text("\t").value(&coordinate).text("="), index, " ");
            printer.text("\n").print();
        });
        printf!(")\n");
    }

    /// Prints the elements from an index on, along some top-level modes, the first outermost.
    fn print_modes(self, modes: &[usize], depth: usize, start: Int) {
        let Some((&mode, inner)) = modes.split_first() else {
            let ends = if self.rank() < 2 { ["[", ", ]"] } else { ["", ", "] };
            self.print_element(Printer::new().text(ends[0]), start, " ").text(ends[1]).print();
            return;
        };
        let (open, close, gap) = match (self.rank(), inner.len()) {
            (1, _) => ("", "", format!("\n{:INDENT$}", "")),
            (_, 0) => ("[", "]", String::new()),
            (_, lines) => ("[", "]", "\n".repeat(lines) + &" ".repeat(INDENT + depth + 1)),
        };
        let (comma, dots) = if gap.is_empty() { ("", "..., ") } else { (",", "...") };
        let extent = self.extent(mode);
        let weight = (0..mode).fold(Int::from(1), |product, mode| product * self.extent(mode));
        let hidden = (extent - 2 * EDGE).max(0);
        printf!(open);
        for_each(extent - hidden, |shown| {
            when(shown.greater(0), || printf!(&format!("{comma}{gap}")));
            when(shown.equal(EDGE) & hidden.greater(0), || printf!(&format!("{dots}{gap}")));
            let position = shown + shown.less(EDGE).select(0, hidden).to_int();
            self.print_modes(inner, depth + 1, start + position * weight);
        });
        printf!(close);
    }

    fn print_heading(self, printer: &mut Printer) -> &mut Printer {
        match self.iterator().base() {
            TensorIterator::Coordinate(start) => printer.value(start),
            _ => printer.value(&self.pointer()),
        };
        match (self.composed_layout(), self.composition()) {
            (Some(composed), _) => printer.text(" o ").value(&composed),
            (_, Some(composition)) => printer.text(" o ").value(&composition),
            _ => printer.text(" o ").value(&self.layout()),
        }
    }

    fn print_element<'p>(
        self,
        printer: &'p mut Printer,
        index: Int,
        flag: &str,
    ) -> &'p mut Printer {
        if let TensorIterator::Coordinate(_) = self.iterator().base() {
            return printer.value(&self.coordinate(index));
        }
        match self.at(index) {
            value if value.dtype().is_float() => printer.number(value, flag, 'f'),
            value if value.dtype().is_signed() => printer.number(value, flag, 'd'),
            value => printer.text(flag).value(&value),
        }
    }
}
