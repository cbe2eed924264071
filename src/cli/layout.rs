//! `ferrocute layout`, which shows a layout or draws it.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use ferrocute_cute::algebra::{self, ComposedLayout, IntTuple, Layout, Picture, Swizzle, Tiler};

use super::fact;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// In CuTe's notation, such as '(4,8):(8,1)', 'S<3,4,3>' or 'S<3,3,3> o 0 o (8,64):(64,1)'
    layout: String,
    /// An operation to apply first
    #[arg(value_parser = OPERATIONS.map(|it| it.0))]
    operation: Option<String>,
    /// Its second operand: a layout, a shape or a tiler
    operand: Option<String>,
    /// Read the layout as a map from (thread, value) into a tile of this shape
    #[arg(long, value_name = "SHAPE")]
    tile: Option<String>,
    /// Write the picture to this file as SVG, and print no table
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Write the picture to this file as a LaTeX document, and print no table
    #[arg(long, value_name = "FILE")]
    latex: Option<PathBuf>,
}

/// An operation of the algebra, by what it takes beside the layout.
#[derive(Clone, Copy)]
enum Operation {
    Unary(fn(&Layout) -> algebra::Result<Layout>),
    Shape(fn(&Layout, IntTuple) -> algebra::Result<Layout>),
    Tiler(fn(&Layout, Tiler) -> algebra::Result<Layout>),
    Layout(fn(&Layout, &Layout) -> algebra::Result<Layout>),
}

/// Each operation, and whether it only renames coordinates, and so holds beneath a swizzle.
const OPERATIONS: [(&str, Operation, bool); 15] = [
    ("coalesce", Operation::Unary(Layout::coalesce), true),
    ("right_inverse", Operation::Unary(Layout::right_inverse), false),
    ("left_inverse", Operation::Unary(Layout::left_inverse), false),
    ("complement", Operation::Shape(Layout::complement), false),
    ("composition", Operation::Tiler(Layout::composition), true),
    ("logical_divide", Operation::Tiler(Layout::logical_divide), true),
    ("zipped_divide", Operation::Tiler(Layout::zipped_divide), true),
    ("tiled_divide", Operation::Tiler(Layout::tiled_divide), true),
    ("flat_divide", Operation::Tiler(Layout::flat_divide), true),
    ("logical_product", Operation::Tiler(Layout::logical_product), false),
    ("zipped_product", Operation::Tiler(Layout::zipped_product), false),
    ("tiled_product", Operation::Tiler(Layout::tiled_product), false),
    ("flat_product", Operation::Tiler(Layout::flat_product), false),
    ("blocked_product", Operation::Layout(Layout::blocked_product), false),
    ("raked_product", Operation::Layout(Layout::raked_product), false),
];

impl Operation {
    fn apply(self, layout: &Layout, operand: Option<&str>) -> Result<Layout> {
        Ok(match (self, operand) {
            (Operation::Unary(apply), None) => apply(layout),
            (Operation::Unary(_), Some(_)) => bail!("this operation takes no second operand"),
            (_, None) => bail!("this operation needs a second operand"),
            (Operation::Shape(apply), Some(text)) => apply(layout, text.parse()?),
            (Operation::Tiler(apply), Some(text)) => apply(layout, text.parse()?),
            (Operation::Layout(apply), Some(text)) => apply(layout, &text.parse()?),
        }?)
    }
}

pub(super) fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let (picture, title, layout) = draw(arguments)?;
    for (path, render) in
        [(&arguments.svg, Picture::svg as fn(&_) -> _), (&arguments.latex, Picture::latex)]
    {
        if let Some(path) = path {
            std::fs::write(path, render(&picture))
                .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;
        }
    }
    fact(out, "layout", title)?;
    if let Some(layout) = layout {
        fact(out, "size", layout.size())?;
        if layout.is_empty() {
            return Ok(());
        }
        if let Ok(cosize) = layout.cosize() {
            fact(out, "cosize", cosize)?;
        }
    }
    if arguments.svg.is_none() && arguments.latex.is_none() {
        let wants_none = std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty());
        let is_coloured = std::io::stdout().is_terminal() && !wants_none;
        write!(out, "\n{}", picture.cropped(Picture::BRIEF).text(is_coloured))?;
    }
    Ok(())
}

/// The picture, the text of what it shows, and the layout in that.
fn draw(arguments: &Arguments) -> Result<(Picture, String, Option<Layout>)> {
    let Arguments { layout: text, operation, operand, .. } = arguments;
    let operation = OPERATIONS.iter().find(|it| Some(it.0) == operation.as_deref());
    let apply = |layout: Layout| match operation {
        Some((_, operation, _)) => operation.apply(&layout, operand.as_deref()),
        None => Ok(layout),
    };
    let tile = arguments.tile.as_ref().map(|it| Layout::column_major(it.parse::<IntTuple>()?));
    let tile = tile.transpose()?;
    if !text.trim_start().starts_with('S') {
        let layout = apply(text.parse()?)?;
        let picture = match tile {
            Some(tile) => Picture::of_thread_values(&layout, &tile),
            None => Picture::of_layout(&layout),
        };
        return Ok((picture?, layout.to_string(), Some(layout)));
    }
    if text.trim_end().ends_with('>') {
        ensure!(operation.is_none() && tile.is_none(), "a bare swizzle takes no operation or tile");
        let swizzle: Swizzle = text.parse()?;
        return Ok((Picture::of_swizzle(swizzle)?, swizzle.to_string(), None));
    }
    let mut swizzled: ComposedLayout = text.parse()?;
    let is_allowed = operation.is_none_or(|&(.., keeps_offsets)| keeps_offsets);
    ensure!(is_allowed, "a swizzled layout can only be coalesced, composed or divided");
    swizzled.layout = apply(swizzled.layout)?;
    let picture = match tile {
        Some(tile) => Picture::of_composed_thread_values(&swizzled, &tile),
        None => Picture::of_composed(&swizzled),
    };
    Ok((picture?, swizzled.to_string(), Some(swizzled.layout)))
}
