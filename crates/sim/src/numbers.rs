//! Parameters from numbers that have no width of their own, as Python's have none.

use crate::error::{Error, Result, ensure};
use crate::float::{Format, Rounding};
use crate::launch::Param;
use crate::module::Kernel;
use crate::types::{Class, Type};

impl Kernel {
    fn scalar_type(&self, index: usize) -> Result<Type> {
        let types = &self.program().param_types;
        match types.get(index) {
            Some(&Some(ty)) if !ty.packed => Ok(ty),
            Some(_) => {
                Err(Error::refused(format!("parameter {index} is not one number; give its bytes")))
            }
            None => Err(Error::refused(format!("the kernel takes {} parameters", types.len()))),
        }
    }

    /// An integer as the parameter at `index`. It may be signed or not, since compilers declare
    /// both as unsigned.
    pub fn integer(&self, index: usize, value: i128) -> Result<Param> {
        let ty = self.scalar_type(index)?;
        if ty.format().is_some() {
            return self.float(index, value as f64);
        }
        let range = -1 << (ty.bits - 1)..1 << ty.bits;
        ensure!(range.contains(&value), refused, "{value} does not fit in {} bits", ty.bits);
        Ok(value.to_le_bytes()[..ty.bytes()].into())
    }

    /// A float as the parameter at `index`, rounded to its type.
    pub fn float(&self, index: usize, value: f64) -> Result<Param> {
        let ty = self.scalar_type(index)?;
        let format = match (ty.class, ty.bits) {
            (Class::Float(format), _) => format,
            (Class::Bits, 32) => Format::F32,
            (Class::Bits, 64) => Format::F64,
            _ => return Err(Error::refused(format!("parameter {index} is not a float"))),
        };
        Ok(format.encode(value, Rounding::NearestEven).to_le_bytes()[..ty.bytes()].into())
    }
}
