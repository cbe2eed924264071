//! Pictures of static layouts: as SVG, as LaTeX and as text.

mod latex;
mod svg;
mod text;

use std::collections::HashMap;
use std::fmt::Display;

use itertools::Itertools;

use crate::error::{ensure, error};
use crate::tiling::{CopyTiling, MmaTiling, Operand};
use crate::{ComposedLayout, IntTuple, Integer, Layout, Offset, Result, Swizzle};

/// Grids of coloured cells. In each, the first mode runs down and the others across; a single mode
/// runs across.
///
/// ```
/// # use ferrocute_layout::*;
/// let picture = Picture::of_layout(&"(2,3):(3,1)".parse::<Layout>()?)?;
/// assert!(picture.text(false).ends_with(" 1 | 3 4 5\n"));
/// assert!(picture.svg().starts_with("<svg"));
/// # Ok::<(), LayoutError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Picture {
    title: String,
    panels: Vec<Panel>,
}

/// What a cell of a [`Picture`] shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cell {
    /// What a layout gives there.
    Offset(Offset),
    /// The lowest thread that holds the element, and the first of its values that does.
    Held {
        /// The thread.
        thread: i64,
        /// The value.
        value: i64,
    },
    /// An element that no thread holds.
    Empty,
}

#[derive(Clone, Debug)]
struct Panel {
    caption: String,
    /// Its row and column among the panels.
    place: [usize; 2],
    /// Its rows and columns, shown or not.
    extents: [i64; 2],
    rows: Vec<Vec<(Cell, Colour)>>,
}

/// Red, green and blue. All are light, so dark text reads on them.
type Colour = [u8; 3];

const BLANK: Colour = [0xf0; 3];

/// The pastel colour at a fraction of the way round the colour wheel.
fn hue(turn: f64) -> Colour {
    [0.0, 1.0, 2.0].map(|third| {
        let angle = std::f64::consts::TAU * (turn - third / 3.0);
        (205.0 + 50.0 * angle.cos()).round() as u8
    })
}

/// Eight colours in turn, of which neighbours differ clearly.
fn category(index: i64) -> Colour {
    hue((index.rem_euclid(8) * 3 + 5) as f64 / 8.0)
}

impl Cell {
    fn lines(&self) -> Vec<String> {
        match self {
            Cell::Offset(offset) => vec![offset.to_string()],
            Cell::Held { thread, value } => vec![format!("T{thread}"), format!("V{value}")],
            Cell::Empty => Vec::new(),
        }
    }
}

impl Panel {
    /// `cell` takes the column-major index in `layout`.
    fn new(layout: &Layout, cell: impl Fn(i64) -> Result<(Cell, Colour)>) -> Result<Self> {
        let height = if layout.rank() > 1 { layout.mode(0)?.size() } else { 1 };
        let extents = if layout.is_empty() { [0; 2] } else { [height, layout.size() / height] };
        let [rows, columns] = extents.map(|extent| 0..extent.min(Picture::MAX_SHOWN as i64));
        let rows = rows.map(|row| columns.clone().map(|at| cell(row + at * height)).collect());
        let rows = rows.collect::<Result<_>>()?;
        Ok(Panel { caption: String::new(), place: [0, 0], extents, rows })
    }

    /// `tv` gives a value of `tile`, or a coordinate in it, for each index of `(thread, value)`.
    fn held(
        shape: &Layout,
        tv: impl Fn(i64) -> Result<Offset>,
        tile: &Layout,
        name: &str,
    ) -> Result<Self> {
        let (count, most) = (shape.size(), Picture::MAX_VALUES);
        ensure!(shape.rank() >= 2, Mismatch, "{shape} needs a mode of threads and one of values");
        ensure!(count <= most, Limit, "a picture takes {most} values, and {shape} has {count}");
        let (threads, end) = (shape.mode(0)?.size(), tile.cosize()?);
        let (mut holders, mut outside) = (HashMap::new(), 0);
        for index in 0..count {
            let (thread, value) = (index % threads, index / threads);
            let position = tv(index)?;
            let element = position.as_leaf().map_or_else(|| tile.at(&position), |&it| Ok(it))?;
            outside += i64::from(!(0..end).contains(&element));
            let (first, times) = holders.entry(element).or_insert(((thread, value), 0));
            (*first, *times) = ((thread, value).min(*first), *times + 1);
        }
        let panel = Panel::new(tile, |index| {
            Ok(match holders.get(&tile.at(index)?) {
                Some(&((thread, value), _)) => (Cell::Held { thread, value }, category(thread)),
                None => (Cell::Empty, BLANK),
            })
        })?;
        let times = holders.values().map(|&(_, times)| times).max().unwrap_or(0);
        let notes = [
            (!name.is_empty()).then(|| name.to_owned()),
            (times > 1).then(|| format!("first of {times} holders")),
            (outside > 0).then(|| format!("{outside} values outside the tile")),
        ];
        Ok(Panel { caption: notes.iter().flatten().join(", "), ..panel })
    }

    fn of_tv(tv: &Layout, tile: &Layout, name: &str, place: [usize; 2]) -> Result<Self> {
        Ok(Panel { place, ..Panel::held(tv, |index| tv.crd2idx(index), tile, name)? })
    }

    /// The rows and columns that are shown.
    fn shown(&self) -> [usize; 2] {
        [self.rows.len(), self.rows.first().map_or(0, Vec::len)]
    }

    /// The caption, with a note if cells are left out.
    fn heading(&self) -> String {
        let ([rows, columns], [all_rows, all_columns]) = (self.shown(), self.extents);
        if [rows as i64, columns as i64] == self.extents {
            return self.caption.clone();
        }
        let note = format!("(the first {rows} by {columns} of {all_rows} by {all_columns})");
        format!("{} {note}", self.caption).trim_start().to_owned()
    }

    /// Each cell with its row and column.
    fn cells(&self) -> impl Iterator<Item = (usize, usize, &Cell, Colour)> {
        self.rows.iter().enumerate().flat_map(|(row, cells)| {
            cells.iter().enumerate().map(move |(at, (cell, colour))| (row, at, cell, *colour))
        })
    }
}

fn fixed<I: Integer>(layout: &Layout<I>) -> Result<Layout> {
    let dynamic = || error!(Undecidable, "a picture needs a static layout, and {layout} is not");
    layout.to_static().ok_or_else(dynamic)
}

fn fixed_composed<I: Integer>(composed: &ComposedLayout<I>) -> Result<ComposedLayout> {
    let dynamic = || error!(Undecidable, "a picture needs a static offset, unlike {composed}");
    let offset = composed.offset.as_static().ok_or_else(dynamic)?;
    ComposedLayout::new(composed.swizzle, offset, fixed(&composed.layout)?)
}

impl Picture {
    /// The most rows, and the most columns, that a grid shows. A note tells of the rest.
    pub const MAX_SHOWN: usize = 256;
    /// A limit of rows and columns that suits a terminal.
    pub const BRIEF: usize = 64;
    /// The most values of all threads together in a thread-value layout.
    pub const MAX_VALUES: i64 = 1 << 18;

    fn new(title: impl Display, panels: impl Into<Vec<Panel>>) -> Self {
        Picture { title: title.to_string(), panels: panels.into() }
    }

    /// A layout's offsets, from blue for the lowest to red for the highest. Coordinates are
    /// coloured by their first integer.
    pub fn of_layout<I: Integer>(layout: &Layout<I>) -> Result<Self> {
        let layout = fixed(layout)?;
        let mut panel = Panel::new(&layout, |at| Ok((Cell::Offset(layout.crd2idx(at)?), BLANK)))?;
        let key = |cell: &Cell| match cell {
            Cell::Offset(offset) => offset.leaves().next().map_or(0.0, |&first| first as f64),
            _ => 0.0,
        };
        let keys = panel.cells().map(|(_, _, cell, _)| key(cell));
        let (low, high) = keys.fold((f64::MAX, f64::MIN), |(a, b), x| (a.min(x), b.max(x)));
        for (cell, colour) in panel.rows.iter_mut().flatten() {
            *colour = hue((high - key(cell)) / (high - low).max(1.0) * 0.65);
        }
        Ok(Picture::new(layout, [panel]))
    }

    /// Swizzled offsets. The runs that the swizzle keeps together take eight colours in turn, so
    /// for 16-byte runs a colour is a group of shared memory's banks.
    pub fn of_composed<I: Integer>(composed: &ComposedLayout<I>) -> Result<Self> {
        let composed = fixed_composed(composed)?;
        let panel = Panel::new(&composed.layout, |index| {
            let offset = composed.at(index)?;
            Ok((Cell::Offset(IntTuple::Leaf(offset)), category(offset >> composed.swizzle.base())))
        })?;
        Ok(Picture::new(composed, [panel]))
    }

    /// Where a swizzle sends the start of each run of one period.
    pub fn of_swizzle(swizzle: Swizzle) -> Result<Self> {
        let (run, columns) = (1_i64 << swizzle.base(), 1_i64 << swizzle.shift().unsigned_abs());
        let runs: Layout = Layout::new((1_i64 << swizzle.bits(), columns), (run * columns, run))?;
        let picture = Picture::of_composed(&ComposedLayout::new(swizzle, 0, runs)?)?;
        Ok(picture.with_title(format_args!("{swizzle}, in runs of {run}")))
    }

    /// Which thread holds each element of a tile. `tv` maps `(thread, value)` to an offset of
    /// `tile`, which is usually column-major.
    pub fn of_thread_values<I: Integer>(tv: &Layout<I>, tile: &Layout<I>) -> Result<Self> {
        let tv = fixed(tv)?;
        Ok(Picture::new(&tv, [Panel::of_tv(&tv, &fixed(tile)?, "", [0, 0])?]))
    }

    /// Which thread holds each element of a tile, where a swizzled `tv` maps `(thread, value)` to
    /// it.
    pub fn of_composed_thread_values<I: Integer>(
        tv: &ComposedLayout<I>,
        tile: &Layout<I>,
    ) -> Result<Self> {
        let tv = fixed_composed(tv)?;
        let offset = |index| tv.at(index).map(IntTuple::Leaf);
        Ok(Picture::new(&tv, [Panel::held(&tv.layout, offset, &fixed(tile)?, "")?]))
    }

    /// Which thread reads each element of a tiled copy, and which writes it if that differs.
    pub fn of_copy(copy: &CopyTiling) -> Result<Self> {
        let sizes = copy.tiler().tile_sizes().expect("the tiler has no keep marker");
        let tile = Layout::column_major(sizes)?;
        let (source, destination) = (copy.source_tv_layout(), copy.destination_tv_layout());
        let panels = match source == destination {
            true => vec![Panel::of_tv(source, &tile, "", [0, 0])?],
            false => vec![
                Panel::of_tv(source, &tile, "source", [0, 0])?,
                Panel::of_tv(destination, &tile, "destination", [0, 1])?,
            ],
        };
        let title = format!("Copy of {} by {} threads", tile.shape(), copy.threads());
        Ok(Picture::new(title, panels))
    }

    /// Which thread holds each element of a tiled MMA, with A left of C and B above it.
    pub fn of_mma(mma: &MmaTiling) -> Result<Self> {
        let [m, n, k] = mma.tile_size();
        let panel = |operand, tile: Result<Layout>, name, place| {
            Panel::of_tv(&mma.tv_layout(operand)?, &tile?, name, place)
        };
        let panels = [
            panel(Operand::A, Layout::column_major((m, k)), "A (M,K)", [1, 0])?,
            panel(Operand::B, Layout::row_major((k, n)), "B (K,N)", [0, 1])?,
            panel(Operand::C, Layout::column_major((m, n)), "C (M,N)", [1, 1])?,
        ];
        Ok(Picture::new(format_args!("MMA of {m}x{n}x{k} by {} threads", mma.threads()), panels))
    }

    /// Replaces the title. An empty one is left out.
    #[must_use]
    pub fn with_title(self, title: impl Display) -> Self {
        Picture::new(title, self.panels)
    }

    /// Shows at most this many rows and columns of each grid.
    #[must_use]
    pub fn cropped(mut self, most: usize) -> Self {
        for panel in &mut self.panels {
            panel.rows.truncate(most);
            panel.rows.iter_mut().for_each(|row| row.truncate(most));
        }
        self
    }

    /// Where each panel starts along an axis, and where the last ends, given each one's length.
    fn arrange(&self, axis: usize, length: impl Fn(&Panel) -> usize) -> (Vec<usize>, usize) {
        let longest = |place| {
            let panels = self.panels.iter().filter(|panel| panel.place[axis] == place);
            panels.map(&length).max().unwrap_or(0)
        };
        let starts = self.panels.iter().map(|panel| panel.place[axis] * longest(0));
        (starts.collect(), longest(0) + longest(1))
    }

    /// The most characters in a line of a cell.
    fn widest_label(&self) -> usize {
        let cells = self.panels.iter().flat_map(Panel::cells);
        cells.flat_map(|(_, _, cell, _)| cell.lines()).map(|line| line.len()).max().unwrap_or(0)
    }
}
