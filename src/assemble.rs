//! From kernels to machine code, with the assembler in the loop.
//!
//! Only `ptxas` knows how many registers a kernel needs. Where its report shows spills, or that a
//! few registers fewer would fit one more block on a multiprocessor, the kernel is placed again
//! and the better result is kept.

use ferrocute_ir::{Arch, Diagnostic, Kernel, Module, Rematerialization};
use ferrocute_ptx::{Assembler, Assembly, Cubin, Options, Resources};

/// One more block is asked for only if the kernel has fewer blocks than this on a multiprocessor.
/// With more, one block gains a few percent at most, and a second run doubles the time to compile.
const MAX_BLOCKS: u32 = 3;
/// One more block is asked for only if that takes at most one register in this many.
const NEAR: u32 = 8;

/// The PTX of a module's kernels, and the run of `ptxas` on it if there is an assembler.
pub(crate) struct Started<'a> {
    module: &'a Module,
    arch: Arch,
    kernels: Vec<Kernel>,
    ptx: String,
    run: Option<(&'a Assembler, &'a Options, Assembly)>,
}

impl<'a> Started<'a> {
    /// Places the kernels and writes their PTX.
    pub(crate) fn emit(module: &'a Module, arch: Arch) -> Result<Self, Diagnostic> {
        let place = |kernel: &Kernel| kernel.placed(Rematerialization::UnderPressure);
        let kernels: Vec<_> = module.kernels.iter().map(place).collect();
        Ok(Started { module, arch, ptx: ferrocute_ptx::emit(&kernels, arch)?, kernels, run: None })
    }

    /// Starts `ptxas` in another process.
    pub(crate) fn assemble(
        &mut self,
        assembler: &'a Assembler,
        options: &'a Options,
    ) -> Result<(), Diagnostic> {
        self.run = Some((assembler, options, assembler.start(&self.ptx, self.arch, options)?));
        Ok(())
    }

    /// Waits for the assembler, and gives the PTX and the machine code of the best placement.
    pub(crate) fn finish(self) -> Result<(String, Option<Cubin>), Diagnostic> {
        let Started { module, arch, kernels: first, ptx, run } = self;
        let Some((assembler, options, assembly)) = run else { return Ok((ptx, None)) };
        let cubin = assembly.wait()?;
        let build = |kernels: &[Kernel]| {
            let ptx = ferrocute_ptx::emit(kernels, arch)?;
            assembler.assemble(&ptx, arch, options).map(|cubin| (ptx, cubin))
        };
        // The user's own arguments, such as `--maxrregcount`, may set the registers.
        let may_limit = options.arguments.is_empty();
        let others = first.iter().enumerate().map(|(index, placed)| {
            let used = cubin.kernel(&placed.name)?;
            let kernel = &module.kernels[index];
            let fitting = fitting_blocks(module, index, arch).filter(|_| may_limit);
            match used.spill_store_bytes {
                0 => with_one_more_block(kernel, used, fitting?),
                _ => with_less_pressure(kernel, placed, used, fitting),
            }
        });
        let mut others: Vec<_> = others.collect();
        let chosen = |others: &[Option<Kernel>]| -> Vec<_> {
            let pairs = others.iter().zip(&first);
            pairs.map(|(other, first)| other.as_ref().unwrap_or(first).clone()).collect()
        };
        if others.iter().all(Option::is_none) {
            return Ok((ptx, Some(cubin)));
        }
        // A tighter bound can leave too few registers for a `wgmma`, or serialize it.
        let is_sound = |it: &(String, Cubin)| it.1.warnings.len() <= cubin.warnings.len();
        let Some(mut second) = build(&chosen(&others)).ok().filter(is_sound) else {
            return Ok((ptx, Some(cubin)));
        };
        let mut has_dropped = false;
        for other in &mut others {
            let spills = |cubin: &Cubin, kernel: &Kernel| {
                cubin.kernel(&kernel.name).map_or(0, |it| it.spill_store_bytes)
            };
            let is_worse = |it: &mut Kernel| spills(&second.1, it) >= spills(&cubin, it).max(1);
            has_dropped |= other.take_if(is_worse).is_some();
        }
        if others.iter().all(Option::is_none) {
            second = (ptx, cubin);
        } else if has_dropped {
            second = build(&chosen(&others))?;
        }
        Ok((second.0, Some(second.1)))
    }
}

/// How many blocks of a kernel its threads and shared memory allow on a multiprocessor. `None` if
/// that is not known, or if its author set a bound or a count of registers, which then stands.
fn fitting_blocks(module: &Module, index: usize, arch: Arch) -> Option<u32> {
    let kernel = &module.kernels[index];
    let threads = kernel.block?.iter().product::<u32>().next_multiple_of(32);
    let blocks = arch.resident_blocks(threads, module.shared_bytes(index)?);
    (kernel.min_blocks.is_none() && !kernel.sets_registers()).then_some(blocks)
}

/// A placement of a kernel that spills, if it has fewer live registers than the first. `ptxas` may
/// have spilled to fit more blocks, so this one is bound to as many.
fn with_less_pressure(
    kernel: &Kernel,
    first: &Kernel,
    used: &Resources,
    fitting: Option<u32>,
) -> Option<Kernel> {
    let fits = |&blocks: &u32| kernel.registers_for(blocks) >= used.registers;
    let limited = (2..=fitting.unwrap_or(0)).rfind(fits);
    let bounded = Kernel { min_blocks: limited.or(kernel.min_blocks), ..kernel.clone() };
    let second = bounded.placed(Rematerialization::Everywhere);
    (second.register_pressure() < first.register_pressure()).then_some(second)
}

/// The kernel with launch bounds for one more block on each multiprocessor, if only a few registers
/// stand in the way.
fn with_one_more_block(kernel: &Kernel, used: &Resources, fitting: u32) -> Option<Kernel> {
    let is_short = |&blocks: &u32| kernel.registers_for(blocks) < used.registers;
    let blocks = (2..=fitting.min(MAX_BLOCKS)).find(is_short)?;
    let is_near = used.registers - kernel.registers_for(blocks) <= used.registers / NEAR;
    is_near.then(|| {
        let bounded = Kernel { min_blocks: Some(blocks), ..kernel.clone() };
        bounded.placed(Rematerialization::UnderPressure)
    })
}
