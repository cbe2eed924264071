//! Pictures of layouts, swizzles, tiled copies and tiled MMAs.

use std::path::PathBuf;

use ferrocute::algebra::{self, Cell, Picture};
use ferrocute::{IntTuple, Layout, LayoutLike, OrFail, ensure};
use pyo3::prelude::*;

use super::convert::{mismatch, native};
use super::layout::{PyLayout, PySwizzle, as_layout};
use super::{FromPython, Object, OrRaise, ToPython, copy, mma, traced};

/// A picture. Jupyter shows it inline, and `print` as a table.
#[pyclass(name = "Picture", module = "ferrocute", frozen)]
struct PyPicture(Picture);
wraps!(PyPicture(Picture), "a picture");

#[pymethods]
impl PyPicture {
    /// The text of an SVG image.
    fn svg(&self) -> String {
        self.0.svg()
    }

    fn _repr_svg_(&self) -> String {
        self.0.svg()
    }

    fn __repr__(&self) -> String {
        self.0.text(false).trim_end().to_owned()
    }

    /// Writes the SVG image to a file.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        Ok(std::fs::write(path, self.0.svg())?)
    }

    /// A whole LaTeX document. `color` gives the TikZ colour of an offset, or of a thread and a
    /// value. `numbers` says whether rows and columns are numbered.
    #[pyo3(signature = (*, color = None, numbers = true))]
    fn latex(&self, py: Python<'_>, color: Option<&Object<'_>>, numbers: bool) -> PyResult<String> {
        let fill = |cell: &Cell| {
            let name = match cell {
                Cell::Offset(offset) => color?.call1((offset.clone().into_python(py),)),
                Cell::Held { thread, value } => color?.call1((thread, value)),
                Cell::Empty => return None,
            };
            Some(String::from_python(&name.or_raise()))
        };
        traced(py, || self.0.latex_with(numbers, fill))
    }
}

/// What Jupyter shows of an object that is the value of a cell: nothing, if it has no picture.
pub(super) fn preview(picture: algebra::Result<Picture>) -> Option<String> {
    Some(picture.ok()?.cropped(Picture::BRIEF).svg())
}

fn draw(x: &Object<'_>, tile: Option<Layout>) -> algebra::Result<Picture> {
    match (as_layout(x), tile) {
        (Some(LayoutLike::Composed(it)), None) => Picture::of_composed(&it),
        (Some(LayoutLike::Composed(it)), Some(tile)) => {
            Picture::of_composed_thread_values(&it, &tile)
        }
        (Some(other), None) => Picture::of_layout(&other.offsets()),
        (Some(other), Some(tile)) => Picture::of_thread_values(&other.offsets(), &tile),
        (None, tile) => {
            ensure!(tile.is_none(), Type, "only a thread-value layout is drawn on a `tile`");
            (native::<PySwizzle>(x).map(|it| Picture::of_swizzle(it.0)))
                .or_else(|| copy::picture(x))
                .or_else(|| mma::picture(x))
                .unwrap_or_else(|| mismatch("a layout, a swizzle, a tiled copy or an MMA", x))
        }
    }
}

functions! { register, py;
    classes: PyPicture;

    /// A picture of a static layout, a tensor's layout, a swizzle, a tiled copy or an MMA. With a
    /// `tile`, which is a shape or a layout, `x` maps (thread, value) into it.
    fn picture(x: Object<'py>; tile: Option<Object<'py>> = None, title: Option<String> = None) {
        let tile = tile.map(|tile| match native::<PyLayout>(&tile) {
            Some(layout) => layout.0.clone(),
            None => ferrocute::column_major(IntTuple::from_python(&tile)),
        });
        title.into_iter().fold(draw(&x, tile).or_fail(), Picture::with_title)
    }
}
