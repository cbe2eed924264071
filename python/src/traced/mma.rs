//! MMA atoms, their tilings over threads, and multiplying.

use std::sync::Arc;

use ferrocute::algebra::tiling::MmaTiling;
use ferrocute::algebra::{self, MapIntegers, Picture, Tile, Tiler, Tree};
use ferrocute::{
    DType, Int, IntTuple, Memory, MmaAtom, Operand, OrFail, Pred, Tensor, ensure, refuse,
};
use pyo3::prelude::*;

use super::convert::{items, mismatch, native};
use super::copy::table;
use super::layout::Target;
use super::picture::preview;
use super::{Content, FromPython, Object, OrRaise, ToPython, traced};

/// An atom, with the Python operation that it was made of.
#[derive(Clone)]
struct Atom(MmaAtom, Arc<Py<PyAny>>);

#[derive(Clone)]
pub(super) struct Tiled(Atom, Arc<MmaTiling>);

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

/// An atom, or an operation. One of a warp has a `_make_trait`. The others have `_types` of A, B and
/// C, and one of a warpgroup has a `shape_mnk` and an `a_src`.
impl<'py> FromPython<'py> for Atom {
    fn from_python(object: &Object<'py>) -> Self {
        if let Some(atom) = native::<PyMmaAtom>(object) {
            return atom.0.clone();
        }
        if object.hasattr("_make_trait").or_raise() {
            let kind =
                object.call_method0("_make_trait").and_then(|it| it.getattr("value")).or_raise();
            let part =
                |name| kind.getattr(name).unwrap_or_else(|_| mismatch("an MMA's type", &kind));
            let atom = MmaAtom::sync(
                FromPython::from_python(&part("shape_mnk")),
                FromPython::from_python(&part("types")),
            );
            return Atom(atom, Arc::new(object.clone().unbind()));
        }
        let types =
            object.getattr("_types").unwrap_or_else(|_| mismatch("an MMA operation", object));
        let types: [DType; 3] = FromPython::from_python(&types);
        let atom = match object.getattr_opt("shape_mnk").or_raise() {
            Some(shape) => {
                let source = String::from_python(&object.getattr("a_src").or_raise());
                let memory = if source == "RMEM" { Memory::Register } else { Memory::Shared };
                let given: [i64; 3] = FromPython::from_python(&shape);
                let atom = MmaAtom::warpgroup(given[1], types, memory).without_unit_mode();
                let known = atom.shape().shape_mnk();
                ensure!(given == known, Value, "this wgmma has the shape {known:?}, not {given:?}");
                atom
            }
            None => MmaAtom::fma(types),
        };
        Atom(atom, Arc::new(object.clone().unbind()))
    }
}

/// The attribute in which a warpgroup's atom keeps `Field.ACCUMULATE`. Control flow carries it like
/// any other attribute.
const ACCUMULATE: &str = "_accumulate";

/// Gives a new atom the fields of the one that it is made of.
fn with_fields<'py>(new: PyResult<Bound<'py, impl Sized>>, source: &Object<'py>) -> Object<'py> {
    let (new, py) = (new.or_raise().into_any(), source.py());
    // This differs between any two atoms, so that control flow never takes them for one.
    new.setattr("_identity", py.get_type::<PyAny>().call0().or_raise()).or_raise();
    if Atom::from_python(&new).0.memory(Operand::B) == Memory::Shared {
        let value = source.getattr_opt(ACCUMULATE).or_raise();
        new.setattr(ACCUMULATE, value.unwrap_or_else(|| false.into_python(py))).or_raise();
    }
    new
}

/// The attribute that holds a field of an atom.
fn attribute(atom: &Object<'_>, field: &Object<'_>) -> &'static str {
    let name = String::from_python(field);
    let is_known = name == "ACCUMULATE" && atom.hasattr(ACCUMULATE).or_raise();
    ensure!(is_known, Value, "this MMA has no field {name}");
    ACCUMULATE
}

impl Tiled {
    pub(super) fn tiling(&self) -> &MmaTiling {
        &self.1
    }

    fn initializer(self) -> PyClassInitializer<PyTiledMma> {
        PyClassInitializer::from(PyMmaAtom(self.0.clone())).add_subclass(PyTiledMma(self))
    }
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

    /// Registers for a partition or its shape. Those of a factor follow the partition's strides.
    /// What the instruction reads from shared memory stays there.
    fn fragment(&self, operand: Operand, partition: &Object<'_>) -> Tensor {
        if self.0.0.memory(operand) == Memory::Shared {
            return Tensor::from_python(partition);
        }
        let dtype: DType = self.0.0.dtype(operand);
        match Target::of(partition).map(|target| target.layout()) {
            Some(layout) if operand != Operand::C && !layout.has_basis() => {
                let strides = layout.modes().skip(1).map(|mode| mode.stride());
                let values = ferrocute::column_major(layout.mode(0).or_fail().shape()).stride();
                let strides = Tree::tuple([values].into_iter().chain(strides));
                let like = ferrocute::layout(Tree::tuple(layout.shape().modes().to_vec()), strides);
                Tensor::registers_in(like.make_fragment_like().or_fail(), dtype)
            }
            Some(layout) => Tensor::registers(layout.shape(), dtype),
            None => Tensor::registers(IntTuple::from_python(partition), dtype),
        }
    }
}

members! { PyMmaAtom, this, py;
    plain {
        /// Changes a field: `warpgroup.Field.ACCUMULATE` says whether `gemm` adds to C.
        #[pyo3(signature = (field, value, *, loc = None, ip = None))]
        fn set<'py>(
            slf: &Bound<'py, Self>,
            field: &Object<'py>,
            value: &Object<'py>,
            loc: Option<&Object<'py>>,
            ip: Option<&Object<'py>>,
        ) -> PyResult<()> {
            traced(slf.py(), || {
                let value = Pred::from_python(value);
                let value = match value.as_static() {
                    Some(value) => value.into_python(slf.py()),
                    None => value.into_python(slf.py()),
                };
                slf.as_any().setattr(attribute(slf.as_any(), field), value).or_raise();
            })
        }

        /// A copy whose fields change on their own.
        #[pyo3(signature = (*, loc = None, ip = None))]
        fn with_<'py>(
            slf: &Bound<'py, Self>,
            loc: Option<&Object<'py>>,
            ip: Option<&Object<'py>>,
        ) -> PyResult<Object<'py>> {
            let (py, source) = (slf.py(), slf.as_any());
            traced(py, || match (native::<PyTiledMma>(source), native::<PyThrMma>(source)) {
                (Some(tiled), Some(share)) => {
                    let share = PyThrMma(share.0.clone(), share.1);
                    with_fields(Bound::new(py, tiled.0.clone().initializer().add_subclass(share)), source)
                }
                (Some(tiled), None) => with_fields(Bound::new(py, tiled.0.clone().initializer()), source),
                _ => with_fields(Bound::new(py, PyMmaAtom(slf.get().0.clone())), source),
            })
        }

        /// The value of a field.
        #[pyo3(signature = (field, *, loc = None, ip = None))]
        fn get<'py>(
            slf: &Bound<'py, Self>,
            field: &Object<'py>,
            loc: Option<&Object<'py>>,
            ip: Option<&Object<'py>>,
        ) -> PyResult<Object<'py>> {
            traced(slf.py(), || slf.as_any().getattr(attribute(slf.as_any(), field)).or_raise())
        }
    }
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
        /// The same for B.
        tv_layout_B => this.0.0.shape().tv_layout(Operand::B).lift::<Int>();
        /// The same for C.
        tv_layout_C => this.0.0.shape().tv_layout(Operand::C).lift::<Int>();
    }
    special {
        fn __repr__() { describe(this.0.0, 12) }
        fn _repr_svg_() { preview(this.picture()) }
    }

    /// New registers for a thread's partition of A, or for its shape.
    fn make_fragment_A(input: Object<'py>) { this.fragment(Operand::A, &input) }

    /// New registers for a thread's partition of B, or for its shape.
    fn make_fragment_B(input: Object<'py>) { this.fragment(Operand::B, &input) }

    /// New registers for a thread's partition of C, or for its shape.
    fn make_fragment_C(input: Object<'py>) { this.fragment(Operand::C, &input) }
}

members! { PyTiledMma, this, py;
    plain {
        /// The share of one thread.
        #[pyo3(signature = (thr_idx, *, loc = None, ip = None))]
        fn get_slice<'py>(
            slf: &Bound<'py, Self>,
            thr_idx: &Object<'py>,
            loc: Option<&Object<'py>>,
            ip: Option<&Object<'py>>,
        ) -> PyResult<Object<'py>> {
            traced(slf.py(), || {
                let tiled = &slf.get().0;
                let share = PyThrMma(tiled.1.clone(), Int::from_python(thr_idx));
                with_fields(Bound::new(slf.py(), tiled.clone().initializer().add_subclass(share)), slf.as_any())
            })
        }
    }
    properties {
        /// The number of threads.
        size => this.0.1.threads();
        /// The map from (thread of an instruction, copy along M, N and K) to threads.
        thr_layout_vmnk => this.0.1.thr_layout_vmnk();
        /// The tile, or its permutation, along M, N and K.
        permutation_mnk => this.0.1.permutation_mnk().lift::<Int>();
        /// The map from (thread, value) into the tile of A.
        tv_layout_A_tiled => this.0.1.tv_layout(Operand::A).or_fail().lift::<Int>();
        /// The same for B.
        tv_layout_B_tiled => this.0.1.tv_layout(Operand::B).or_fail().lift::<Int>();
        /// The same for C.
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

functions! { register_functions, py;
    /// The atom of an MMA operation.
    fn make_mma_atom(op: Object<'py>) {
        with_fields(Bound::new(py, PyMmaAtom(Atom::from_python(&op))), &op)
    }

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
        let atom = Atom::from_python(&op_or_atom);
        let tiling = MmaTiling::new(atom.0.shape(), &atoms, permutation_mnk).or_fail();
        with_fields(Bound::new(py, Tiled(atom, Arc::new(tiling)).initializer()), &op_or_atom)
    }

    /// `d = a * b + c` on one thread's fragments, adding along K in order.
    fn gemm(atom: Object<'py>, d: Tensor, a: Tensor, b: Tensor, c: Tensor) {
        let field = atom.getattr_opt(ACCUMULATE).or_raise();
        let is_added = field.map_or(true.into(), |it| Pred::from_python(&it));
        Atom::from_python(&atom).0.gemm_accumulate(is_added, d, a, b, c)
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMmaAtom>()?;
    module.add_class::<PyTiledMma>()?;
    module.add_class::<PyThrMma>()?;
    register_functions(module)
}
