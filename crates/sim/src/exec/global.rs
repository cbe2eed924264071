//! Global memory, which is the process's own. This decides which of it a kernel may touch.

use std::ops::Range;

use ferrocute_ffi::MemoryRegion;

use crate::elements::Elements;
use crate::error::{Error, ErrorKind, Result};
use crate::region::Region;

/// Addresses that are known to be valid.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: u64,
    end: u64,
    writable: bool,
}

impl Extent {
    #[inline(always)]
    fn holds(&self, access: &Range<u64>) -> bool {
        self.start <= access.start && access.end <= self.end
    }
}

/// The extent of a region whose size is known.
fn sized(region: &Region) -> Option<Extent> {
    let Region { start, writable, .. } = *region;
    Some(Extent { start, end: start.saturating_add(region.bytes?), writable })
}

/// The process's readable mappings, in order. Those of the kernel and of devices are left out,
/// since reading them can raise a signal.
fn mappings() -> Result<Vec<Extent>> {
    let maps = std::fs::read("/proc/self/maps").map_err(|error| {
        Error::unsupported(format_args!("raw pointers without /proc/self/maps ({error})"))
    })?;
    let mapping = |line: &str| {
        let mut fields = line.split_whitespace();
        let ((start, end), rights) = (fields.next()?.split_once('-')?, fields.next()?);
        let path = fields.nth(3).unwrap_or_default();
        let is_memory = ["/dev/shm/", "/dev/zero"].iter().any(|name| path.starts_with(name));
        let special = path.starts_with("[v") || (path.starts_with("/dev/") && !is_memory);
        (rights.starts_with('r') && !special).then_some(Extent {
            start: u64::from_str_radix(start, 16).ok()?,
            end: u64::from_str_radix(end, 16).ok()?,
            writable: rights.starts_with("rw"),
        })
    };
    Ok(String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect())
}

/// The mappings that no gap separates from `address`.
fn around(mappings: &[Extent], address: u64) -> &[Extent] {
    if address == MemoryRegion::ANYWHERE {
        return mappings;
    }
    let mut runs = mappings.chunk_by(|a, b| a.end == b.start);
    runs.find(|run| run.iter().any(|m| (m.start..m.end).contains(&address))).unwrap_or_default()
}

pub struct GlobalMemory<'a> {
    regions: &'a [Region<'a>],
    /// The sized region that the last access fell in.
    recent: Extent,
    /// The memory around the raw pointers, found at the first need.
    unbounded: Option<Vec<Extent>>,
    /// Whether some tensor has gaps, and no raw pointer could account for an access there.
    pub has_gaps: bool,
}

impl<'a> GlobalMemory<'a> {
    pub fn new(regions: &'a [Region<'a>]) -> Self {
        let has_gaps = regions.iter().any(|region| region.elements.is_some_and(Elements::has_gaps))
            && regions.iter().all(|region| region.bytes.is_some());
        GlobalMemory { regions, recent: Extent::default(), unbounded: None, has_gaps }
    }

    /// Where an address would be if its argument, which the CPU's allocator may have aligned to
    /// only 16 bytes, started in the first half of a sector.
    pub fn as_on_gpu(&self, address: u64) -> u64 {
        let region = self.regions.iter().find(|region| region.contains(address));
        address - region.map_or(0, |region| region.start & 16)
    }

    /// Whether an address is within some arguments, but in none of their elements.
    fn is_gap(&self, address: u64) -> bool {
        let mut around = self.regions.iter().filter(|it| it.contains(address)).peekable();
        around.peek().is_some()
            && around.all(|it| it.elements.is_some_and(|all| all.is_gap(address - it.start)))
    }

    /// Fails if an access falls between the elements of a tensor. A read may hang over an edge.
    pub fn check_gaps(&self, address: u64, bytes: usize, write: bool) -> Result<()> {
        let mut ends = [address, address.wrapping_add(bytes as u64 - 1)].into_iter();
        let gap = match write {
            true => ends.find(|&end| self.is_gap(end)),
            false => ends.all(|end| self.is_gap(end)).then_some(address),
        };
        let problem = "reaches between the elements of a tensor";
        gap.map_or(Ok(()), |gap| Err(self.refuse(ErrorKind::OutOfBounds, problem, gap)))
    }

    /// Succeeds only if the process can make this aligned access, and the kernel may.
    #[inline(always)]
    pub fn check(&mut self, address: u64, bytes: usize, write: bool) -> Result<()> {
        match address.checked_add(bytes as u64).map(|end| address..end) {
            Some(access) if self.recent.holds(&access) && (self.recent.writable || !write) => {
                Ok(())
            }
            Some(access) => self.search(access, write),
            None => Err(self.refuse(ErrorKind::OutOfBounds, "is outside every argument", address)),
        }
    }

    fn search(&mut self, access: Range<u64>, write: bool) -> Result<()> {
        // Arguments can overlap, so one that is read-only does not settle the matter.
        let mut read_only = false;
        for extent in self.regions.iter().filter_map(sized).filter(|e| e.holds(&access)) {
            if extent.writable || !write {
                self.recent = extent;
                return Ok(());
            }
            read_only = true;
        }
        // A writable raw pointer reaches into a read-only argument only if it points into it.
        let aliased = |raw: &Region| {
            let mut holders = self.regions.iter().filter_map(sized).filter(|e| e.holds(&access));
            raw.bytes.is_none() && holders.any(|e| (e.start..e.end).contains(&raw.start))
        };
        if !read_only || self.regions.iter().any(aliased) {
            for extent in self.unbounded()?.iter().filter(|extent| extent.holds(&access)) {
                if extent.writable || !write {
                    return Ok(());
                }
                read_only = true;
            }
        }
        Err(match read_only {
            true => self.refuse(ErrorKind::ReadOnly, "is in read-only memory", access.start),
            false => self.refuse(ErrorKind::OutOfBounds, "is outside every argument", access.start),
        })
    }

    fn unbounded(&mut self) -> Result<&[Extent]> {
        if self.unbounded.is_none() {
            let raw: Vec<_> = self.regions.iter().filter(|region| region.bytes.is_none()).collect();
            let mappings = if raw.is_empty() { Vec::new() } else { mappings()? };
            let extents = raw.iter().flat_map(|region| {
                let limited = |m: &Extent| Extent { writable: m.writable && region.writable, ..*m };
                around(&mappings, region.start).iter().map(limited)
            });
            self.unbounded = Some(extents.collect());
        }
        Ok(self.unbounded.as_deref().unwrap_or_default())
    }

    /// An error that places an address relative to the nearest argument.
    #[cold]
    pub fn refuse(&self, kind: ErrorKind, problem: &str, address: u64) -> Error {
        let end = |region: &Region| region.start.saturating_add(region.bytes.unwrap_or(0));
        let distance = |region: &&Region| match address.checked_sub(end(region)) {
            Some(past) => past.saturating_add(1),
            None => region.start.saturating_sub(address),
        };
        let Some(region) = self.regions.iter().min_by_key(distance) else {
            return Error::new(kind, format!("{problem}: the launch was given no memory"));
        };
        let place = match (address.checked_sub(region.start), region.bytes) {
            (None, _) => format!("{} bytes before", region.start - address),
            (Some(offset), Some(bytes)) if offset >= bytes => {
                format!("{} bytes past the end of", offset - bytes)
            }
            (Some(offset), _) => format!("at byte {offset} of"),
        };
        let size = region.bytes.map_or("a raw pointer".into(), |bytes| format!("{bytes} bytes"));
        let index = region.elements.map(|elements| format!(", at {}", elements.describe(address)));
        let (name, index) = (region.name, index.unwrap_or_default());
        Error::new(kind, format!("{problem}: it starts {place} `{name}` ({size}){index}"))
    }
}
