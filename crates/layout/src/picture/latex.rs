//! Pictures as LaTeX documents, drawn with TikZ.

use super::{Cell, Picture};

/// Text in a typewriter font, with no character that TeX would obey.
fn literal(text: &str) -> String {
    let characters = text.chars().map(|c| match c {
        '\\' | '{' | '}' | '$' | '&' | '#' | '^' | '_' | '%' | '~' => {
            format!(r"\symbol{{{}}}", c as u32)
        }
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    });
    format!(r"\texttt{{{}}}", characters.collect::<String>())
}

impl Picture {
    /// A whole document, for `pdflatex`.
    pub fn latex(&self) -> String {
        self.latex_with(true, |_| None)
    }

    /// A whole LaTeX document, with or without the numbers of rows and columns. `fill` may give a
    /// cell a TikZ colour in place of its own.
    pub fn latex_with(
        &self,
        has_numbers: bool,
        mut fill: impl FnMut(&Cell) -> Option<String>,
    ) -> String {
        // In millimetres.
        let width = (2 * self.widest_label() + 2).max(10);
        let size = format!("minimum width={width}mm,minimum height=10mm");
        let mut lines = vec![
            r"\documentclass[border=2mm]{standalone}".to_owned(),
            r"\usepackage{tikz}".into(),
            r"\begin{document}".into(),
            format!(r"\begin{{tikzpicture}}[x={width}mm,y=-10mm,"),
            format!("  cell/.style={{draw,{size},inner sep=0pt,align=center}}]"),
        ];
        let label = |x: usize, y: usize, text: &str| {
            format!(r"\node[anchor=west] at ({x}.5,{y}) {{{}}};", literal(text))
        };
        lines.extend((!self.title.is_empty()).then(|| label(0, 0, &self.title)));
        let (ys, _) = self.arrange(0, |panel| panel.shown()[0] + 2);
        let (xs, _) = self.arrange(1, |panel| panel.shown()[1].max(panel.heading().len() / 5) + 2);
        for ((panel, x), y) in self.panels.iter().zip(xs).zip(ys) {
            let heading = panel.heading();
            lines.extend((!heading.is_empty()).then(|| label(x, y + 1, &heading)));
            let (x, y) = (x + 1, y + 3);
            for (row, column, cell, [r, g, b]) in panel.cells() {
                let own = || format!("{{rgb,255:red,{r};green,{g};blue,{b}}}");
                let (fill, text) = (fill(cell).unwrap_or_else(own), cell.lines().join(r"\\"));
                let (x, y) = (x + column, y + row);
                lines.push(format!(r"\node[cell,fill={fill}] at ({x},{y}) {{{text}}};"));
            }
            let [rows, columns] = if has_numbers { panel.shown() } else { [0; 2] };
            let number = |x, y, n| format!(r"\node[gray] at ({x},{y}) {{{n}}};");
            lines.extend((0..rows).map(|row| number(x - 1, y + row, row)));
            lines.extend((0..columns).map(|column| number(x + column, y - 1, column)));
        }
        lines.join("\n") + "\n\\end{tikzpicture}\n\\end{document}\n"
    }
}
