//! MMA atoms, their tilings over threads, and multiplying.

use std::sync::Arc;

use ferrocute::algebra::tiling::MmaTiling;
use ferrocute::algebra::{self, MapIntegers, Picture, Tile, Tiler, Tree};
use ferrocute::{Int, IntTuple, Memory, MmaAtom, Operand, OrFail, Pred, Tensor, ensure, refuse};
use pyo3::prelude::*;

use super::convert::{field, items, mismatch, native};
use super::copy::table;
use super::layout::as_layout;
use super::picture::preview;
use super::{Content, FromPython, Object, OrRaise, ToPython};

/// An atom, with the Python operation that it was made of.
#[derive(Clone)]
struct Atom(MmaAtom, Arc<Py<PyAny>>);

#[derive(Clone)]
pub(super) struct Tiled(Atom, pub(super) Arc<MmaTiling>);

/// The content of an object, if it is an MMA atom, a tiled MMA or a thread's share of one.
pub(super) fn content(object: &Object<'_>) -> Option<Content> {
    let Atom(atom, op) = &object.cast::<PyMmaAtom>().ok()?.get().0;
    let tiling = object.cast::<PyTiledMma>().ok().map(|it| &it.get().0.1);
    let thread = object.cast::<PyThrMma>().ok().map(|it| it.get().1);
    let fields = format!("{atom:?} {tiling:?} {thread:?}");
    Some(Content { fields, objects: vec![op.clone_ref(object.py())] })
}

/// One instruction that computes `D = A * B + C`, where B is given as `(N, K)`.
#[pyclass(name = "MmaAtom", module = "ferrocute.cute", subclass, dict, frozen)]
struct PyMmaAtom(Atom);

/// An MMA atom repeated over threads and over a tile.
#[pyclass(name = "TiledMma", module = "ferrocute.cute", extends = PyMmaAtom, subclass, frozen)]
struct PyTiledMma(Tiled);

/// One thread's share of a tiled MMA.
#[pyclass(name = "ThrMma", module = "ferrocute.cute", extends = PyTiledMma, frozen)]
struct PyThrMma(Arc<MmaTiling>, Int);

/// An atom, or an operation.
impl<'py> FromPython<'py> for Atom {
    fn from_python(object: &Object<'py>) -> Self {
        let of_op = || Atom(MmaAtom::from_python(object), Arc::new(object.clone().unbind()));
        native::<PyMmaAtom>(object).map_or_else(of_op, |atom| atom.0.clone())
    }
}

/// The attribute in which a warpgroup's atom keeps `Field.ACCUMULATE`. Control flow carries it like
/// any other attribute.
const ACCUMULATE: &str = "_accumulate";

/// Makes the object of an atom, of its tiling if it has one, and of a thread's share if it is one.
/// It gets the fields of `source`, which is the atom or the operation that it is made of.
fn instance<'py>(
    source: &Object<'py>,
    tiling: Option<Arc<MmaTiling>>,
    thread: Option<Int>,
) -> Object<'py> {
    let (atom, py) = (Atom::from_python(source), source.py());
    let base = PyClassInitializer::from(PyMmaAtom(atom.clone()));
    let new = match tiling {
        None => Bound::new(py, base).or_raise().into_any(),
        Some(tiling) => {
            let tiled = base.add_subclass(PyTiledMma(Tiled(atom.clone(), tiling.clone())));
            match thread.map(|thread| PyThrMma(tiling, thread)) {
                None => Bound::new(py, tiled).or_raise().into_any(),
                Some(share) => Bound::new(py, tiled.add_subclass(share)).or_raise().into_any(),
            }
        }
    };
    // This differs between any two atoms, so that control flow never takes them for one.
    new.setattr("_identity", py.get_type::<PyAny>().call0().or_raise()).or_raise();
    if atom.0.has_accumulate_field() {
        let inherited = native::<PyMmaAtom>(source).map(|_| field(source, ACCUMULATE));
        new.setattr(ACCUMULATE, inherited.unwrap_or_else(|| false.into_python(py))).or_raise();
    }
    new
}

impl<'py> FromPython<'py> for Tiled {
    fn from_python(object: &Object<'py>) -> Self {
        native::<PyTiledMma>(object).unwrap_or_else(|| mismatch("a tiled MMA", object)).0.clone()
    }
}

fn describe(atom: MmaAtom, width: usize) -> String {
    let shape = atom.shape();
    let [m, n, k] = shape.shape_mnk();
    let rows = [
        ("ThrID", shape.thr_id().to_string()),
        ("Shape MNK", format!("({m},{n},{k})")),
        ("TV Layout A", shape.tv_layout(Operand::A).to_string()),
        ("TV Layout B", shape.tv_layout(Operand::B).to_string()),
        ("TV Layout C", shape.tv_layout(Operand::C).to_string()),
    ];
    table("MMA Atom", width, &rows)
}

/// The picture of an object, if that is an MMA atom or a tiled MMA.
pub(super) fn picture(object: &Object<'_>) -> Option<algebra::Result<Picture>> {
    let tiled = native::<PyTiledMma>(object).map(|tiled| Picture::of_mma(&tiled.0.1));
    tiled.or_else(|| native(object).map(PyMmaAtom::picture))
}

impl PyMmaAtom {
    fn picture(&self) -> algebra::Result<Picture> {
        let whole: Tiler = Tree::Leaf(Tile::Keep);
        Picture::of_mma(&MmaTiling::new(self.0.0.shape(), &algebra::Layout::unit(), whole)?)
    }

    /// Registers for a partition or its shape. What the instruction reads from shared memory stays
    /// there.
    fn fragment(&self, operand: Operand, partition: &Object<'_>) -> Tensor {
        let atom = self.0.0;
        match as_layout(partition) {
            _ if atom.memory(operand) == Memory::Shared => Tensor::from_python(partition),
            Some(target) => atom.make_fragment(operand, &target.layout()),
            None => Tensor::registers(IntTuple::from_python(partition), atom.dtype(operand)),
        }
    }

    /// The attribute that holds a field.
    fn attribute(&self, field: &str) -> &'static str {
        let is_known = field == "ACCUMULATE" && self.0.0.has_accumulate_field();
        ensure!(is_known, Value, "this MMA has no field {field}");
        ACCUMULATE
    }
}

members! { PyMmaAtom, this, py;
    plain {}
    properties {
        /// The operation that it was made of.
        op => this.0.1.bind(py).clone();
        /// M, N and K of one instruction.
        shape_mnk => this.0.0.shape().shape_mnk().to_vec();
        /// A description, for printing.
        r#type => format!("{:?}", this.0.0);
        /// The threads of one instruction.
        thr_id => this.0.0.shape().thr_id().lift::<Int>();
        /// The map from (thread, value) into one instruction's A.
        tv_layout_A => this.0.0.shape().tv_layout(Operand::A).lift::<Int>();
        /// The map from (thread, value) into one instruction's B.
        tv_layout_B => this.0.0.shape().tv_layout(Operand::B).lift::<Int>();
        /// The map from (thread, value) into one instruction's C.
        tv_layout_C => this.0.0.shape().tv_layout(Operand::C).lift::<Int>();
    }
    special {
        fn __repr__() { describe(this.0.0, 12) }
        fn _repr_svg_() { preview(this.picture()) }
    }

    /// Changes a field: `warpgroup.Field.ACCUMULATE` says whether `gemm` adds to C.
    fn set(field: String, value: Pred) {
        let value = value.as_static().map_or_else(|| value.into_python(py), |it| it.into_python(py));
        this.into_python(py).setattr(this.attribute(&field), value).or_raise()
    }

    /// The value of a field.
    fn get(field: String) { this.into_python(py).getattr(this.attribute(&field)).or_raise() }

    /// A copy whose fields change independently.
    fn with_() {
        let source = this.into_python(py);
        let tiling = native::<PyTiledMma>(&source).map(|it| it.0.1.clone());
        instance(&source, tiling, native::<PyThrMma>(&source).map(|it| it.1))
    }

    /// New registers for a thread's partition of A, or for its shape.
    fn make_fragment_A(input: Object<'py>) { this.fragment(Operand::A, &input) }

    /// New registers for a thread's partition of B, or for its shape.
    fn make_fragment_B(input: Object<'py>) { this.fragment(Operand::B, &input) }

    /// New registers for a thread's partition of C, or for its shape.
    fn make_fragment_C(input: Object<'py>) { this.fragment(Operand::C, &input) }
}

members! { PyTiledMma, this, py;
    plain {}
    properties {
        /// The number of threads.
        size => this.0.1.threads();
        /// The map from (thread of an instruction, copy along M, N and K) to threads.
        thr_layout_vmnk => this.0.1.thr_layout_vmnk();
        /// The tile, or its permutation, along M, N and K.
        permutation_mnk => this.0.1.permutation_mnk().lift::<Int>();
        /// The map from (thread, value) into the tile of A.
        tv_layout_A_tiled => this.0.1.tv_layout(Operand::A).or_fail().lift::<Int>();
        /// The map from (thread, value) into the tile of B.
        tv_layout_B_tiled => this.0.1.tv_layout(Operand::B).or_fail().lift::<Int>();
        /// The map from (thread, value) into the tile of C.
        tv_layout_C_tiled => this.0.1.tv_layout(Operand::C).or_fail().lift::<Int>();
    }
    special {
        fn __repr__() {
            let Tiled(atom, tiling) = &this.0;
            let rows = [
                ("Thr Layout VMNK", tiling.thr_layout_vmnk().to_string()),
                ("Permutation MNK", tiling.permutation_mnk().to_string()),
            ];
            format!("{}\n{}", table("Tiled MMA", 16, &rows), describe(atom.0, 16))
        }
        fn _repr_svg_() { preview(Picture::of_mma(&this.0.1)) }
    }

    /// The share of one thread.
    fn get_slice(thr_idx: Int) { instance(&this.into_python(py), Some(this.0.1.clone()), Some(thr_idx)) }

    /// The size of the tile along M, N or K.
    fn get_tile_size(mode_idx: usize) {
        let size = this.0.1.tile_size().get(mode_idx).copied();
        size.unwrap_or_else(|| refuse!(Value, "an MMA's tile has modes 0 to 2, not {mode_idx}"))
    }

    /// The shape of a thread's part of an A of this shape.
    fn partition_shape_A(shape_mk: IntTuple) {
        this.0.1.partition_shape(Operand::A, shape_mk).or_fail()
    }

    /// The shape of a thread's part of a B of this shape.
    fn partition_shape_B(shape_nk: IntTuple) {
        this.0.1.partition_shape(Operand::B, shape_nk).or_fail()
    }

    /// The shape of a thread's part of a C of this shape.
    fn partition_shape_C(shape_mn: IntTuple) {
        this.0.1.partition_shape(Operand::C, shape_mn).or_fail()
    }
}

members! { PyThrMma, this, py;
    plain {}
    properties {
        /// The thread.
        thr_idx => this.1;
    }
    special {}

    /// The thread's part of A: `(values, rest of M, rest of K, further modes...)`.
    fn partition_A(input_mk: Tensor) {
        input_mk.part(|it| this.0.partition(Operand::A, it, this.1))
    }

    /// The thread's part of B: `(values, rest of N, rest of K, further modes...)`.
    fn partition_B(input_nk: Tensor) {
        input_nk.part(|it| this.0.partition(Operand::B, it, this.1))
    }

    /// The thread's part of C: `(values, rest of M, rest of N, further modes...)`.
    fn partition_C(input_mn: Tensor) {
        input_mn.part(|it| this.0.partition(Operand::C, it, this.1))
    }
}

functions! { register, py;
    classes: PyMmaAtom, PyTiledMma, PyThrMma;

    /// The atom of an MMA operation.
    fn make_mma_atom(op: Object<'py>) { instance(&op, None, None) }

    /// Repeats an atom along M, N and K as a shape or layout numbers the copies.
    /// `permutation_mnk` gives a size or a permutation of the tile for each of the three.
    fn make_tiled_mma(
        op_or_atom: Object<'py>;
        atom_layout_mnk: Option<Object<'py>> = None,
        permutation_mnk: Tiler = Tree::tuple([Tile::Keep, Tile::Keep, Tile::Keep].map(Tree::Leaf))
    ) {
        let atoms = match atom_layout_mnk {
            Some(layout) if items(&layout).is_none() => algebra::Layout::from_python(&layout),
            Some(shape) => {
                algebra::Layout::column_major(Tree::<i64>::from_python(&shape)).or_fail()
            }
            None => algebra::Layout::column_major([1, 1, 1]).or_fail(),
        };
        let tiling = MmaTiling::new(Atom::from_python(&op_or_atom).0.shape(), &atoms, permutation_mnk).or_fail();
        instance(&op_or_atom, Some(Arc::new(tiling)), None)
    }

    /// `d = a * b + c` on one thread's fragments, adding along K in order.
    fn gemm(atom: Object<'py>, d: Tensor, a: Tensor, b: Tensor, c: Tensor) {
        let has_field = native::<PyMmaAtom>(&atom).is_some_and(|it| it.0.0.has_accumulate_field());
        let accumulate = if has_field { field(&atom, ACCUMULATE) } else { true.into() };
        Atom::from_python(&atom).0.gemm_accumulate(accumulate, d, a, b, c)
    }
}
