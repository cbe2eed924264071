//! The instructions that change a tensor map, and reading one.

use super::memory::{Access, Memory};
use super::thread::Thread;
use crate::error::{Error, Result, ensure};
use crate::program::{Address, Field};
use crate::tensor_map::TensorMap;
use crate::types::Space;

pub fn read_map(access: Access, memory: &mut Memory) -> Result<TensorMap> {
    let mut words = [[0; 8]; 16];
    memory.read(access, words.as_flattened_mut()).map_err(|e| e.at("the tensor map"))?;
    TensorMap::decode(&words.map(u64::from_le_bytes)).ok_or_else(|| {
        Error::illegal("the tensor map was not made by the simulator's cuTensorMapEncodeTiled")
    })
}

impl Thread<'_, '_> {
    /// Global memory is excused from the alignment of 128 bytes, which the CPU's tensors lack.
    fn map_at(&self, address: &Address) -> Access {
        let access = self.access(address, 64);
        if access.space == Space::Shared { self.access(address, 128).own() } else { access }
    }

    fn write_map(&mut self, address: &Address, map: &TensorMap) -> Result<()> {
        self.memory.write(self.map_at(address), map.encode().map(u64::to_le_bytes).as_flattened())
    }

    /// `tensormap.replace`.
    pub fn replace(&mut self, address: &Address, field: Field, value: u64) -> Result<()> {
        let mut map = read_map(self.map_at(address), self.memory)?;
        let is_tiled = map.corners.is_none();
        ensure!(is_tiled, illegal, "`tensormap.replace.tile` cannot change an im2col tensor map");
        let broken = |rule: &str| Err(Error::illegal(format!("{value:#x} is not {rule}")));
        match field {
            Field::Address if !value.is_multiple_of(16) => return broken("aligned to 16 bytes"),
            Field::Address => map.address = value,
            Field::Extent(i) | Field::Stride(i) if i >= map.rank => {}
            Field::Extent(i) => map.extents[i] = u64::from(value as u32),
            Field::Stride(_) if !value.is_multiple_of(16) || value >> 40 != 0 => {
                return broken("a multiple of 16 below 2^40");
            }
            Field::Stride(i) => map.strides[i] = value,
        }
        self.write_map(address, &map)
    }

    /// `tensormap.cp_fenceproxy`.
    pub fn copy_tensor_map(&mut self, [to, from]: &[Address; 2]) -> Result<()> {
        let map = read_map(self.map_at(from), self.memory)?;
        self.write_map(to, &map)
    }
}
