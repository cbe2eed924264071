//! Counts what each instruction costs in shared memory's banks and in global memory's sectors.

use rustc_hash::FxHashMap;

use super::{Context, Event, Execution, Observer, Outcome};
use crate::exec::shared::CHUNK;
use crate::exec::tile::Plan;
use crate::exec::warp::Warp;
use crate::program::{Address, LANES, Mask, Matrix, Op, lanes};
use crate::report::{LineTraffic, SECTOR};
use crate::types::Space;

const BANKS: u64 = 32;

/// The bytes of one bank's word.
const WORD: u64 = 4;

/// The address that each lane has in one kind of memory.
type Addresses = [Option<u64>; LANES];

/// The wavefronts, or passes over the banks, that some lanes' accesses need: the most distinct
/// words that one bank must give.
fn wavefronts(addresses: &[Option<u64>], bytes: u64) -> u64 {
    let words = |&at: &u64| at / WORD..at.saturating_add(bytes).div_ceil(WORD);
    let mut words: Vec<_> = addresses.iter().flatten().flat_map(words).collect();
    words.sort_unstable();
    words.dedup();
    let mut counts = [0; BANKS as usize];
    words.iter().for_each(|word| counts[(word % BANKS) as usize] += 1);
    counts.into_iter().max().unwrap_or(0)
}

/// How many lanes are served together. The banks give 128 bytes in a wavefront, which a load can
/// share out to twice as many lanes if those come in pairs with one address.
fn lanes_together(addresses: &Addresses, bytes: u64, may_pair: bool) -> usize {
    let pairs = |distance: usize| {
        (0..LANES).all(|i| addresses[i].zip(addresses[i ^ distance]).is_none_or(|(a, b)| a == b))
    };
    let together = (BANKS * WORD / bytes) << u32::from(may_pair && (pairs(1) || pairs(2)));
    LANES.min(together as usize)
}

/// The sectors that some ranges of bytes are in, and the bytes that they cover.
fn sectors(ranges: impl Iterator<Item = (u64, u64)>) -> (u64, u64) {
    let mut ranges: Vec<_> = ranges.filter(|&(_, bytes)| bytes > 0).collect();
    ranges.sort_unstable();
    let (mut covered, mut sectors, mut used) = (0, 0, 0);
    for (start, bytes) in ranges {
        let (start, end) = (start.max(covered), start.saturating_add(bytes).max(covered));
        sectors += end.div_ceil(SECTOR) - (start / SECTOR).max(covered.div_ceil(SECTOR));
        used += end - start;
        covered = end;
    }
    (sectors, used)
}

/// The counts of a launch, by instruction, whether in shared memory, and whether for writes.
#[derive(Default)]
pub struct Traffic(FxHashMap<(u32, bool, bool), LineTraffic>);

impl Observer for Traffic {
    #[inline(always)]
    fn observe(&mut self, event: &Event, _: &Context) -> Outcome {
        match *event {
            Event::Execute(at, op) => self.count(at, op),
            Event::Matrix(at, matrix) => self.count_matrix(at, matrix),
            Event::BulkLoad { at, plan, .. } => self.count_bulk(at, plan, false),
            Event::BulkStore(at, plan) => self.count_bulk(at, plan, true),
            _ => {}
        }
        Ok(())
    }
}

impl Traffic {
    fn request(&mut self, pc: u32, is_shared: bool, writes: bool) -> &mut LineTraffic {
        let counts = self.0.entry((pc, is_shared, writes)).or_default();
        counts.requests += 1;
        counts
    }

    fn global(&mut self, at: &Execution, writes: bool, ranges: impl Iterator<Item = (u64, u64)>) {
        let ranges = ranges.map(|(start, bytes)| (at.memory.global.as_on_gpu(start), bytes));
        if let (sectors @ 1.., used) = sectors(ranges) {
            let counts = self.request(at.pc, false, writes);
            counts.transfers += sectors;
            counts.bytes_used += used;
        }
    }

    fn shared(
        &mut self,
        pc: u32,
        writes: bool,
        addresses: &Addresses,
        bytes: u64,
        together: usize,
    ) {
        if addresses.iter().any(Option::is_some) {
            let counts = self.request(pc, true, writes);
            for wavefronts in addresses.chunks(together).map(|group| wavefronts(group, bytes)) {
                counts.transfers += wavefronts;
                counts.conflicts += wavefronts.saturating_sub(1);
            }
        }
    }

    fn count(&mut self, at: &Execution, op: &Op) {
        let Execution { warp, active, .. } = *at;
        let (address, bytes, writes) = match op {
            Op::CopyAsync(copy) => {
                let range = |lane| {
                    (warp.registers.address(&copy.from, lane), warp.copied_bytes(copy, lane) as u64)
                };
                self.global(at, false, lanes(active).map(range));
                (&copy.to, copy.bytes, true)
            }
            _ if let Some((it, writes)) = op.transfer() => (&it.address, it.bytes(), writes),
            _ => return,
        };
        let (bytes, find) = (bytes as u64, |space| addresses(warp, address, active, space));
        self.global(at, writes, find(Space::Global).into_iter().flatten().map(|it| (it, bytes)));
        let shared = find(Space::Shared);
        self.shared(at.pc, writes, &shared, bytes, lanes_together(&shared, bytes, !writes));
    }

    fn count_bulk(&mut self, at: &Execution, plan: &Plan, writes: bool) {
        let runs = plan.runs.iter().filter(|run| run.access.space == Space::Global);
        self.global(at, writes, runs.map(|run| (run.access.address, run.range.len() as u64)));
    }

    /// Each 8x8 tile of an `ldmatrix` or `stmatrix` is served by itself.
    fn count_matrix(&mut self, at: &Execution, matrix: &Matrix) {
        if let Some((address, address_lanes)) = matrix.row_addresses() {
            let rows = addresses(at.warp, address, address_lanes, Space::Shared);
            self.shared(at.pc, matches!(matrix, Matrix::Store { .. }), &rows, CHUNK as u64, 8);
        }
    }

    pub fn into_lines(self, Context { program, listing, .. }: &Context) -> Vec<LineTraffic> {
        let line = |((pc, is_shared, writes), counts): ((u32, _, _), _)| {
            let place = program.places[pc as usize];
            let (file, line) = listing.source(place).unwrap_or(("PTX", place.line));
            let (kernel, file) = (program.name.clone(), file.to_owned());
            LineTraffic { kernel, file, line, is_shared, writes, ..counts }
        };
        self.0.into_iter().map(line).collect()
    }
}

fn addresses(warp: &Warp, address: &Address, active: Mask, space: Space) -> Addresses {
    std::array::from_fn(|lane| {
        let access = warp.access(address, lane, 1);
        (active >> lane & 1 != 0 && access.space == space).then_some(access.address)
    })
}
