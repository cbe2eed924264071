//! Copy atoms, their tilings over threads, and `cute.copy`.

use std::sync::Arc;

use ferrocute::algebra::tiling::{CopyShape, CopyTiling};
use ferrocute::algebra::{self, MapIntegers, Picture, Tile, Tiler};
use ferrocute::atom::CopyFields;
use ferrocute::gpu::{CacheHints, CachePolicy};
use ferrocute::mbarrier::Mbarrier;
use ferrocute::tma::TmaDescriptor;
use ferrocute::{
    CopyAtom, CopyOp, Int, Layout, LayoutLike, Operand, OrFail, Pointer, Tensor, refuse,
};
use pyo3::prelude::*;

use super::convert::{mismatch, native};
use super::hints::Qualifiers;
use super::mma::Tiled as TiledMma;
use super::picture::preview;
use super::vector::Mask;
use super::{Content, FromPython, Object, OrRaise, ToPython, traced};

/// An atom, with its fields and the Python operation that it was made of.
#[derive(Clone)]
pub(super) struct Atom {
    pub(super) atom: CopyAtom,
    fields: CopyFields,
    op: Arc<Py<PyAny>>,
}

impl Atom {
    pub(super) fn new(op: Object<'_>, atom: CopyAtom, hints: CacheHints) -> Self {
        Atom { atom, fields: CopyFields { hints, ..Default::default() }, op: Arc::new(op.unbind()) }
    }
}

/// The content of an object, if it is a copy atom, a tiled copy or a thread's share of one.
pub(super) fn content(object: &Object<'_>) -> Option<Content> {
    let Atom { atom, fields, op } = &object.cast::<PyCopyAtom>().ok()?.get().0;
    let tiling = object.cast::<PyTiledCopy>().ok().map(|it| &it.get().0.1);
    let thread = object.cast::<PyThrCopy>().ok().map(|it| it.get().1);
    // A tensor map and the addresses are run-time values, of which a program can learn nothing.
    let CopyFields { hints, tma_bar_ptr, tma_desc_ptr, mcast_mask, mbar_ptr, cta_rank } = fields;
    let kind = if let CopyOp::Tma(_) = atom.op() { None } else { Some(atom.op()) };
    let pointers = [tma_bar_ptr.is_some(), tma_desc_ptr.is_some(), mbar_ptr.is_some()];
    let atom = (kind, atom.dtype(), atom.shape(), hints, pointers, mcast_mask, cta_rank);
    let fields = format!("{atom:?} {tiling:?} {thread:?}");
    Some(Content { fields, objects: vec![op.clone_ref(object.py())] })
}

#[derive(Clone)]
struct Tiled(Atom, Arc<CopyTiling>);

/// One copy instruction on elements of one type.
#[pyclass(name = "CopyAtom", module = "ferrocute.cute", subclass, frozen)]
pub(super) struct PyCopyAtom(pub(super) Atom);
wraps!(PyCopyAtom(Atom), "a copy atom or a tiled copy");

/// A copy atom repeated over threads and over a tile.
#[pyclass(name = "TiledCopy", module = "ferrocute.cute", extends = PyCopyAtom, subclass, frozen)]
struct PyTiledCopy(Tiled);

/// One thread's share of a tiled copy.
#[pyclass(name = "ThrCopy", module = "ferrocute.cute", extends = PyTiledCopy, frozen)]
struct PyThrCopy(Arc<CopyTiling>, Int);

impl Tiled {
    fn new(atom: Atom, tile: impl FnOnce(CopyShape) -> algebra::Result<CopyTiling>) -> Self {
        let tiling = Arc::new(tile(atom.atom.shape()).or_fail());
        Tiled(atom, tiling)
    }

    fn initializer(self) -> PyClassInitializer<PyTiledCopy> {
        PyClassInitializer::from(PyCopyAtom(self.0.clone())).add_subclass(PyTiledCopy(self))
    }
}

impl<'py> FromPython<'py> for Tiled {
    fn from_python(object: &Object<'py>) -> Self {
        native::<PyTiledCopy>(object).unwrap_or_else(|| mismatch("a tiled copy", object)).0.clone()
    }
}

impl<'py> ToPython<'py> for Tiled {
    fn into_python(self, py: Python<'py>) -> Object<'py> {
        Bound::new(py, self.initializer()).or_raise().into_any()
    }
}

/// The picture of an object, if that is a tiled copy.
pub(super) fn picture(object: &Object<'_>) -> Option<algebra::Result<Picture>> {
    native::<PyTiledCopy>(object).map(|tiled| Picture::of_copy(&tiled.0.1))
}

/// A layout that must be known while tracing.
impl<'py> FromPython<'py> for algebra::Layout {
    fn from_python(object: &Object<'py>) -> Self {
        let layout = Layout::from_python(object);
        layout.to_static().unwrap_or_else(|| refuse!(Layout, "{layout} must be static here"))
    }
}

impl<'py> FromPython<'py> for Tile {
    fn from_python(object: &Object<'py>) -> Self {
        match Tile::<Int>::from_python(object) {
            Tile::Extent(extent) => Tile::Extent(extent.expect_static()),
            Tile::Layout(_) => Tile::Layout(algebra::Layout::from_python(object)),
            Tile::Keep => Tile::Keep,
        }
    }
}

/// A heading, and under it labelled values that start at one column.
pub(super) fn table(heading: &str, width: usize, rows: &[(&str, String)]) -> String {
    let rows =
        rows.iter().map(|(label, value)| format!("\n  {:width$} {value}", format!("{label}:")));
    rows.fold(heading.to_owned(), |text, row| text + &row)
}

fn threads(shape: &CopyShape) -> Layout {
    ferrocute::column_major(shape.threads())
}

fn describe(atom: CopyAtom, width: usize) -> String {
    let shape = atom.shape();
    let rows = [
        ("ThrID", threads(&shape).to_string()),
        ("TV Layout Src", shape.source().to_string()),
        ("TV Layout Dst", shape.destination().to_string()),
        ("Value type", atom.dtype().to_string()),
    ];
    table("Copy Atom", width, &rows)
}

members! { PyCopyAtom, this, py;
    plain {
        /// The atom of an operation and of the `_trait` of another atom.
        #[new]
        fn new(op: &Object<'_>, r#trait: &Object<'_>) -> PyResult<Self> {
            let atom = r#trait.getattr("value")?;
            traced(op.py(), || {
                PyCopyAtom(Atom { op: Arc::new(op.clone().unbind()), ..Atom::from_python(&atom) })
            })
        }
    }
    properties {
        /// The operation that it was made of.
        op => this.0.op.bind(py).clone();
        /// The atom as the `value` of an object whose class the operation names.
        _trait => {
            let class = this.0.op.bind(py).getattr("_trait_class").or_raise();
            class.call1((this.0.clone().into_python(py),)).or_raise()
        };
        /// The type of the elements.
        value_type => this.0.atom.dtype();
        /// A description, for printing.
        r#type => format!("{:?}", this.0.atom);
        /// The threads of one instruction.
        thr_id => threads(&this.0.atom.shape());
        /// What each thread of one instruction reads.
        layout_src_tv => this.0.atom.shape().source().lift::<Int>();
        /// What each thread of one instruction writes.
        layout_dst_tv => this.0.atom.shape().destination().lift::<Int>();
    }
    special {
        fn __repr__() { describe(this.0.atom, 14) }
    }

    /// Returns a copy of the atom with these keywords of `cute.copy` bound.
    fn with_(
        ; tma_bar_ptr: Option<Mbarrier> = None, mcast_mask: Option<Int> = None,
        tma_desc_ptr: Option<TmaDescriptor> = None, mbar_ptr: Option<Pointer> = None,
        cache_policy: Option<CachePolicy> = None, cta_rank: Option<Int> = None
    ) {
        let hints = CacheHints { policy: cache_policy, ..CacheHints::default() };
        let new = CopyFields { hints, tma_bar_ptr, tma_desc_ptr, mcast_mask, mbar_ptr, cta_rank };
        let atom = Atom { fields: this.0.fields.with(new), ..this.0.clone() };
        atom.fields.check(atom.atom.op());
        match native::<PyTiledCopy>(&this.into_python(py)) {
            Some(tiled) => Tiled(atom, tiled.0.1.clone()).into_python(py),
            None => atom.into_python(py),
        }
    }
}

members! { PyTiledCopy, this, py;
    plain {}
    properties {
        /// The number of threads.
        size => this.0.1.threads();
        /// The tile that all threads cover together.
        tiler_mn => this.0.1.tiler().lift::<Int>();
        /// The map from (thread, value) into the tile.
        layout_tv_tiled => this.0.1.tv_layout();
        /// The map from (thread, value) to what is read of the tile.
        layout_src_tv_tiled => this.0.1.source_tv_layout();
        /// The map from (thread, value) to what is written of the tile.
        layout_dst_tv_tiled => this.0.1.destination_tv_layout();
    }
    special {
        fn __repr__() {
            let Tiled(atom, tiling) = &this.0;
            let rows = [
                ("Tiler MN", tiling.tiler().to_string()),
                ("TV Layout tiled", tiling.tv_layout().to_string()),
            ];
            format!("{}\n{}", table("Tiled Copy", 16, &rows), describe(atom.atom, 16))
        }
        fn _repr_svg_() { preview(Picture::of_copy(&this.0.1)) }
    }

    /// The share of one thread.
    fn get_slice(thr_idx: Int) {
        let share = this.0.clone().initializer().add_subclass(PyThrCopy(this.0.1.clone(), thr_idx));
        Bound::new(py, share).or_raise().into_any()
    }

    /// A thread's fragment, such as an MMA's, in the modes of this copy's partitions.
    fn retile(src: LayoutLike) { src.transform(|layout| this.0.1.retile(layout)) }
}

members! { PyThrCopy, this, py;
    plain {}
    properties {
        /// The thread.
        thr_idx => this.1;
    }
    special {}

    /// What the thread reads: `((one instruction's values, instructions), tiles...)`.
    fn partition_S(src: Tensor) { src.part(|layout| this.0.partition_source(layout, this.1)) }

    /// What the thread writes: `((one instruction's values, instructions), tiles...)`.
    fn partition_D(dst: Tensor) { dst.part(|layout| this.0.partition_destination(layout, this.1)) }
}

functions! { register, py;
    classes: PyCopyAtom, PyTiledCopy, PyThrCopy;

    /// The atom of a copy operation. With 0 bits, each thread moves one element.
    fn _copy_atom(op: Object<'py>, dtype: super::ElementType, bits: u32, qualifiers: Qualifiers) {
        use CopyOp::*;
        let Qualifiers { access, hints } = qualifiers;
        let kind = match (CopyOp::from_python(&op), access) {
            (kind, None) => kind,
            (Universal, Some(access)) => Qualified(access),
            _ => refuse!(Unsupported, "{op} takes no memory order and no cache mode"),
        };
        if !hints.is_empty() && matches!(kind, BulkLoad | BulkMulticast | BulkStore | BulkToPeer | StoreAsync) {
            ferrocute::warn(format!("{op} has only a `cache_policy`, so these hints have no effect"));
        }
        let bits = if bits == 0 { dtype.dtype.element_bits() } else { bits };
        Atom::new(op, CopyAtom::new(kind, dtype.dtype, bits), hints)
    }

    /// Copies one thread's part. `pred` has a truth value for each instruction. Where it fails,
    /// `cp.async` writes zeros and every other copy does nothing.
    /// A whole warp calls a TMA copy, and one of its threads issues it. A load counts its bytes at
    /// `tma_bar_ptr`, in each CTA whose rank has a bit in `mcast_mask`.
    /// A bulk copy without a tensor map is issued by each thread that calls it, and counts its bytes
    /// at `mbar_ptr`.
    fn copy(
        atom: Atom, src: Vec<Tensor>, dst: Vec<Tensor>;
        pred: Option<Mask> = None, unroll_factor: u32 = 0, tma_bar_ptr: Option<Mbarrier> = None,
        mcast_mask: Option<Int> = None, tma_desc_ptr: Option<TmaDescriptor> = None,
        mbar_ptr: Option<Pointer> = None, cache_policy: Option<CachePolicy> = None,
        cta_rank: Option<Int> = None
    ) {
        let _ = unroll_factor;
        let (&[src], &[dst]) = (&src[..], &dst[..]) else {
            refuse!(Unsupported, "a copy takes one tensor on each side")
        };
        let hints = CacheHints { policy: cache_policy, ..CacheHints::default() };
        let new = CopyFields { hints, tma_bar_ptr, tma_desc_ptr, mcast_mask, mbar_ptr, cta_rank };
        atom.atom.copy_with(atom.fields.with(new), pred.map(|it| it.0), src, dst)
    }

    /// Copies elements by index, with the widest accesses that are proved to be aligned.
    fn autovec_copy(src: Tensor, dst: Tensor; l1c_evict_priority: Option<String> = None) {
        let eviction = l1c_evict_priority.and_then(|it| super::hints::eviction(&it));
        dst.copy_from_with(CacheHints { eviction, ..CacheHints::default() }, src)
    }

    /// Copies elements by index.
    fn basic_copy(src: Tensor, dst: Tensor) { dst.copy_from(src) }

    /// Copies the elements where `pred` holds.
    fn basic_copy_if(pred: Mask, src: Tensor, dst: Tensor) { dst.copy_from_if(pred.0, src) }

    /// Threads share the tile `tiler_mn` as the map from (thread, value) says.
    fn make_tiled_copy(atom: Atom, layout_tv: algebra::Layout, tiler_mn: Tiler) {
        Tiled::new(atom, |shape| CopyTiling::new(shape, layout_tv, tiler_mn))
    }

    /// Each thread of `thr_layout` moves one block of `val_layout`.
    fn make_tiled_copy_tv(atom: Atom, thr_layout: algebra::Layout, val_layout: algebra::Layout) {
        Tiled::new(atom, |shape| CopyTiling::from_thread_values(shape, &thr_layout, &val_layout))
    }

    /// Each thread moves its part of an MMA's A.
    fn make_tiled_copy_A(atom: Atom, tiled_mma: TiledMma) {
        Tiled::new(atom, |shape| CopyTiling::for_mma(shape, &tiled_mma.1, Operand::A))
    }

    /// Each thread moves its part of an MMA's B.
    fn make_tiled_copy_B(atom: Atom, tiled_mma: TiledMma) {
        Tiled::new(atom, |shape| CopyTiling::for_mma(shape, &tiled_mma.1, Operand::B))
    }

    /// Each thread moves its part of an MMA's C.
    fn make_tiled_copy_C(atom: Atom, tiled_mma: TiledMma) {
        Tiled::new(atom, |shape| CopyTiling::for_mma(shape, &tiled_mma.1, Operand::C))
    }

    /// The smallest tiling in which each thread moves one instruction's worth of an MMA's C.
    fn make_tiled_copy_C_atom(atom: Atom, mma: TiledMma) {
        Tiled::new(atom, |shape| CopyTiling::for_mma_c_atom(shape, &mma.1))
    }

    /// Each thread moves what it reads in another tiled copy.
    fn make_tiled_copy_S(atom: Atom, tiled_copy: Tiled) {
        Tiled::new(atom, |shape| CopyTiling::matching_source(shape, &tiled_copy.1))
    }

    /// Each thread moves what it writes in another tiled copy.
    fn make_tiled_copy_D(atom: Atom, tiled_copy: Tiled) {
        Tiled::new(atom, |shape| CopyTiling::matching_destination(shape, &tiled_copy.1))
    }

    /// `atom_layout_tv` gives each (thread, value) an offset in memory, and `data_layout` lays out
    /// the tensors that will be partitioned.
    fn make_cotiled_copy(atom: Atom, atom_layout_tv: algebra::Layout, data_layout: algebra::Layout) {
        Tiled::new(atom, |shape| CopyTiling::cotiled(shape, &atom_layout_tv, &data_layout))
    }
}
