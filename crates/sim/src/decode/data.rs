//! The layout of variables, and the initial contents of a module's memory.

use rustc_hash::FxHashMap;

use super::indirect::defined;
use crate::error::{Error, Result, ensure};
use crate::float::{Format, Rounding};
use crate::syntax::{Operand, Source, Statement, Variable};
use crate::types::{MODULE_DATA, ORIGIN, Space, Type};

const MAX_GLOBAL: u64 = 256 << 20;
const MAX_CONST: u64 = 64 << 10;

/// A module's `.global` and `.const` variables.
#[derive(Default)]
pub struct Data {
    pub global: Vec<u8>,
    pub constant: Vec<u8>,
}

/// The address of each of those variables in its space, by the place of its name in the text.
pub type Addresses = FxHashMap<usize, u64>;

pub fn key(variable: &Variable) -> usize {
    variable.name.as_ptr().addr()
}

/// Appends a variable to a space that has `size` bytes so far, and returns its address.
pub fn place(size: &mut u64, variable: &Variable, limit: u64, what: &str) -> Result<u64> {
    let address = (ORIGIN + *size).next_multiple_of(variable.align);
    *size = (address - ORIGIN).saturating_add(variable.bytes());
    ensure!(*size <= limit, invalid, "`{}` exceeds the {limit} bytes of {what}", variable.name);
    Ok(address)
}

/// The bits of a number that is written where a `ty` is wanted.
pub fn immediate(operand: &Operand, ty: Type) -> Option<u64> {
    let format = ty.format().unwrap_or(if ty.bits == 64 { Format::F64 } else { Format::F32 });
    Some(match *operand {
        Operand::Int(x) if ty == Type::PRED => (x != 0).into(),
        Operand::Int(x) if ty.format().is_none() => x as u64,
        Operand::Single(bits) if ty.bits == 32 => bits.into(),
        Operand::Single(bits) => format.encode(f32::from_bits(bits).into(), Rounding::NearestEven),
        Operand::Double(x) => format.encode(x, Rounding::NearestEven),
        _ => return None,
    })
}

pub fn lay_out<'a>(source: &'a Source<'a>) -> Result<(Data, Addresses)> {
    let mut variables: Vec<_> = source.variables.iter().collect();
    let mut named = FxHashMap::default();
    for (function, address) in defined(source) {
        named.insert(function.name, (Space::Generic, address));
        function.visit(&mut |statement| {
            if let Statement::Declare(variable) = statement {
                variables.push(variable);
            }
        });
    }
    let (mut data, mut addresses) = (Data::default(), Addresses::default());
    for variable in variables {
        let (bytes, space, base, limit, what) = match variable.space {
            _ if variable.is_extern => continue,
            Some(space @ Space::Global) => {
                (&mut data.global, space, MODULE_DATA, MAX_GLOBAL, "global variables")
            }
            Some(space @ Space::Const) => (&mut data.constant, space, 0, MAX_CONST, "constants"),
            _ => continue,
        };
        let mut size = bytes.len() as u64;
        let address =
            place(&mut size, variable, limit, what).map_err(|e| e.at_line(variable.line))?;
        bytes.resize(size as usize, 0);
        addresses.insert(key(variable), base + address);
        named.insert(variable.name, (space, base + address));
        for (index, value) in &variable.init {
            let bits = match *value {
                Operand::Name { name, offset, .. } => {
                    named.get(name).map(|(_, at)| at.wrapping_add_signed(offset))
                }
                Operand::Generic(name, offset) => named
                    .get(name)
                    .map(|(space, at)| (space.window() + at).wrapping_add_signed(offset)),
                _ => immediate(value, variable.ty),
            };
            let bits = bits.ok_or_else(|| {
                Error::unsupported(format_args!("the initialiser of `{}`", variable.name))
                    .at_line(variable.line)
            })?;
            let width = variable.ty.bytes();
            let start = (address - ORIGIN) as usize + *index as usize * width;
            bytes[start..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
        }
    }
    Ok((data, addresses))
}
