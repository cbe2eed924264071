//! The instructions that change a tensor map, and reading one.

use super::memory::{Access, Memory};
use super::warp::Warp;
use crate::error::{Error, Result};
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

fn write_map(access: Access, map: &TensorMap, memory: &mut Memory) -> Result<()> {
    memory.write(access, map.encode().map(u64::to_le_bytes).as_flattened())
}

impl Warp {
    /// Global memory is excused from the alignment of 128 bytes, which the CPU's tensors lack.
    fn map_at(&self, address: &Address, lane: usize) -> Access {
        let access = self.access(address, lane, 64);
        if access.space == Space::Shared { self.access(address, lane, 128).own() } else { access }
    }

    /// `tensormap.replace`.
    pub fn replace(
        &self,
        address: &Address,
        (field, value): (Field, u64),
        lane: usize,
        memory: &mut Memory,
    ) -> Result<()> {
        let access = self.map_at(address, lane);
        let mut map = read_map(access, memory)?;
        if map.corners.is_some() {
            return Err(Error::illegal(
                "`tensormap.replace.tile` cannot change an im2col tensor map",
            ));
        }
        let broken = |rule: &str| Err(Error::illegal(format!("{value:#x} is not {rule}")));
        match field {
            Field::Address if value % 16 != 0 => return broken("aligned to 16 bytes"),
            Field::Address => map.address = value,
            Field::Extent(i) | Field::Stride(i) if i >= map.rank => {}
            Field::Extent(i) => map.extents[i] = u64::from(value as u32),
            Field::Stride(_) if value % 16 != 0 || value >> 40 != 0 => {
                return broken("a multiple of 16 below 2^40");
            }
            Field::Stride(i) => map.strides[i] = value,
        }
        write_map(access, &map, memory)
    }

    /// `tensormap.cp_fenceproxy`.
    pub fn copy_tensor_map(
        &self,
        [to, from]: &[Address; 2],
        lane: usize,
        memory: &mut Memory,
    ) -> Result<()> {
        let map = read_map(self.map_at(from, lane), memory)?;
        write_map(self.map_at(to, lane), &map, memory)
    }
}
