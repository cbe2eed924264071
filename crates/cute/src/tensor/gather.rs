//! Reading and writing a tensor at positions that a vector gives along one mode.

use ferrocute_layout::Tree;

use crate::{Int, IntTuple, OrFail, Shape, Tensor, Vector, ensure};

impl Tensor {
    /// The vector in the shape of `indices` whose element at `c` is this tensor's at `c` with
    /// `indices[c]` along `mode`, as in `torch.gather`. Nothing checks the indices at run time.
    pub fn gather(self, mode: usize, indices: Vector) -> Vector {
        let coordinates = self.picked(mode, indices);
        Vector::from_fn(indices.shape(), |index| self.at(&coordinates[index]))
    }

    /// Stores each value where [`Tensor::gather`] would read it. Of two at one address, the later
    /// wins.
    pub fn scatter(self, mode: usize, indices: Vector, values: Vector) {
        ensure!(
            values.shape().to_string() == indices.shape().to_string(),
            Layout,
            "a scatter needs one index for each value, unlike {indices} and {values}"
        );
        for (coordinate, &value) in self.picked(mode, indices).iter().zip(values.elements().iter())
        {
            self.set(coordinate, value);
        }
    }

    /// For each index, the coordinate that it picks.
    fn picked(self, mode: usize, indices: Vector) -> Vec<IntTuple> {
        let sizes = Vec::from_iter(indices.shape().modes().iter().map(Shape::size));
        ensure!(indices.dtype().is_integer(), Type, "{indices} holds no integers");
        ensure!(mode < self.rank(), Value, "{self} has no mode {mode}");
        let fits = |(other, size): (usize, &Int)| {
            other == mode || size.less_or_equal(self.extent(other)).as_static() != Some(false)
        };
        ensure!(
            sizes.len() == self.rank() && sizes.iter().enumerate().all(fits),
            Layout,
            "{indices} must have the rank of {self}, and be no larger but along mode {mode}"
        );
        let shape = Tree::tuple(sizes.into_iter().map(Tree::Leaf));
        let coordinate = |(position, index): (i64, &crate::Scalar)| {
            let mut modes = shape.idx2crd(position).or_fail().modes().to_vec();
            modes[mode] = Tree::Leaf(index.to_int());
            if self.layout().depth() == 0 { modes.remove(0) } else { Tree::tuple(modes) }
        };
        (0..).zip(indices.elements().iter()).map(coordinate).collect()
    }
}
