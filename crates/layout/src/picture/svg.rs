//! Pictures as SVG. They have no style sheet and no ids, which would leak into a page around them.

use std::fmt::{self, Formatter};

use super::{Panel, Picture};

/// For text on the page itself: it has the same contrast with white as with black.
const GREY: &str = "#757b85";
const INK: &str = "#1b1f24";
const FONTS: &str = "DejaVu Sans Mono,Menlo,Consolas,monospace";

// In pixels. A character of a monospaced font is about 0.6 of its size wide.
const CHARACTER: usize = 7;
const TITLE_CHARACTER: usize = 9;
const LINE: usize = 22;
const MARGIN: usize = 8;
const CELL_HEIGHT: usize = 26;
/// The room left of a grid, for the numbers of its rows.
const LEFT: usize = 28;

fn escaped(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// Draws a panel whose first cell starts at the origin.
fn grid(out: &mut Formatter, panel: &Panel, width: usize) -> fmt::Result {
    let [rows, columns] = panel.shown();
    write!(out, r#"<g fill="{GREY}">"#)?;
    let heading = escaped(&panel.heading());
    if !heading.is_empty() {
        write!(out, r#"<text y="-20" text-anchor="start" font-weight="bold">{heading}</text>"#)?;
    }
    for column in 0..columns {
        write!(out, r#"<text x="{}" y="-5">{column}</text>"#, column * width + width / 2)?;
    }
    for row in 0..rows {
        let y = row * CELL_HEIGHT + 17;
        write!(out, r#"<text x="-5" y="{y}" text-anchor="end">{row}</text>"#)?;
    }
    writeln!(out, "</g>")?;
    for (row, column, cell, [r, g, b]) in panel.cells() {
        // The page shows through the gaps, as the grid's lines.
        let (x, y, size) = (column * width, row * CELL_HEIGHT, [width - 1, CELL_HEIGHT - 1]);
        write!(out, r#"<rect x="{x}" y="{y}" width="{}" height="{}" "#, size[0], size[1])?;
        write!(out, r##"fill="#{r:02x}{g:02x}{b:02x}"/>"##)?;
        let lines = cell.lines();
        let first = y + if lines.len() == 1 { 17 } else { 11 };
        for (i, line) in lines.iter().enumerate() {
            write!(out, r#"<text x="{}" y="{}">{line}</text>"#, x + width / 2, first + 11 * i)?;
        }
        if column + 1 == columns {
            writeln!(out)?;
        }
    }
    Ok(())
}

impl Picture {
    /// An SVG image with no background, which reads on a light page and on a dark one.
    pub fn svg(&self) -> String {
        fmt::from_fn(|out| self.write_svg(out)).to_string()
    }

    fn write_svg(&self, out: &mut Formatter) -> fmt::Result {
        let cell = (self.widest_label() * CHARACTER + 6).max(CELL_HEIGHT);
        let has_headings = self.panels.iter().any(|panel| !panel.heading().is_empty());
        let above = if has_headings { LINE + 12 } else { 16 };
        let top = MARGIN + if self.title.is_empty() { 0 } else { LINE };
        let (ys, height) = self.arrange(0, |panel| above + panel.shown()[0] * CELL_HEIGHT + MARGIN);
        let (xs, width) = self.arrange(1, |panel| {
            LEFT + (panel.shown()[1] * cell).max(panel.heading().len() * CHARACTER) + MARGIN
        });
        let title_width = self.title.chars().count() * TITLE_CHARACTER + 2 * MARGIN;
        let (width, height) = (width.max(title_width), top + height);
        write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" "#)?;
        write!(out, r#"height="{height}" viewBox="0 0 {width} {height}" font-family="{FONTS}" "#)?;
        writeln!(out, r#"font-size="11" text-anchor="middle" fill="{INK}">"#)?;
        let style =
            format!(r#" fill="{GREY}" font-size="14" font-weight="bold" text-anchor="start""#);
        let (title, y) = (escaped(&self.title), MARGIN + 12);
        writeln!(out, r#"<text x="{MARGIN}" y="{y}"{style}>{title}</text>"#)?;
        for ((panel, x), y) in self.panels.iter().zip(xs).zip(ys) {
            writeln!(out, r#"<g transform="translate({} {})">"#, x + LEFT, top + y + above)?;
            grid(out, panel, cell)?;
            writeln!(out, "</g>")?;
        }
        writeln!(out, "</svg>")
    }
}
