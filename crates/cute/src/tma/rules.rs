//! What TMA demands of a tensor in global memory. The host checks it, or a kernel that describes one.

use ferrocute_layout::Mode;

use crate::control::when;
use crate::isa::bind;
use crate::{DType, Int, Pred, Scalar, refuse, require};

/// In bytes.
pub(super) const ALIGNMENT: i64 = 16;

pub(super) struct Rule {
    pub holds: Pred,
    /// The demand, then `, and ` and what was found, with a `{}` for the value.
    pub message: String,
    pub value: Int,
}

impl Rule {
    /// Has host code check it at each call.
    pub fn require(self) {
        require(self.holds, &self.message, &[self.value]);
    }

    /// Stops the kernel if it is broken. It prints nothing, since that would serialise `wgmma`; the
    /// simulator quotes the comment.
    pub fn enforce(self) {
        let Rule { holds, message, value } = self;
        if holds.as_static() == Some(false) {
            refuse!(Value, "{}", message.replace("{}", &value.to_string()));
        }
        let rule = message.split(", and ").next().unwrap_or_default();
        let mut trap = bind!(trap());
        trap.ptx.instruction.text += &format!(" /* {rule} */");
        when(!holds, || drop(trap.emit_registers()));
    }
}

/// A tensor in the dimensions of a tensor map, the innermost first.
pub(super) struct View {
    pub address: Scalar,
    pub extents: Vec<Int>,
    /// One for each dimension but the first.
    pub stride_bits: Vec<Int>,
}

impl View {
    /// The address, the extents and the strides in bytes; and their rules. `subject` is what
    /// messages call the tensor.
    pub fn operands(&self, subject: &str) -> (Vec<Scalar>, Vec<Rule>) {
        let excess = (self.address % ALIGNMENT).to_int();
        let message = format!(
            "TMA needs {subject} aligned to {ALIGNMENT} bytes, and it starts {{}} past that"
        );
        let mut rules = vec![Rule { holds: excess.equal(0), message, value: excess }];
        let is_empty = self.extents.iter().fold(Pred::from(false), |any, it| any | it.equal(0));
        let mut operands = vec![self.address];
        for &extent in &self.extents {
            let message =
                format!("TMA reaches {} elements along a mode, and {subject} has {{}}", i32::MAX);
            rules.push(Rule { holds: extent.less_or_equal(i32::MAX), message, value: extent });
            operands.push(extent.to(DType::I64));
        }
        for (extent, &bits) in self.extents[1..].iter().zip(&self.stride_bits) {
            // The stride of a mode of size 1 means nothing, and may be anything.
            let bits = (extent.equal(1) | is_empty).select(8 * ALIGNMENT, bits).to_int();
            let stride = bits / 8;
            let holds = (bits % (8 * ALIGNMENT)).equal(0)
                & stride.greater_or_equal(0)
                & stride.less(1_i64 << 40);
            let message = format!(
                "TMA needs each stride of {subject} to be a multiple of {ALIGNMENT} bytes from 0 up \
                 to 2^40, and one is {{}} bytes"
            );
            rules.push(Rule { holds, message, value: stride });
            operands.push(stride.to(DType::I64));
        }
        (operands, rules)
    }
}

pub(super) fn of_contiguous(Mode { extent, stride }: Mode<Int>) -> Rule {
    let message = "TMA needs a stride of 1 along the tile's contiguous mode, and it is {}".into();
    Rule { holds: stride.scale.equal(1) | extent.less_or_equal(1), message, value: stride.scale }
}

/// The hardware writes whole chunks, so it would overwrite what follows a shorter row.
pub(super) fn of_stored(row_bytes: Int, subject: &str) -> Rule {
    let message = format!(
        "TMA stores whole {ALIGNMENT}-byte chunks, and each row of {subject} has {{}} bytes"
    );
    Rule { holds: (row_bytes % ALIGNMENT).equal(0), message, value: row_bytes }
}

/// The bounding box of an im2col store must stay inside the image.
pub(super) fn of_stored_corners(window: &super::Window) -> [Rule; 2] {
    let message = "an im2col store needs its bounding box inside the image, and it is {} past";
    let rule = |value: Int| Rule { holds: value.less_or_equal(0), message: message.into(), value };
    [-window.lower_corner, window.upper_corner].map(rule)
}
