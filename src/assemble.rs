//! From kernels to machine code, with the assembler in the loop.
//!
//! Only `ptxas` knows how many registers a kernel needs. Where its report shows spills, or that a
//! few registers fewer would fit one more block on a multiprocessor, the kernel is placed again
//! and the better result is kept. Where the estimate of the register pressure predicts that second
//! run, it starts beside the first, which saves time and changes no result.

use ferrocute_ir::{Arch, Diagnostic, Kernel, Module, Rematerialization};
use ferrocute_ptx::{Assembler, Assembly, Cubin, Options, Resources};

/// The most blocks on a multiprocessor that are asked for, for a kernel with a loop. With more, one
/// block gains a few percent at most, and a second run doubles the time to compile.
const MAX_BLOCKS: u32 = 3;
/// The most blocks that are asked for, for a kernel with no loop. It is quick to assemble, and
/// only other blocks can hide the latency of its loads. A tighter bound mostly makes it spill.
const MAX_BLOCKS_WITHOUT_LOOPS: u32 = 6;
/// One more block is asked for only if that takes at most one register in this many.
const NEAR: u32 = 8;

/// The PTX of a module's kernels, and the run of `ptxas` on it if there is an assembler.
pub(crate) struct Started<'a> {
    module: &'a Module,
    arch: Arch,
    kernels: Vec<Kernel>,
    ptx: String,
    run: Option<(&'a Assembler, &'a Options, Assembly)>,
    /// The PTX that the second run is expected to get, and that run.
    predicted: Option<(String, Assembly)>,
}

impl<'a> Started<'a> {
    /// Places the kernels and writes their PTX.
    pub(crate) fn emit(module: &'a Module, arch: Arch) -> Result<Self, Diagnostic> {
        let place = |kernel: &Kernel| kernel.placed(Rematerialization::UnderPressure);
        let kernels: Vec<_> = module.kernels.iter().map(place).collect();
        let ptx = ferrocute_ptx::emit(&kernels, arch)?;
        Ok(Started { module, arch, ptx, kernels, run: None, predicted: None })
    }

    /// Starts `ptxas` in another process.
    pub(crate) fn assemble(
        &mut self,
        assembler: &'a Assembler,
        options: &'a Options,
    ) -> Result<(), Diagnostic> {
        let Started { module, arch, .. } = *self;
        self.run = Some((assembler, options, assembler.start(&self.ptx, arch, options)?));
        let others = self.kernels.iter().enumerate().map(|(index, placed)| {
            let fitting = fitting_blocks(module, index, arch, options).filter(|&it| it > 1)?;
            with_one_more_block(&module.kernels[index], placed.register_pressure(), fitting)
        });
        let others: Vec<_> = others.collect();
        if others.iter().any(Option::is_some) {
            let ptx = ferrocute_ptx::emit(&chosen(&others, &self.kernels), arch)?;
            let assembly = assembler.start(&ptx, arch, options)?;
            self.predicted = Some((ptx, assembly));
        }
        Ok(())
    }

    /// Waits for the assembler, and gives the PTX and the machine code of the best placement.
    pub(crate) fn finish(self) -> Result<(String, Option<Cubin>), Diagnostic> {
        let Started { module, arch, kernels: first, ptx, run, mut predicted } = self;
        let Some((assembler, options, assembly)) = run else { return Ok((ptx, None)) };
        let cubin = assembly.wait()?;
        let mut build = |others: &[Option<Kernel>]| {
            let ptx = ferrocute_ptx::emit(&chosen(others, &first), arch)?;
            let cubin = match predicted.take().filter(|it| it.0 == ptx) {
                Some((_, assembly)) => assembly.wait(),
                None => assembler.assemble(&ptx, arch, options),
            };
            cubin.map(|cubin| (ptx, cubin))
        };
        let others = first.iter().enumerate().map(|(index, placed)| {
            let used = cubin.kernel(&placed.name)?;
            let kernel = &module.kernels[index];
            let fitting = fitting_blocks(module, index, arch, options);
            match used.spill_store_bytes {
                0 => with_one_more_block(kernel, used.registers, fitting?),
                _ => with_less_pressure(kernel, placed, used, fitting),
            }
        });
        let mut others: Vec<_> = others.collect();
        if others.iter().all(Option::is_none) {
            return Ok((ptx, Some(cubin)));
        }
        // A tighter bound can leave too few registers for a `wgmma`, or serialize it.
        let is_sound = |it: &(String, Cubin)| it.1.warnings.len() <= cubin.warnings.len();
        let Some(mut second) = build(&others).ok().filter(is_sound) else {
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
            second = build(&others)?;
        }
        Ok((second.0, Some(second.1)))
    }
}

/// The other placement of each kernel that has one, and else its first.
fn chosen(others: &[Option<Kernel>], first: &[Kernel]) -> Vec<Kernel> {
    others.iter().zip(first).map(|(other, first)| other.as_ref().unwrap_or(first).clone()).collect()
}

/// How many blocks of a kernel its threads and shared memory allow on a multiprocessor. `None` if
/// that is not known, or if its author set a bound or a count of registers, which then stands.
fn fitting_blocks(module: &Module, index: usize, arch: Arch, options: &Options) -> Option<u32> {
    let kernel = &module.kernels[index];
    let threads = kernel.block?.iter().product::<u32>().next_multiple_of(32);
    let blocks = arch.resident_blocks(threads, module.shared_bytes(index)?);
    // The user's own arguments, such as `--maxrregcount`, may set the registers.
    let is_free = kernel.min_blocks.is_none() && options.arguments.is_empty();
    (is_free && !kernel.sets_registers()).then_some(blocks)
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
fn with_one_more_block(kernel: &Kernel, registers: u32, fitting: u32) -> Option<Kernel> {
    let most = if kernel.has_loop() { MAX_BLOCKS } else { MAX_BLOCKS_WITHOUT_LOOPS };
    let blocks = (2..=fitting.min(most)).find(|&it| kernel.registers_for(it) < registers)?;
    let is_near = registers - kernel.registers_for(blocks) <= registers / NEAR;
    is_near.then(|| {
        let bounded = Kernel { min_blocks: Some(blocks), ..kernel.clone() };
        bounded.placed(Rematerialization::UnderPressure)
    })
}
