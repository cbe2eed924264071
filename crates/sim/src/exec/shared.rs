//! A block's shared memory, and the asynchronous operations that concern it.

use rustc_hash::FxHashMap;

use super::mbarrier::State;
use super::transfer::AsyncCopies;
use super::warp::POISON;
use crate::context::Context;

/// The bytes that `wgmma` reads as one.
pub const CHUNK: usize = 16;

#[derive(Default)]
pub struct Shared {
    pub bytes: Vec<u8>,
    pub exited: bool,
    /// By offset.
    pub mbarriers: FxHashMap<usize, State>,
    /// Each warp's `cp.async`.
    pub copies: Vec<AsyncCopies>,
    /// How many unfinished `wgmma` read each chunk. Empty until the first one.
    readers: Vec<u32>,
}

impl Shared {
    pub fn start(&mut self, context: &Context) {
        self.bytes.clear();
        self.bytes.resize(context.shared_bytes(), POISON as u8);
        self.exited = false;
        self.mbarriers.clear();
        self.copies.resize_with(context.warps_per_block(), AsyncCopies::default);
        self.copies.iter_mut().for_each(AsyncCopies::clear);
        self.readers.clear();
    }

    /// Notes that a `wgmma` reads these chunks until it is waited for.
    pub fn hold(&mut self, chunks: &[u16]) {
        self.readers.resize(self.bytes.len() / CHUNK, 0);
        chunks.iter().for_each(|&chunk| self.readers[usize::from(chunk)] += 1);
    }

    pub fn release(&mut self, chunks: &[u16]) {
        chunks.iter().for_each(|&chunk| self.readers[usize::from(chunk)] -= 1);
    }

    #[inline(always)]
    pub fn is_held(&self, offset: usize, bytes: usize) -> bool {
        let chunks = offset / CHUNK..offset.saturating_add(bytes).div_ceil(CHUNK);
        self.readers.get(chunks).is_some_and(|readers| readers.iter().any(|&count| count > 0))
    }
}
