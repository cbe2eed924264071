//! The CuTe layout algebra, over static and symbolic integers.
//!
//! A [`Layout`] maps coordinates to offsets. Every operation is generic over an [`Integer`]: `i64`
//! here, and a value that may be known only at run time in the tracer. An operation gives a layout
//! that obeys its law, or a [`LayoutError`].
//!
//! ```
//! use ferrocute_layout::Layout;
//!
//! let matrix: Layout = Layout::row_major((100, 64))?;
//! let tiles = matrix.zipped_divide((32, 16))?;
//! assert_eq!(tiles.to_string(), "((32,16),(4,4)):((64,1),(2048,16))");
//!
//! let (offset, tile) = tiles.slice_and_offset(((.., ..), (1, 2)))?;
//! assert_eq!((offset.to_string(), tile.to_string()), ("2080".into(), "(32,16):(64,1)".into()));
//! # Ok::<(), ferrocute_layout::LayoutError>(())
//! ```

#![forbid(unsafe_code)]

mod coalesce;
mod compact;
mod complement;
mod compose;
mod convert;
mod coord;
mod deprecated;
mod divide;
mod error;
mod evaluate;
mod int_tuple;
mod integer;
mod inverse;
mod layout;
mod map;
mod parse;
mod picture;
mod product;
mod recast;
mod stride;
mod swizzle;
pub mod tiling;
mod tree;

pub use convert::{IntoCoord, IntoIntTuple, IntoStride, IntoTiler, Symbolic};
pub use coord::{Coord, Index, Tile, Tiler};
pub use error::{ErrorKind, LayoutError, Result};
pub use int_tuple::{IntTuple, Offset};
pub use integer::{Arith, Condition, Integer};
pub use layout::{Layout, Mode};
pub use map::MapIntegers;
pub use picture::{Cell, Picture};
pub use product::make_layout_tv;
pub use stride::{Basis, Step, Stride};
pub use swizzle::{ComposedLayout, Swizzle};
pub use tree::Tree;

/// The deepest nesting of a layout, or of any text that is parsed.
pub const MAX_DEPTH: usize = 32;

/// The most leaves of a layout, and the highest rank that padding gives.
pub const MAX_LEAVES: usize = 1024;
