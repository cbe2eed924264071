//! A PTX simulator that stands in for the CUDA driver.
//!
//! It sees PTX text and nothing else, and runs it on the calling thread, on the process's own
//! memory. A bundle's host code reaches it through [`ferrocute_sim_lookup`]; tests can also launch
//! a kernel directly:
//!
//! ```
//! use ferrocute_sim::{Launch, Module, Region};
//!
//! let module = Module::parse(
//!     ".version 7.0 .target sm_80 .address_size 64
//!      .entry fill(.param .u64 out) {
//!          .reg .b32 i; .reg .b64 p;
//!          ld.param.u64 p, [out];
//!          mov.u32 i, %tid.x;
//!          mad.wide.u32 p, i, 4, p;
//!          st.global.u32 [p], i;
//!      }",
//! )?;
//! let mut values = [0u32; 4];
//! let out = Region::new("out", &mut values);
//! module.kernel("fill")?.launch(&Launch::new([1, 1, 1], [4, 1, 1]), &[(&out).into()], &[out])?;
//! assert_eq!(values, [0, 1, 2, 3]);
//! # Ok::<(), ferrocute_sim::Error>(())
//! ```

mod check;
mod context;
mod cooperative;
mod decode;
mod device;
mod driver;
mod elements;
mod error;
mod exec;
mod float;
mod interrupt;
mod launch;
mod module;
mod numbers;
mod output;
mod preset;
mod program;
mod region;
mod report;
mod subnormals;
mod syntax;
mod tensor_map;
mod types;

pub use device::{
    DEVICE_COUNT, LaunchRecord, SimulateGuard, current_device, is_enabled, last_launch,
    launch_count, load_count, set_compute_capability, set_current_device, set_multiprocessor_count,
    simulate,
};
pub use driver::{fail_next, ferrocute_sim_lookup};
pub use error::{Error, ErrorKind};
pub use interrupt::set_interrupt_hook;
pub use launch::{Launch, Param};
pub use module::{Kernel, Module};
pub use output::capture_output;
pub use region::Region;
pub use report::{LineTraffic, MemoryRecording, MemoryReport, record_memory};
pub use subnormals::KeepSubnormals;
