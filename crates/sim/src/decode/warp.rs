//! Instructions in which threads cooperate: shuffles, votes, barriers and matrices.

use super::Decoder;
use super::warpgroup::are_operand_types;
use crate::error::Result;
use crate::program::{
    Barrier, Collective, CollectiveKind, Matrix, Mma, Op, Reduction, Reg, Shuffle, Vote,
};
use crate::types::{Class, Space, Type};

const U32: Type = Type::U32;
const PRED: Type = Type::PRED;

pub const REDUCTIONS: [(&str, Reduction); 6] = [
    ("add", Reduction::Add),
    ("min", Reduction::Min),
    ("max", Reduction::Max),
    ("and", Reduction::And),
    ("or", Reduction::Or),
    ("xor", Reduction::Xor),
];

impl Decoder<'_, '_> {
    pub fn collective(&mut self) -> Result<()> {
        let ty = self.ty()?;
        if self.opcode() == "activemask" {
            let dst = self.dst(U32)?;
            return self.emit(Op::ActiveMask(dst));
        }
        self.flags(&["sync"])?;
        self.require(ty.format().is_none())?;
        let (kind, result, sources) = match self.opcode() {
            "shfl" => {
                use Shuffle::{Butterfly, Down, Index, Up};
                let modes = [("up", Up), ("down", Down), ("bfly", Butterfly), ("idx", Index)];
                (CollectiveKind::Shuffle(self.mode(&modes)?), U32, &[U32; 3][..])
            }
            "vote" => {
                use Vote::{All, Any, Ballot, Uniform};
                let modes = [("all", All), ("any", Any), ("uni", Uniform), ("ballot", Ballot)];
                (CollectiveKind::Vote(self.mode(&modes)?), ty, &[PRED][..])
            }
            "redux" => (CollectiveKind::Reduce(self.mode(&REDUCTIONS)?, ty), ty, &[ty][..]),
            _ => {
                let modes =
                    [("any", CollectiveKind::MatchAny(ty)), ("all", CollectiveKind::MatchAll(ty))];
                (self.mode(&modes)?, U32, &[ty][..])
            }
        };
        let (dst, sources) = (self.dst_pair(result)?, self.sources(sources)?);
        let src = std::array::from_fn(|i| sources.get(i).copied().unwrap_or(Reg::ZERO));
        let members = self.src(U32)?;
        self.emit(Op::Collective(Collective { kind, members, dst, src }))
    }

    pub fn elect(&mut self) -> Result<()> {
        self.flags(&["sync"])?;
        let (dst, members, src) = (self.dst_pair(U32)?, self.src(U32)?, [Reg::ZERO; 3]);
        self.emit(Op::Collective(Collective { kind: CollectiveKind::Elect, members, dst, src }))
    }

    pub fn barrier(&mut self) -> Result<()> {
        if self.flag("cluster") {
            return self.cluster_barrier();
        }
        if self.flag("warp") {
            self.flags(&["sync"])?;
            let (members, dst, src) = (self.src(U32)?, [Reg::SINK; 2], [Reg::ZERO; 3]);
            let kind = CollectiveKind::Sync;
            return self.emit(Op::Collective(Collective { kind, members, dst, src }));
        }
        self.flag("cta");
        let is_aligned = self.flag("aligned") || self.opcode() == "bar";
        let kind = self.required(&["sync", "arrive", "red"])?;
        let mut vote = None;
        if kind == "red" {
            let mode =
                self.mode(&[("popc", Vote::Count), ("and", Vote::All), ("or", Vote::Any)])?;
            let ty = self.ty()?;
            vote = Some((mode, self.dst(ty)?));
        }
        let id = self.src(U32)?;
        let counted = kind == "arrive" || self.remaining().len() > usize::from(vote.is_some());
        let threads = counted.then(|| self.src(U32)).transpose()?;
        let vote = vote.map(|(mode, dst)| self.src(PRED).map(|it| (mode, dst, it))).transpose()?;
        self.emit(Op::Barrier(Barrier { id, threads, is_aligned, waits: kind != "arrive", vote }))
    }

    pub fn move_matrix(&mut self) -> Result<()> {
        self.flags(&["sync", "aligned", "m8n8", "b16"])?;
        let transpose = self.flag("trans");
        if self.opcode() == "movmatrix" {
            self.require(transpose)?;
            let (dst, src) = (self.dst(U32)?, self.src(U32)?);
            return self.emit(Op::Matrix(Matrix::Transpose { dst, src }));
        }
        let (count, space) = (self.mode(&[("x1", 1), ("x2", 2), ("x4", 4)])?, self.space());
        self.require(matches!(space, Space::Shared | Space::Generic))?;
        let matrix = if self.opcode() == "ldmatrix" {
            let regs = self.vector(U32, count, true)?;
            Matrix::Load { address: self.address(space)?, regs, transpose }
        } else {
            let address = self.address(space)?;
            Matrix::Store { address, regs: self.vector(U32, count, false)?, transpose }
        };
        self.emit(Op::Matrix(matrix))
    }

    pub fn mma(&mut self) -> Result<()> {
        self.flags(&["sync", "aligned"])?;
        let is_sparse = self.one_of(&["sp", "sp::ordered_metadata"]).is_some();
        let stored = if is_sparse { 2 } else { 1 };
        let layouts = [self.one_of(&["row", "col"]), self.one_of(&["row", "col"])];
        let k = self.mode(&[("m16n8k4", 4), ("m16n8k8", 8), ("m16n8k16", 16), ("m16n8k32", 32)])?;
        let (d, a, b, c) = (self.ty()?, self.ty()?, self.ty()?, self.ty()?);
        let saturate = d.class == Class::Signed && self.flag("satfinite");
        self.require(
            layouts == [Some("row"), Some("col")]
                && are_operand_types(a, b, d)
                && are_operand_types(a, b, c)
                && matches!(k / stored * a.bits as usize, 128 | 256)
                && (!is_sparse || a.bits == 16),
        )?;
        let mut fragment = |ty: Type, elements: usize, is_dst| {
            Ok((ty, self.vector(U32, elements * ty.bits as usize / (32 * 32), is_dst)?))
        };
        let fragments = [
            fragment(d, 16 * 8, true)?,
            fragment(a, 16 * k / stored, false)?,
            fragment(b, k * 8, false)?,
            fragment(c, 16 * 8, false)?,
        ];
        let sparsity =
            if is_sparse { Some((self.src(U32)?, self.number()? as usize)) } else { None };
        self.require(sparsity.is_none_or(|(_, selector)| selector < 64 / k))?;
        self.emit(Op::Matrix(Matrix::Mma(Box::new(Mma { k, fragments, saturate, sparsity }))))
    }
}
