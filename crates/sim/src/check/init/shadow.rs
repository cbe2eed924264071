//! Shadow memory: the taint of each byte of shared and of local memory.

use rustc_hash::FxHashMap;

use super::taint::{Origin, SHADOWS, Taint, UNINITIALISED};

/// The taint of one byte.
#[derive(Clone, Copy, Default)]
struct ByteTaint([u8; SHADOWS], Origin);

impl ByteTaint {
    /// The taint of one of a value's bytes, if it has any.
    fn of(taint: &Taint, index: usize) -> Option<ByteTaint> {
        let deltas = taint.deltas.map(|delta| (delta >> (8 * index)) as u8);
        (deltas != [0; SHADOWS]).then_some(ByteTaint(deltas, taint.origin))
    }
}

/// The taint of a value of up to eight bytes, from that of each byte.
fn concatenate(bytes: impl Iterator<Item = Option<ByteTaint>>) -> Taint {
    (0..).zip(bytes).fold(Taint::default(), |all, (index, byte)| {
        let Some(ByteTaint(deltas, origin)) = byte else { return all };
        all.or(Taint { deltas: deltas.map(|delta| u64::from(delta) << (8 * index)), origin })
    })
}

/// The taint of a block's shared memory.
pub struct SharedShadow {
    /// One bit for each byte, which is set if the byte is uninitialised or tainted.
    dirty: Vec<u64>,
    /// The taint of a dirty byte. One that has none here is uninitialised.
    taints: Vec<Option<ByteTaint>>,
}

/// The mask of a range of bits that lies within one word of a bit set, as a thread's access does.
#[inline(always)]
fn mask_in_one_word(offset: usize, bytes: usize) -> Option<u64> {
    (bytes > 0 && offset % 64 + bytes <= 64).then(|| u64::MAX >> (64 - bytes) << (offset % 64))
}

/// The words of a bit set that a range of bits falls in, each with a mask of those bits.
fn words(offset: usize, bytes: usize) -> impl Iterator<Item = (usize, u64)> {
    let (mut start, end) = (offset, offset + bytes);
    std::iter::from_fn(move || {
        let (word, bit) = (start / 64, start % 64);
        let count = (end - start).min(64 - bit);
        start += count;
        (count > 0).then(|| (word, u64::MAX >> (64 - count) << bit))
    })
}

impl SharedShadow {
    /// The shadow of this many uninitialised bytes.
    pub fn new(bytes: usize) -> Self {
        SharedShadow { dirty: vec![u64::MAX; bytes.div_ceil(64)], taints: Vec::new() }
    }

    /// Whether all these bytes are initialised and free of taint.
    #[inline(always)]
    pub fn is_clean(&self, offset: usize, bytes: usize) -> bool {
        if let Some(mask) = mask_in_one_word(offset, bytes) {
            return self.dirty[offset / 64] & mask == 0;
        }
        words(offset, bytes).all(|(word, mask)| self.dirty[word] & mask == 0)
    }

    /// Records a write of values that have no taint.
    #[inline(always)]
    pub fn initialise(&mut self, offset: usize, bytes: usize) {
        match mask_in_one_word(offset, bytes) {
            Some(mask) => self.dirty[offset / 64] &= !mask,
            None => words(offset, bytes).for_each(|(word, mask)| self.dirty[word] &= !mask),
        }
    }

    /// The taint of up to eight bytes. `reader` becomes the origin of those that are uninitialised.
    pub fn taint(&self, offset: usize, bytes: usize, reader: Origin) -> Taint {
        concatenate((offset..offset + bytes).map(|at| {
            let uninitialised = ByteTaint(UNINITIALISED, Origin { offset: at as u32, ..reader });
            let is_dirty = self.dirty[at / 64] >> (at % 64) & 1 != 0;
            is_dirty.then(|| self.taints.get(at).copied().flatten().unwrap_or(uninitialised))
        }))
    }

    /// Records a write of a value of up to eight bytes.
    pub fn set_taint(&mut self, offset: usize, bytes: usize, taint: &Taint) {
        self.initialise(offset, bytes);
        for (index, at) in (offset..offset + bytes).enumerate() {
            if let byte @ Some(_) = ByteTaint::of(taint, index) {
                self.taints.resize(self.taints.len().max(at + 1), None);
                self.taints[at] = byte;
                self.dirty[at / 64] |= 1 << (at % 64);
            }
        }
    }
}

/// The tainted bytes in a warp's local memory, by lane and address.
#[derive(Default)]
pub struct LocalShadow(FxHashMap<(usize, u64), ByteTaint>);

impl LocalShadow {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The taint of up to eight bytes.
    pub fn taint(&self, lane: usize, address: u64, bytes: usize) -> Taint {
        let byte = |index| self.0.get(&(lane, address.wrapping_add(index as u64))).copied();
        concatenate((0..bytes).map(byte))
    }

    /// Records a write of a value of up to eight bytes.
    pub fn set_taint(&mut self, lane: usize, address: u64, bytes: usize, taint: &Taint) {
        for index in 0..bytes {
            let key = (lane, address.wrapping_add(index as u64));
            match ByteTaint::of(taint, index) {
                Some(byte) => self.0.insert(key, byte),
                None => self.0.remove(&key),
            };
        }
    }
}
