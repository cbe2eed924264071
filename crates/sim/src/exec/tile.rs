//! Plans a bulk copy: finds the runs of bytes that it moves to or from its buffer in shared memory.

use super::memory::{Access, Memory, SharedPlace};
use super::shared::CHUNK;
use super::tensor_map::read_map;
use super::warp::Warp;
use crate::error::{Error, ErrorKind, Result};
use crate::float::{Format, Rounding};
use crate::program::{Address, Extent, Reg};
use crate::tensor_map::{MAX_RANK, TensorMap, im2col_bits, swizzle};
use crate::types::{Space, Type};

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
    map: Option<TensorMap>,
}

impl Plan {
    /// The type of the tensor's elements.
    pub fn ty(&self) -> Option<Type> {
        self.map.as_ref().map(TensorMap::ty)
    }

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
    if (1..image).any(|i| !(lower[i - 1]..ends[i - 1]).contains(&base[i])) {
        let message =
            format!("the filter's base {:?} is outside the bounding box", &base[1..image]);
        return Err(Error::illegal(message));
    }
    let bits = im2col_bits(map.rank);
    if offsets.iter().any(|offset| offset >> bits != 0) {
        return Err(Error::illegal(format!("the im2col offsets {offsets:?} pass {bits} bits")));
    }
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

impl Warp {
    /// A tensor map, and the coordinates of a box's first element.
    pub fn tile(
        &self,
        map: &Address,
        coordinates: &[Reg],
        is_im2col: bool,
        lane: usize,
        memory: &mut Memory,
    ) -> Result<(TensorMap, [i64; MAX_RANK])> {
        let access = self.access(map, lane, 64);
        if matches!(access.space, Space::Shared | Space::Local) {
            return Err(Error::illegal(
                "a tensor map must be in parameter, constant or global memory",
            ));
        }
        let map = read_map(access, memory)?;
        if map.extents.contains(&0) {
            return Err(Error::illegal("the tensor map has an extent of 0"));
        }
        if map.corners.is_some() != is_im2col {
            return Err(Error::illegal(
                "the tensor map and the instruction disagree about im2col mode",
            ));
        }
        if map.rank != coordinates.len() {
            return Err(Error::illegal(format!("the tensor map has {} dimensions", map.rank)));
        }
        let coordinate = |&reg: &Reg| i64::from(self.registers[reg][lane] as i32);
        Ok((map, std::array::from_fn(|i| coordinates.get(i).map_or(0, coordinate))))
    }

    /// Plans a copy between a buffer and `extent`, which `write` makes the destination.
    pub fn plan(
        &self,
        buffer: &Address,
        extent: &Extent,
        write: bool,
        lane: usize,
        memory: &mut Memory,
    ) -> Result<Plan> {
        let start = |bytes: u64, align, memory: &mut Memory| {
            let (buffer, bytes) = (self.access(buffer, lane, align), bytes as usize);
            memory.place(buffer, bytes, false).map_err(|error| error.at("the copy's buffer"))?;
            Ok(Plan { buffer, bytes, runs: Vec::new(), map: None })
        };
        match extent {
            Extent::Linear { address, bytes } => {
                let bytes = self.registers[*bytes][lane] as u32;
                if !bytes.is_multiple_of(16) {
                    return Err(Error::illegal(format!("{bytes} bytes are not a multiple of 16")));
                }
                let mut plan = start(bytes.into(), CHUNK, memory)?;
                let run = Run { access: self.access(address, lane, CHUNK), range: 0..plan.bytes };
                plan.push(run, write, memory)?;
                Ok(plan)
            }
            Extent::Tile { map, coordinates, offsets } => {
                let (map, corner) = self.tile(map, coordinates, offsets.is_some(), lane, memory)?;
                let (width, span) = (map.strides[0], map.span);
                if corner[0] * width as i64 % 16 != 0 {
                    let message = format!(
                        "the box starts at element {} of its rows, which is not a multiple of 16 \
                         bytes",
                        corner[0]
                    );
                    return Err(Error::new(ErrorKind::Misaligned, message));
                }
                if write && corner.iter().any(|&x| x < 0) {
                    let corner = &corner[..map.rank];
                    return Err(Error::illegal(format!(
                        "a store cannot start at the negative coordinates {corner:?}"
                    )));
                }
                if map.tile[0] * width < span {
                    return Err(Error::unsupported(format_args!(
                        "a box whose rows are shorter than its swizzle's {span} bytes"
                    )));
                }
                let mut plan = start(map.counts().iter().product::<u64>() * width, 128, memory)?;
                if let Some(corners @ [lower, upper]) = map.corners {
                    if write && lower.iter().zip(upper).any(|(&low, high)| low < 0 || high > 0) {
                        return Err(Error::illegal(
                            "a store's bounding box must stay in the tensor",
                        ));
                    }
                    let offset = |&reg: &Reg| i64::from(self.registers[reg][lane] as u16);
                    let offsets = offsets.iter().flatten().map(offset).collect();
                    let rows = im2col_rows(&map, corners, corner, offsets)?;
                    plan.push_rows(&map, corner[0], rows, write, memory)?;
                } else {
                    plan.push_rows(&map, corner[0], tiled_rows(&map, corner), write, memory)?;
                }
                Ok(Plan { map: Some(map), ..plan })
            }
        }
    }
}
