//! Plans a bulk copy: finds the runs of bytes that it moves to or from its buffer in shared memory.

use super::memory::{Access, Memory, SharedPlace};
use super::shared::CHUNK;
use super::tensor_map::read_map;
use super::thread::Thread;
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::float::{Format, Rounding};
use crate::program::{Address, Extent, Reg, Tile};
use crate::tensor_map::{MAX_RANK, TensorMap, im2col_bits, swizzle};
use crate::types::Space;

/// What a tensor map's NaN fill repeats. It is a NaN in every float format of 16 bits or more.
const NAN: [u8; 2] = 0x7ff7u16.to_le_bytes();

/// Consecutive bytes that are inside the tensor.
pub struct Run {
    pub access: Access,
    /// Their place in the buffer, before it is swizzled.
    pub range: std::ops::Range<usize>,
}

/// A bulk copy whose addresses have all been checked.
pub struct Plan {
    /// The buffer in shared memory.
    pub buffer: Access,
    pub bytes: usize,
    pub runs: Vec<Run>,
    pub map: Option<TensorMap>,
}

impl Plan {
    /// The source of a copy from one block's shared memory to another's.
    pub fn shared_source(&self, memory: &Memory) -> Option<SharedPlace> {
        memory.find_shared(self.runs.first()?.access, self.bytes)
    }

    /// Applies the swizzle to the buffer's contents, or undoes it.
    pub fn swizzle(&self, data: &mut [u8]) {
        let Some(map) = &self.map else { return };
        let (chunks, start) = (data.as_chunks_mut::<CHUNK>().0, self.buffer.address);
        for i in 0..chunks.len() {
            let other = (swizzle(start + (i * CHUNK) as u64, map.span, 0) - start) as usize / CHUNK;
            if other > i {
                chunks.swap(i, other);
            }
        }
    }

    /// What a load puts in the buffer.
    pub fn gather(&self, memory: &mut Memory) -> Result<Vec<u8>> {
        let mut data = match &self.map {
            Some(map) if map.fills_nan => NAN.repeat(self.bytes / 2),
            _ => vec![0; self.bytes],
        };
        for Run { access, range } in &self.runs {
            let run = &mut data[range.clone()];
            memory.read(*access, run)?;
            if self.map.as_ref().is_some_and(TensorMap::rounds) {
                for element in run.as_chunks_mut::<4>().0 {
                    let value = f32::from_le_bytes(*element).into();
                    let rounded = Format::TF32.encode(value, Rounding::NearestEven) << 13;
                    *element = (rounded as u32).to_le_bytes();
                }
            }
        }
        self.swizzle(&mut data);
        Ok(data)
    }

    /// Adds a run. One that is refused as a whole is tried in pieces, which finds the first bad
    /// address, and lets it span two mappings of a raw pointer.
    fn push(&mut self, run: Run, write: bool, memory: &mut Memory) -> Result<()> {
        if memory.check(run.access, run.range.len(), write).is_ok() {
            self.runs.push(run);
            return Ok(());
        }
        for start in run.range.clone().step_by(CHUNK) {
            let address = run.access.address.wrapping_add((start - run.range.start) as u64);
            let (access, range) =
                (Access { address, ..run.access }, start..run.range.end.min(start + CHUNK));
            memory.check(access, range.len(), write)?;
            self.runs.push(Run { access, range });
        }
        Ok(())
    }

    /// Adds the parts of a box's rows that are inside the tensor. `next_row` gives the coordinates
    /// of each row in turn, and `first` is the column where all of them start.
    fn push_rows(
        &mut self,
        map: &TensorMap,
        first: i64,
        mut next_row: impl FnMut() -> [i64; MAX_RANK],
        write: bool,
        memory: &mut Memory,
    ) -> Result<()> {
        let (counts, width) = (map.counts(), map.strides[0] as i64);
        let end = first + counts[0] as i64;
        // The hardware stores whole chunks, even past the end of a row.
        let unit = if write { CHUNK as u64 / width as u64 } else { 1 };
        let (low, high) = (first.max(0), end.min(map.extents[0].next_multiple_of(unit) as i64));
        if low >= high {
            return Ok(());
        }
        let row_bytes = counts[0] as usize * width as usize;
        for row in 0..self.bytes / row_bytes {
            let (place, mut inside) = (next_row(), true);
            let mut address = map.address.wrapping_add_signed(low * width);
            for (i, index) in
                place.map(|it| it as u64).into_iter().enumerate().take(map.rank).skip(1)
            {
                inside &= index < map.extents[i];
                address = address.wrapping_add(index.wrapping_mul(map.strides[i]));
            }
            if inside {
                address %= 1 << crate::tensor_map::ADDRESS_BITS;
                let at = |column: i64| row * row_bytes + ((column - first) * width) as usize;
                let access = Access::new(self.buffer.thread, Space::Global, address, CHUNK);
                self.push(Run { access, range: at(low)..at(high) }, write, memory)?;
            }
        }
        Ok(())
    }
}

/// Walks the rows of a tiled box.
fn tiled_rows(map: &TensorMap, corner: [i64; MAX_RANK]) -> impl FnMut() -> [i64; MAX_RANK] {
    let (counts, steps, mut row) = (map.counts(), map.steps, 0);
    move || {
        let (mut place, mut rest) = (corner, row);
        for i in 1..MAX_RANK {
            place[i] += (rest % counts[i] * steps[i]) as i64;
            rest /= counts[i];
        }
        row += 1;
        place
    }
}

/// Walks the pixels of an im2col box. The filter's base steps along W, starts over at the lower
/// corner when it leaves the bounding box, and carries into H, D and at last the image.
fn im2col_rows(
    map: &TensorMap,
    [lower, upper]: [[i64; 3]; 2],
    mut base: [i64; MAX_RANK],
    offsets: Vec<i64>,
) -> Result<impl FnMut() -> [i64; MAX_RANK]> {
    let (image, steps) = (map.rank - 1, map.steps);
    let ends: [i64; 3] = std::array::from_fn(|axis| map.extents[axis + 1] as i64 + upper[axis]);
    let start = &base[1..image];
    let is_inside = (0..start.len()).all(|i| (lower[i]..ends[i]).contains(&start[i]));
    ensure!(is_inside, illegal, "the filter's base {start:?} is outside the bounding box");
    let bits = im2col_bits(map.rank);
    let fit = offsets.iter().all(|offset| offset >> bits == 0);
    ensure!(fit, illegal, "the im2col offsets {offsets:?} pass {bits} bits");
    Ok(move || {
        let mut pixel = base;
        (1..).zip(&offsets).for_each(|(i, offset)| pixel[i] += offset);
        let is_inside = (1..image).any(|i| {
            base[i] += steps[i] as i64;
            let is_inside = base[i] < ends[i - 1];
            if !is_inside {
                base[i] = lower[i - 1];
            }
            is_inside
        });
        base[image] += i64::from(!is_inside);
        pixel
    })
}

impl Thread<'_, '_> {
    /// A tensor map, and the coordinates of a box's first element.
    pub fn tile(&mut self, tile: &Tile) -> Result<(TensorMap, [i64; MAX_RANK])> {
        let Tile { map, coordinates, offsets } = tile;
        let access = self.access(map, 64);
        if matches!(access.space, Space::Shared | Space::Local) {
            let message = "a tensor map must be in parameter, constant or global memory";
            return Err(Error::illegal(message));
        }
        let map = read_map(access, self.memory)?;
        ensure!(!map.extents.contains(&0), illegal, "the tensor map has an extent of 0");
        let agree = map.corners.is_some() == offsets.is_some();
        ensure!(agree, illegal, "the tensor map and the instruction disagree about im2col mode");
        let rank = map.rank;
        ensure!(rank == coordinates.len(), illegal, "the tensor map has {rank} dimensions");
        let coordinate = |&reg: &Reg| i64::from(self.get(reg) as i32);
        Ok((map, std::array::from_fn(|i| coordinates.get(i).map_or(0, coordinate))))
    }

    /// Checks a buffer, and starts the plan of a copy to or from it.
    fn empty_plan(&mut self, buffer: &Address, bytes: u64, align: usize) -> Result<Plan> {
        let (buffer, bytes) = (self.access(buffer, align), bytes as usize);
        self.memory.place(buffer, bytes, false).map_err(|error| error.at("the copy's buffer"))?;
        Ok(Plan { buffer, bytes, runs: Vec::new(), map: None })
    }

    /// Plans a copy between a buffer and `extent`, which `write` makes the destination.
    pub fn plan(&mut self, buffer: &Address, extent: &Extent, write: bool) -> Result<Plan> {
        let tile = match extent {
            Extent::Linear { address, bytes } => {
                let bytes = self.get(*bytes) as u32;
                ensure!(
                    bytes.is_multiple_of(16),
                    illegal,
                    "{bytes} bytes are not a multiple of 16"
                );
                let mut plan = self.empty_plan(buffer, bytes.into(), CHUNK)?;
                let run = Run { access: self.access(address, CHUNK), range: 0..plan.bytes };
                plan.push(run, write, self.memory)?;
                return Ok(plan);
            }
            Extent::Tile(tile) => tile,
        };
        let (map, corner) = self.tile(tile)?;
        let (width, span, first) = (map.strides[0], map.span, corner[0]);
        if first * width as i64 % 16 != 0 {
            let message = format!(
                "the box starts at element {first} of its rows, which is not a multiple of 16 bytes"
            );
            return Err(Error::new(ErrorKind::Misaligned, message));
        }
        let start = &corner[..map.rank];
        let is_valid = !write || start.iter().all(|&x| x >= 0);
        ensure!(is_valid, illegal, "a store cannot start at the negative coordinates {start:?}");
        if map.tile[0] * width < span {
            let what = format!("a box whose rows are shorter than its swizzle's {span} bytes");
            return Err(Error::unsupported(what));
        }
        let mut plan =
            self.empty_plan(buffer, map.counts().iter().product::<u64>() * width, 128)?;
        if let Some(corners @ [lower, upper]) = map.corners {
            let is_inside = lower.iter().zip(upper).all(|(&low, high)| low >= 0 && high <= 0);
            ensure!(!write || is_inside, illegal, "a store's bounding box must stay in the tensor");
            let offset = |&reg: &Reg| i64::from(self.get(reg) as u16);
            let offsets = tile.offsets.iter().flatten().map(offset).collect();
            let rows = im2col_rows(&map, corners, corner, offsets)?;
            plan.push_rows(&map, first, rows, write, self.memory)?;
        } else {
            plan.push_rows(&map, first, tiled_rows(&map, corner), write, self.memory)?;
        }
        Ok(Plan { map: Some(map), ..plan })
    }
}
