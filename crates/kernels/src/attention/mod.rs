//! The forward pass of attention. As in FlashAttention, a block holds one tile of scores at a time.

mod ampere;
mod hopper;
pub(crate) mod operation;
mod schedule;
mod softmax;

use ferrocute::prelude::*;
use ferrocute::target;

use crate::elementwise;
use crate::staging::Access;

/// Changes one scaled `f32` score, given its batch, query head, query and key. Those always lie
/// inside the tensors. A score of minus infinity hides the key from the query.
pub type ScoreModifier<'a> = &'a dyn Fn(Scalar, [Int; 4]) -> Scalar;

/// `softmax(query @ keyᵀ * scale) @ value`, as PyTorch's `scaled_dot_product_attention`.
///
/// A query that sees no key gives zeros. The same input always gives the same bits.
#[derive(Clone, Copy, Default)]
pub struct Attention<'a> {
    is_causal: bool,
    scale: Option<Scalar>,
    mask: Option<Tensor>,
    modifier: Option<ScoreModifier<'a>>,
}

/// The operands as `(length, head size, heads, batches)`, and what to do with them.
#[derive(Clone, Copy)]
struct Problem<'a> {
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    is_causal: bool,
    scale: Scalar,
    mask: Option<Tensor>,
    modifier: Option<ScoreModifier<'a>>,
}

impl<'a> Attention<'a> {
    /// Every query sees every key, and the scale is one over the root of the head size.
    pub fn new() -> Self {
        Attention::default()
    }

    /// Whether query `i` sees only the keys up to `i`.
    pub fn causal(self, is_causal: bool) -> Self {
        Attention { is_causal, ..self }
    }

    /// Sets the scale. It must be positive unless there is a mask or a modifier.
    pub fn with_scale(self, scale: Scalar) -> Self {
        Attention { scale: Some(scale.to(DType::F32)), ..self }
    }

    /// Sets a mask of `(batches, heads, queries, keys)`, where strides of 0 repeat it. Truth values
    /// say which keys are seen, and floats are added to the scores.
    pub fn with_mask(self, mask: Tensor) -> Self {
        Attention { mask: Some(mask), ..self }
    }

    /// Sets a function that changes each score before the mask. It is traced many times.
    pub fn with_modifier(self, modifier: ScoreModifier<'a>) -> Self {
        Attention { modifier: Some(modifier), ..self }
    }

    /// Launches it on `f16` or `bf16` tensors of `(batches, heads, length, head size)` with any
    /// strides. The head size is a static 64 or 128. Consecutive query heads share a head of `key`
    /// and `value` if those have fewer. `out` must not overlap the others.
    ///
    /// On `sm_90a` it uses `wgmma` if each head is contiguous and the pointers and the other
    /// strides are promised to be multiples of 16 bytes; then no stride may be negative.
    #[host]
    pub fn launch(&self, query: Tensor, key: Tensor, value: Tensor, out: Tensor, stream: Stream) {
        let problem = self.problem([query, key, value, out]);
        let suits_tma = [problem.query, problem.key, problem.value, problem.out]
            .into_iter()
            .all(|tensor| Access::suits_tma(tensor) && Access::of(tensor).major == 1);
        if key.extent(2) == 0 {
            let zeros = |_: &[Vector]| Vector::full(1, Scalar::new(out.dtype(), 0));
            elementwise(&[], out, stream, zeros);
        } else {
            match target() == Arch::Sm90a && suits_tma {
                true => hopper::launch(problem, stream),
                false => ampere::launch(problem, stream),
            }
        }
    }

    #[device]
    fn problem(&self, tensors: [Tensor; 4]) -> Problem<'a> {
        let [query, key, value, out] = tensors;
        operation::ATTENTION.check(&[Some(query), Some(key), Some(value), Some(out), self.mask]);
        for tensor in tensors {
            ensure!(
                tensor.layout().depth() == 1
                    && matches!(tensor.extent(3).as_static(), Some(64 | 128)),
                Unsupported,
                "the modes must be plain and the head size a static 64 or 128, unlike in {tensor}"
            );
        }
        let heads = [query.extent(1), key.extent(1)];
        require(
            heads[0] / heads[1].max(1) * heads[1] == heads[0],
            "the {} heads of `query` are no multiple of the {} of `key`",
            &heads,
        );
        let lengths = [query.extent(2), key.extent(2)];
        require(
            lengths[0].max(lengths[1]) <= MAX_LENGTH,
            "{} queries and {} keys are too many; each can be at most 2^30",
            &lengths,
        );
        let usual = (query.extent(3).expect_static() as f64).sqrt().recip();
        let scale = self.scale.unwrap_or_else(|| Scalar::new(DType::F32, usual));
        if self.mask.is_none() && self.modifier.is_none() {
            require(scale > 0.0, "the scale must be positive where no score is modified", &[]);
        }
        let [query, key, value, out] = tensors.map(|tensor| tensor.select(&[2, 3, 1, 0]));
        let Attention { is_causal, mask, modifier, .. } = *self;
        Problem { query, key, value, out, is_causal, scale, mask, modifier }
    }
}

/// Positions along a sequence, and a few tiles past its end, fit 32 bits.
const MAX_LENGTH: i64 = 1 << 30;

impl Problem<'_> {
    fn head_size(&self) -> i64 {
        self.query.extent(1).expect_static()
    }

    fn queries(&self) -> Int {
        self.query.extent(0).min(MAX_LENGTH)
    }

    fn keys(&self) -> Int {
        self.key.extent(0).min(MAX_LENGTH)
    }

    fn modifies_scores(&self) -> bool {
        self.mask.is_some() || self.modifier.is_some()
    }

    /// A score, scaled, after the modifier and the mask.
    fn modified_score(&self, score: Scalar, place: [Int; 4]) -> Scalar {
        let score = score * self.scale;
        let score = self.modifier.map_or(score, |modify| modify(score, place).to(DType::F32));
        match self.mask.map(|mask| mask.at(place)) {
            Some(it) if it.dtype() == DType::Bool => it.to_pred().select(score, f64::NEG_INFINITY),
            Some(term) => score + term.to(DType::F32),
            None => score,
        }
    }

    /// How many keys, from the first on, a query sees.
    fn keys_seen_by(&self, query: Int) -> Int {
        if self.is_causal { self.keys().min(query + 1) } else { self.keys() }
    }
}
