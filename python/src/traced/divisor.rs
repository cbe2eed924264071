//! The arithmetic of `FastDivmodDivisor`, whose parts Python holds so that control flow carries them.

use ferrocute::{FastDivmod, Number, Scalar};
use pyo3::prelude::*;

functions! { register, py;
    /// The parts of a divisor's reciprocal.
    fn _reciprocal(divisor: Number, is_power_of_2: bool) {
        match is_power_of_2 {
            true => FastDivmod::power_of_two(divisor).parts(),
            false => FastDivmod::new(divisor).parts(),
        }
    }

    /// The quotient and the remainder by a divisor with these parts.
    fn _fast_divmod(dividend: Number, divisor: Number, parts: Vec<Scalar>) {
        FastDivmod::from_parts(divisor, &parts).divmod(dividend).to_vec()
    }
}
