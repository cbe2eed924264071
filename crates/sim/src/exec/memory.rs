//! The state spaces. Every access that a kernel makes is checked in [`Memory::locate`].

use super::global::GlobalMemory;
use super::shared::Shared;
use super::warp::POISON;
use crate::context::Context;
use crate::decode::Data;
use crate::error::{Error, ErrorKind, Result};

use crate::region::Region;
use crate::types::{MODULE_DATA, ORIGIN, RANK_SHIFT, Space, WINDOW};

/// Where a thread reads or writes.
#[derive(Clone, Copy)]
pub struct Access {
    pub thread: usize,
    /// Never [`Space::Generic`] or [`Space::Cluster`].
    pub space: Space,
    pub address: u64,
    /// A power of two that must divide the address.
    pub align: usize,
    /// Whether a shared address may be in another block of the cluster.
    pub may_be_remote: bool,
}

impl Access {
    #[inline(always)]
    pub fn new(thread: usize, mut space: Space, mut address: u64, align: usize) -> Access {
        let may_be_remote = space != Space::Shared;
        if space == Space::Generic {
            space = Space::of(address);
            address -= space.window();
        } else if space == Space::Cluster {
            space = Space::Shared;
        }
        Access { thread, space, address, align, may_be_remote }
    }

    /// Fails unless the access is to shared memory.
    pub fn in_shared(self) -> Result<Access> {
        if self.space != Space::Shared {
            let message = format!("the address {:#x} is not in shared memory", self.address);
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        Ok(self)
    }

    /// Confines the access to the block's own shared memory.
    pub fn own(self) -> Access {
        Access { may_be_remote: false, ..self }
    }

    /// Moves the access to the same offset in the shared memory of the block with this rank.
    pub fn at(self, rank: usize) -> Access {
        let address = self.address % (1 << RANK_SHIFT) + ((rank as u64) << RANK_SHIFT);
        Access { address, may_be_remote: true, ..self }
    }
}

/// A byte of the cluster's shared memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SharedPlace {
    /// The rank of its block.
    pub rank: usize,
    pub offset: usize,
}

pub struct Memory<'a> {
    pub global: GlobalMemory<'a>,
    module: &'a mut Data,
    params: Vec<u8>,
    /// The shared memory of each block of the cluster.
    pub shared: Vec<Shared>,
    /// The rank of the block that runs.
    pub rank: usize,

    /// Counts the writes that other threads could see.
    pub writes: u64,
    /// The frames of the cluster's threads, one after another.
    pub local: Vec<u8>,
    frame: usize,
    threads: usize,
}

impl<'a> Memory<'a> {
    pub fn new(regions: &'a [Region<'a>], params: Vec<u8>, module: &'a mut Data) -> Self {
        Memory {
            global: GlobalMemory::new(regions),
            module,
            params,
            shared: Vec::new(),
            rank: 0,

            writes: 0,
            local: Vec::new(),
            frame: 0,
            threads: 0,
        }
    }

    /// Gets ready for a cluster.
    pub fn start(&mut self, context: &Context) {
        (self.frame, self.threads) = (context.program.local as usize, context.threads_per_block());
        self.shared.resize_with(context.blocks_per_cluster(), Shared::default);
        self.shared.iter_mut().for_each(|block| block.start(context));
        self.local.clear();
        self.local.resize(self.shared.len() * self.threads * self.frame, POISON as u8);
    }

    /// The shared memory of the block that runs.
    pub fn own(&mut self) -> &mut Shared {
        &mut self.shared[self.rank]
    }

    /// The shared addresses of the block that runs.
    pub fn own_addresses(&self) -> std::ops::Range<u64> {
        let start = ((self.rank as u64) << RANK_SHIFT) + ORIGIN;
        start..start + self.shared[self.rank].bytes.len() as u64
    }

    /// The rank of the block that a shared address is in, and the offset there.
    #[inline(always)]
    fn owner(&self, access: Access) -> (usize, usize) {
        let named = (access.address >> RANK_SHIFT) as usize;
        let rank = if named < self.shared.len() { named } else { self.rank };
        (rank, access.address.wrapping_sub(((rank as u64) << RANK_SHIFT) + ORIGIN) as usize)
    }

    /// The place of an access, if it is to shared memory, aligned and in bounds.
    #[inline(always)]
    pub fn find_shared(&self, access: Access, bytes: usize) -> Option<SharedPlace> {
        if access.space != Space::Shared || access.address & (access.align as u64 - 1) != 0 {
            return None;
        }
        let (rank, offset) = self.owner(access);
        let is_reached = rank == self.rank || (access.may_be_remote && !self.shared[rank].exited);
        let is_inside = offset.checked_add(bytes)? <= self.shared[rank].bytes.len();
        (is_reached && is_inside).then_some(SharedPlace { rank, offset })
    }

    /// The contents of a block's shared memory, from a place on.
    pub fn shared_bytes(&self, place: SharedPlace) -> &[u8] {
        &self.shared[place.rank].bytes[place.offset..]
    }

    /// Fails if an access to global memory falls between the elements of a tensor.
    pub fn check_gaps(&self, access: Access, bytes: usize, write: bool) -> Result<()> {
        let Access { space: Space::Global, address, .. } = access else { return Ok(()) };
        let checked = self.global.check_gaps(address, bytes, write);
        checked.map_err(|error| describe(error, bytes, write, format!("{address:#x}")))
    }

    #[cold]
    fn refuse_shared(&self, access: Access, bytes: usize, write: bool) -> Error {
        let (rank, offset) = self.owner(access);
        let error = if rank != self.rank && !access.may_be_remote {
            let problem = "is in another block, which this instruction cannot reach";
            Error::new(ErrorKind::OutOfBounds, problem)
        } else if self.shared[rank].exited {
            Error::new(ErrorKind::OutOfBounds, "is in a block that has exited")
        } else {
            Error::illegal("is in an operand of a `wgmma` that has not been waited for")
        };
        let place = format!("byte {} of the shared memory of rank {rank}", offset as i64);
        describe(error, bytes, write, place)
    }

    /// A pointer that is valid for this access until `self` is next used.
    #[inline(always)]
    fn locate(&mut self, access: Access, bytes: usize, write: bool) -> Result<*mut u8> {
        let Access { thread, space, address, align, may_be_remote } = access;
        self.writes += u64::from(write && space != Space::Local);
        let aligned = address & (align as u64 - 1) == 0;
        let (memory, base, name) = match space {
            Space::Shared => {
                let (rank, offset) = self.owner(access);
                let (shared, remote) = (&self.shared[rank], rank != self.rank);
                if (remote && (!may_be_remote || shared.exited))
                    || (write && shared.is_held(offset, bytes))
                {
                    return Err(self.refuse_shared(access, bytes, write));
                }
                let name = match remote {
                    true => "another block's shared memory",
                    false => "the block's shared memory",
                };
                (&mut self.shared[rank].bytes[..], (rank as u64) << RANK_SHIFT, name)
            }
            Space::Local => {
                let thread = self.rank * self.threads + thread;
                let frame = &mut self.local[thread * self.frame..][..self.frame];
                (frame, 0, "the thread's local memory")
            }
            Space::Param => (&mut self.params[..], 0, "the kernel's parameters"),
            Space::Const => (&mut self.module.constant[..], 0, "the module's constants"),
            _ if address.wrapping_sub(MODULE_DATA) < WINDOW => {
                (&mut self.module.global[..], MODULE_DATA, "the module's variables")
            }
            _ => {
                let checked = match aligned {
                    true => self.global.check(address, bytes, write),
                    false => {
                        Err(self.global.refuse(ErrorKind::Misaligned, &unaligned(align), address))
                    }
                };
                return match checked {
                    Ok(()) => Ok(std::ptr::with_exposed_provenance_mut(address as usize)),
                    Err(error) => Err(describe(error, bytes, write, format!("{address:#x}"))),
                };
            }
        };
        let offset = address.wrapping_sub(base + ORIGIN) as usize;
        let (size, read_only) =
            (memory.len(), write && matches!(space, Space::Param | Space::Const));
        match memory.get_mut(offset..offset.wrapping_add(bytes)) {
            Some(found) if aligned && !read_only => Ok(found.as_mut_ptr()),
            _ => Err(refuse(access, bytes, write, read_only, (name, size), offset as i64)),
        }
    }

    #[inline(always)]
    pub fn read(&mut self, access: Access, out: &mut [u8]) -> Result<()> {
        let from = self.locate(access, out.len(), false)?;
        // SAFETY: `locate` has checked that these bytes can be read.
        unsafe { from.copy_to(out.as_mut_ptr(), out.len()) };
        Ok(())
    }

    #[inline(always)]
    pub fn write(&mut self, access: Access, data: &[u8]) -> Result<()> {
        let to = self.locate(access, data.len(), true)?;
        // SAFETY: `locate` has checked that these bytes can be written.
        unsafe { to.copy_from(data.as_ptr(), data.len()) };
        Ok(())
    }

    /// Reads an aligned number of up to eight bytes.
    pub fn read_number(&mut self, access: Access) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(access, &mut bytes[..access.align])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Succeeds if the access would.
    pub fn check(&mut self, access: Access, bytes: usize, write: bool) -> Result<()> {
        self.locate(access, bytes, write).map(drop)
    }

    /// Checks an access that must be to shared memory, and gives its block's rank and its offset.
    pub fn place(&mut self, access: Access, bytes: usize, write: bool) -> Result<(usize, usize)> {
        self.check(access.in_shared()?, bytes, write)?;
        Ok(self.owner(access))
    }
}

fn unaligned(align: usize) -> String {
    format!("is not aligned to {align} bytes")
}

/// Completes an error whose message starts with "is".
#[cold]
fn describe(error: Error, bytes: usize, write: bool, place: impl std::fmt::Display) -> Error {
    if error.kind() == ErrorKind::Unsupported {
        return error;
    }
    let verb = if write { "write" } else { "read" };
    Error::new(error.kind(), format!("a {verb} of {bytes} bytes at {place} {error}"))
}

#[cold]
fn refuse(
    access: Access,
    bytes: usize,
    write: bool,
    read_only: bool,
    (name, size): (&str, usize),
    offset: i64,
) -> Error {
    let error = if read_only {
        Error::new(ErrorKind::ReadOnly, "is in read-only memory")
    } else if !access.address.is_multiple_of(access.align as u64) {
        Error::new(ErrorKind::Misaligned, unaligned(access.align))
    } else {
        Error::new(ErrorKind::OutOfBounds, format!("is outside its {size} bytes"))
    };
    describe(error, bytes, write, format!("byte {offset} of {name}"))
}
