//! Loaded modules and their kernels.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::context::Context;
use crate::decode::{self, Data, Listing};
use crate::device::{self, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::launch::{self, Launch, Param};
use crate::program::Program;
use crate::region::Region;
use crate::{cooperative, exec, syntax};

struct Loaded {
    target: Target,
    listing: Listing,
    programs: Vec<Program>,
    /// Absent if the module has no variables; its kernels can then run on many threads at once.
    data: Option<Mutex<Data>>,
}

/// Decoded PTX. Clones share the module's `.global` variables.
#[derive(Clone)]
pub struct Module(Arc<Loaded>);

impl Module {
    /// Parses and decodes a module. Whatever the simulator does not run is refused here, by name.
    pub fn parse(ptx: &str) -> Result<Module> {
        let mut source = syntax::parse(ptx)?;
        let listing = Listing { text: ptx.into(), files: std::mem::take(&mut source.files) };
        let (data, programs) = decode::decode(&source, &listing)?;
        let data = (data.global.len() + data.constant.len() > 0).then(|| Mutex::new(data));
        Ok(Module(Arc::new(Loaded { target: source.target, listing, programs, data })))
    }

    /// The kernels, in the order of the text.
    pub fn kernels(&self) -> impl Iterator<Item = Kernel> {
        (0..self.0.programs.len()).map(|index| Kernel { module: self.clone(), index })
    }

    /// The kernel with this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.kernels().find(|kernel| kernel.name() == name).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("the module has no kernel `{name}`"))
        })
    }

    /// The compute capability of the device that runs the module on this thread.
    pub(crate) fn capability(&self) -> Result<u32> {
        self.0.target.device()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.kernels()).finish()
    }
}

/// An `.entry` of a [`Module`].
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    index: usize,
}

impl Kernel {
    /// The name in the PTX text.
    pub fn name(&self) -> &str {
        &self.program().name
    }

    /// Runs the kernel to its end or its first fault. It may touch only `memory`.
    ///
    /// Shared memory and clusters are limited by the architecture alone: the attributes that the
    /// driver wants above 48 KB and 8 blocks are a matter of the C interface.
    pub fn launch(&self, launch: &Launch, params: &[Param], memory: &[Region]) -> Result<()> {
        let (module, program) = (&*self.module.0, self.program());
        let launch = &launch.for_program(program);
        let checked = || {
            launch.check(program, self.module.capability()?)?;
            cooperative::check(launch, program, self.module.capability()?)?;
            Ok((launch::pack(params, program)?, launch.limit()?, launch.wants_checks()?))
        };
        let (params, limit, is_checked) = checked().map_err(|error| self.cannot_launch(error))?;
        device::record_launch(*launch);
        let mut locked =
            module.data.as_ref().map(|data| data.lock().unwrap_or_else(PoisonError::into_inner));
        let mut empty = Data::default();
        let mut workspace = cooperative::WORKSPACE;
        let workspace =
            launch.is_cooperative.then(|| Region::new("the grid's workspace", &mut workspace));
        let memory = [memory, workspace.as_slice()].concat();
        let memory =
            exec::Memory::new(&memory, params, locked.as_deref_mut().unwrap_or(&mut empty));
        let _kept = crate::KeepSubnormals::new();
        let workspace = workspace.map_or(0, |it| it.address());
        let context = Context { program, listing: &module.listing, launch, workspace, cluster: 0 };
        exec::run(context, limit, is_checked, memory)
    }

    pub(crate) fn cannot_launch(&self, error: Error) -> Error {
        error.at(format_args!("cannot launch kernel `{}`", self.name()))
    }

    pub(crate) fn program(&self) -> &Program {
        &self.module.0.programs[self.index]
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}
