//! `ferrocute layout`, which shows a layout or draws it.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use ferrocute_cute::algebra::{ComposedLayout, IntTuple, Layout, Picture, Swizzle, Tiler};

use super::fact;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// In CuTe's notation, such as '(4,8):(8,1)', 'S<3,4,3>' or 'S<3,3,3> o 0 o (8,64):(64,1)'
    layout: String,
    /// An operation to apply first
    operation: Option<Operation>,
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

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Operation {
    Coalesce,
    RightInverse,
    LeftInverse,
    Complement,
    Composition,
    LogicalDivide,
    ZippedDivide,
    TiledDivide,
    FlatDivide,
    LogicalProduct,
    ZippedProduct,
    TiledProduct,
    FlatProduct,
    BlockedProduct,
    RakedProduct,
}

impl Operation {
    fn apply(self, layout: &Layout, operand: Option<&str>) -> Result<Layout> {
        use Operation::*;
        let is_unary = matches!(self, Coalesce | RightInverse | LeftInverse);
        ensure!(!is_unary || operand.is_none(), "this operation takes no second operand");
        let text = || operand.context("this operation needs a second operand");
        let tiler = || anyhow::Ok(text()?.parse::<Tiler>()?);
        Ok(match self {
            Coalesce => layout.coalesce(),
            RightInverse => layout.right_inverse(),
            LeftInverse => layout.left_inverse(),
            Complement => layout.complement(text()?.parse::<IntTuple>()?),
            Composition => layout.composition(tiler()?),
            LogicalDivide => layout.logical_divide(tiler()?),
            ZippedDivide => layout.zipped_divide(tiler()?),
            TiledDivide => layout.tiled_divide(tiler()?),
            FlatDivide => layout.flat_divide(tiler()?),
            LogicalProduct => layout.logical_product(tiler()?),
            ZippedProduct => layout.zipped_product(tiler()?),
            TiledProduct => layout.tiled_product(tiler()?),
            FlatProduct => layout.flat_product(tiler()?),
            BlockedProduct => layout.blocked_product(&text()?.parse()?),
            RakedProduct => layout.raked_product(&text()?.parse()?),
        }?)
    }

    /// Whether it only renames coordinates, and so means the same beneath a swizzle.
    fn keeps_offsets(self) -> bool {
        use Operation::*;
        matches!(
            self,
            Coalesce | Composition | LogicalDivide | ZippedDivide | TiledDivide | FlatDivide
        )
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
    let apply = |layout: Layout| match operation {
        Some(operation) => operation.apply(&layout, operand.as_deref()),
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
    let is_allowed = operation.is_none_or(Operation::keeps_offsets);
    ensure!(is_allowed, "a swizzled layout can only be coalesced, composed or divided");
    swizzled.layout = apply(swizzled.layout)?;
    let picture = match tile {
        Some(tile) => Picture::of_composed_thread_values(&swizzled, &tile),
        None => Picture::of_composed(&swizzled),
    };
    Ok((picture?, swizzled.to_string(), Some(swizzled.layout)))
}
