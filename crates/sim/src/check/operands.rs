//! The registers that an instruction reads, and what for.

use crate::program::{
    Address, Atomic, Bulk, Extent, Field, Matrix, MbarrierOp, Op, OperandA, Reg, Tile, Transfer,
    Warpgroup,
};

/// What an instruction uses a register for.
#[derive(Clone, Copy)]
pub enum Role {
    /// A value that is computed with or moved.
    Data,
    /// An address, with the bits that count.
    Address(u64),
    /// A size, an index or the like, with the bits that count.
    Control(u64),
}

const NUMBER: Role = Role::Control(u32::MAX as u64);
const PREDICATE: Role = Role::Control(1);

struct Visitor<F>(F);

impl<F: FnMut(Reg, Role)> Visitor<F> {
    fn all<'a>(&mut self, regs: impl IntoIterator<Item = &'a Reg>, role: Role) {
        regs.into_iter().for_each(|&reg| self.0(reg, role));
    }

    fn address(&mut self, address: &Address) {
        self.0(address.base, Role::Address(address.mask));
    }

    fn store(&mut self, store: &Transfer) {
        self.address(&store.address);
        self.all(&store.regs, Role::Data);
    }

    fn atomic(&mut self, atomic: &Atomic) {
        self.address(&atomic.transfer.address);
        self.all(atomic.operands.as_flattened(), Role::Data);
    }

    fn extent(&mut self, extent: &Extent) {
        let (address, numbers) = match extent {
            Extent::Linear { address, bytes } => (address, std::slice::from_ref(bytes)),
            Extent::Tile(Tile { map, coordinates, offsets }) => {
                self.all(offsets.as_deref().unwrap_or_default(), NUMBER);
                (map, &coordinates[..])
            }
        };
        self.address(address);
        self.all(numbers, NUMBER);
    }

    fn bulk(&mut self, bulk: &Bulk) {
        match bulk {
            Bulk::Load { to, from, barrier, blocks, .. } => {
                [to, barrier].into_iter().for_each(|address| self.address(address));
                self.extent(from);
                self.all(blocks, Role::Control(u16::MAX.into()));
            }
            Bulk::Store { to, from, .. } => {
                self.extent(to);
                self.address(from);
            }
            Bulk::StoreAsync { store, barrier } => {
                self.store(store);
                self.address(barrier);
            }
            Bulk::ReduceAsync { atomic, barrier } => {
                self.atomic(atomic);
                self.address(barrier);
            }
            Bulk::ReplaceInTensorMap { map, field, value } => {
                self.address(map);
                let is_narrow = matches!(field, Field::Extent(_));
                self.0(*value, if is_narrow { NUMBER } else { Role::Control(u64::MAX) });
            }
            Bulk::CopyTensorMap(addresses) => {
                addresses.iter().for_each(|address| self.address(address))
            }
            Bulk::Prefetch(_) | Bulk::Commit | Bulk::Wait { .. } => {}
        }
    }

    fn mbarrier(&mut self, op: &MbarrierOp) {
        match op {
            MbarrierOp::Init(n) | MbarrierOp::ExpectTx(n) | MbarrierOp::CompleteTx(n) => {
                self.0(*n, NUMBER)
            }
            MbarrierOp::Arrive { count, bytes, .. } => self.all([count, bytes], NUMBER),
            MbarrierOp::TestWait { parity, .. } => self.0(*parity, PREDICATE),
            MbarrierOp::Invalidate | MbarrierOp::CpAsyncArrive { .. } => {}
        }
    }

    fn matrix(&mut self, matrix: &Matrix) {
        match matrix {
            // Only the lanes that give a row's address count, which `Matrix::row_addresses` says.
            Matrix::Load { address, .. } => self.0(address.base, Role::Data),
            Matrix::Store { address, regs, .. } => {
                self.all(regs.iter().chain([&address.base]), Role::Data);
            }
            Matrix::Transpose { src, .. } => self.0(*src, Role::Data),
            Matrix::Mma(mma) => self.all(&mma.sources(), Role::Data),
        }
    }
}

/// Visits all that `op` reads, but for the accumulator of a `wgmma`.
pub fn each(op: &Op, visit: impl FnMut(Reg, Role)) {
    let mut visit = Visitor(visit);
    match op {
        Op::Compute(steps) => visit.all(steps.iter().flat_map(|step| &step.src), Role::Data),
        Op::Load(load) => visit.address(&load.address),
        Op::Store(store) => visit.store(store),
        Op::Atomic(atomic) => visit.atomic(atomic),
        Op::CopyAsync(copy) => {
            visit.address(&copy.to);
            // A copy that only fills with zeros does not use this address.
            visit.0(copy.from.base, Role::Data);
            visit.0(copy.read, NUMBER);
            visit.0(copy.ignore, PREDICATE);
        }
        Op::Collective(collective) => {
            visit.0(collective.members, NUMBER);
            visit.all(&collective.src, Role::Data);
        }
        Op::Barrier(barrier) => {
            visit.all(barrier.threads.iter().chain([&barrier.id]), NUMBER);
            visit.all(barrier.vote.iter().map(|(_, _, predicate)| predicate), PREDICATE);
        }
        Op::Matrix(matrix) => visit.matrix(matrix),
        Op::Mbarrier(mbarrier) => {
            visit.address(&mbarrier.address);
            visit.mbarrier(&mbarrier.op);
        }
        Op::Bulk(bulk) => visit.bulk(bulk),
        Op::Warpgroup(Warpgroup::Mma(mma)) => {
            match &mma.a {
                OperandA::Registers(regs) => visit.all(regs, Role::Data),
                OperandA::Descriptor(reg) => visit.0(*reg, Role::Address(u64::MAX)),
            }
            visit.0(mma.b, Role::Address(u64::MAX));
            visit.0(mma.accumulates, PREDICATE);
        }
        _ => {}
    }
}

/// The registers that `op` fills with values that depend on no other register. The results of a
/// load may then be tainted by its memory.
pub fn fresh_results(op: &Op) -> &[Reg] {
    use std::slice::from_ref;
    match op {
        Op::Load(load) => &load.regs,
        Op::ActiveMask(dst) | Op::Clock(dst) => from_ref(dst),
        Op::Barrier(barrier) => barrier.vote.as_ref().map_or(&[], |(_, dst, _)| from_ref(dst)),
        Op::Mbarrier(mbarrier) => match &mbarrier.op {
            MbarrierOp::Arrive { state: dst, .. } | MbarrierOp::TestWait { done: dst, .. } => {
                from_ref(dst)
            }
            _ => &[],
        },
        _ => &[],
    }
}
