//! Reads the modifiers and operands of one instruction.
//!
//! A decoder takes the modifiers that it understands. One that is left over refuses the
//! instruction, so no modifier is ever ignored by accident.

use super::scope::Symbol;
use super::{Builder, data};
use crate::error::{Error, Result, ensure};
use crate::preset::Preset;
use crate::program::{Address, LANES, Op, Purpose, Reg, Row, Step};
use crate::syntax::{Instruction, Operand};
use crate::types::{Space, Type};

/// Computes one lane's result from its four sources.
pub trait LaneFn: Fn([u64; 4]) -> u64 + Copy + Send + Sync + 'static {}
impl<F: Fn([u64; 4]) -> u64 + Copy + Send + Sync + 'static> LaneFn for F {}

pub struct Decoder<'b, 'a> {
    pub builder: &'b mut Builder<'a>,
    pub instruction: &'a Instruction<'a>,
    /// The predicate of what is appended, and the value that it must have.
    pub guard: Option<(Reg, bool)>,
    modifiers: Vec<&'a str>,
    operands: std::slice::Iter<'a, Operand<'a>>,
    /// These run before `op`.
    pub steps: Vec<Step>,
    op: Option<Op>,
    temporaries: u32,
}

impl<'b, 'a> Decoder<'b, 'a> {
    pub fn new(builder: &'b mut Builder<'a>, instruction: &'a Instruction<'a>) -> Self {
        Decoder {
            builder,
            instruction,
            guard: None,
            modifiers: instruction.modifiers.clone(),
            operands: instruction.operands.iter(),
            steps: Vec::new(),
            op: None,
            temporaries: 0,
        }
    }

    pub fn opcode(&self) -> &'a str {
        self.instruction.opcode
    }

    pub fn unsupported(&self) -> Error {
        let name = [&[self.opcode()], &self.instruction.modifiers[..]].concat().join(".");
        Error::unsupported(format_args!("the instruction `{name}`"))
    }

    pub fn require(&self, condition: bool) -> Result<()> {
        if condition { Ok(()) } else { Err(self.unsupported()) }
    }

    /// Takes the first modifier that `read` understands.
    pub fn take<T>(&mut self, read: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (i, value) =
            self.modifiers.iter().enumerate().find_map(|(i, m)| Some((i, read(m)?)))?;
        self.modifiers.remove(i);
        Some(value)
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take(|modifier| names.contains(&modifier).then_some(modifier))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|modifier| choices.iter().find(|(name, _)| *name == modifier).map(|c| c.1))
    }

    /// Takes one of these modifiers, which the instruction must have.
    pub fn required(&mut self, names: &[&str]) -> Result<&'a str> {
        self.one_of(names).ok_or_else(|| self.unsupported())
    }

    /// Takes one of these modifiers, which the instruction must have, and gives its meaning.
    pub fn mode<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.choice(choices).ok_or_else(|| self.unsupported())
    }

    /// Takes all these modifiers, which the instruction must have.
    pub fn flags(&mut self, names: &[&str]) -> Result<()> {
        names.iter().try_for_each(|name| self.required(&[name]).map(drop))
    }

    /// Takes modifiers that make no difference to the simulator.
    pub fn ignore(&mut self, matches: impl Fn(&str) -> bool) {
        self.modifiers.retain(|modifier| !matches(modifier));
    }

    pub fn ty(&mut self) -> Result<Type> {
        self.take(Type::from_name).ok_or_else(|| self.unsupported())
    }

    pub fn remaining(&self) -> &'a [Operand<'a>] {
        self.operands.as_slice()
    }

    pub fn next(&mut self) -> Result<&'a Operand<'a>> {
        self.operands.next().ok_or_else(|| Error::invalid("an operand is missing"))
    }

    pub fn read_guard(&mut self) -> Result<()> {
        self.guard = match &self.instruction.guard {
            None => None,
            Some(Operand::Not(guard)) => Some((self.read(guard, Type::PRED)?, false)),
            Some(guard) => Some((self.read(guard, Type::PRED)?, true)),
        };
        Ok(())
    }

    /// The register that an operand names, if it names a scalar one, and its type.
    pub fn register(&mut self, operand: &'a Operand<'a>) -> Result<Option<(Reg, Type)>> {
        let Operand::Name { name, component, .. } = *operand else { return Ok(None) };
        let Some(Symbol::Register(first, ty, length)) = self.builder.find(name)? else {
            return Ok(None);
        };
        let index = match (component, length) {
            (None, 1) => 0,
            (Some("x" | "r"), 2..) => 0,
            (Some("y" | "g"), 2..) => 1,
            (Some("z" | "b"), 4) => 2,
            (Some("w" | "a"), 4) => 3,
            _ => return Err(Error::invalid(format!("`{name}` is not used as it is declared"))),
        };
        Ok(Some((Reg(first.0 + index), ty)))
    }

    fn typed_register(&mut self, operand: &'a Operand<'a>, ty: Type) -> Result<Option<Reg>> {
        let (Some((reg, declared)), Operand::Name { name, .. }) =
            (self.register(operand)?, operand)
        else {
            return Ok(None);
        };
        let (has, wants) = (declared.bits, ty.bits);
        let fits = has >= wants && (declared == Type::PRED) == (ty == Type::PRED);
        ensure!(fits, invalid, "`{name}` has {has} bits where {wants} are needed");
        Ok(Some(reg))
    }

    /// A register that holds the value of an operand.
    pub fn read(&mut self, operand: &'a Operand<'a>, ty: Type) -> Result<Reg> {
        if let Some(bits) = data::immediate(operand, ty) {
            return self.builder.constant(bits);
        }
        match *operand {
            Operand::Not(ref inner) if ty == Type::PRED => {
                let inner = self.read(inner, ty)?;
                self.temporary(&[inner], |[p, ..]| !p)
            }
            Operand::Name { name, component, offset } => {
                let reg = match self.typed_register(operand, ty)? {
                    Some(reg) => reg,
                    None => match self.builder.find(name)? {
                        Some(symbol) => return Ok(self.variable(name, symbol, offset)?.1),
                        None => self.builder.preset(Preset::special(name, component)?)?,
                    },
                };
                if offset == 0 {
                    return Ok(reg);
                }
                self.temporary(&[reg], move |[x, ..]| x.wrapping_add_signed(offset))
            }
            _ => Err(Error::invalid("expected a register or a number of the instruction's type")),
        }
    }

    /// The space of a variable, and a register that holds its address plus `offset`.
    pub fn variable(&mut self, name: &str, symbol: Symbol, offset: i64) -> Result<(Space, Reg)> {
        let plus = |address: u64| address.wrapping_add_signed(offset);
        let (space, preset) = match symbol {
            Symbol::Variable(Space::Shared, at) => (Space::Shared, Preset::SharedAddress(plus(at))),
            Symbol::Variable(space, at) => (space, Preset::Constant(plus(at))),
            Symbol::Argument(at, _) => (Space::Local, Preset::Constant(plus(at))),
            Symbol::DynamicShared => (Space::Shared, Preset::DynamicShared(offset)),
            _ => return Err(Error::invalid(format!("`{name}` is not a variable"))),
        };
        Ok((space, self.builder.preset(preset)?))
    }

    pub fn write(&mut self, operand: &'a Operand<'a>, ty: Type) -> Result<Reg> {
        match *operand {
            Operand::Name { name: "_", .. } => return Ok(Reg::SINK),
            Operand::Name { name, offset: 0, .. } => {
                self.builder.lookup(name)?;
                if let Some(reg) = self.typed_register(operand, ty)? {
                    return Ok(reg);
                }
            }
            _ => {}
        }
        Err(Error::invalid("a destination must be a register"))
    }

    pub fn src(&mut self, ty: Type) -> Result<Reg> {
        let operand = self.next()?;
        self.read(operand, ty)
    }

    pub fn dst(&mut self, ty: Type) -> Result<Reg> {
        let operand = self.next()?;
        self.write(operand, ty)
    }

    /// A destination that may be followed by `|predicate`.
    pub fn dst_pair(&mut self, ty: Type) -> Result<[Reg; 2]> {
        match self.next()? {
            Operand::Pair(two) => Ok([self.write(&two[0], ty)?, self.write(&two[1], Type::PRED)?]),
            operand => Ok([self.write(operand, ty)?, Reg::SINK]),
        }
    }

    /// The registers of an operand with `length` elements.
    pub fn vector(&mut self, ty: Type, length: usize, is_dst: bool) -> Result<Vec<Reg>> {
        let operand = self.next()?;
        let items = match operand {
            Operand::Vector(items) => &items[..],
            Operand::Name { name, component: None, .. } if length > 1 => {
                match self.builder.lookup(name)? {
                    Symbol::Register(first, _, n) if n as usize == length => {
                        return Ok((first.0..first.0 + n).map(Reg).collect());
                    }
                    _ => &[],
                }
            }
            _ => std::slice::from_ref(operand),
        };
        ensure!(items.len() == length, invalid, "expected a vector of {length}");
        items.iter().map(|x| if is_dst { self.write(x, ty) } else { self.read(x, ty) }).collect()
    }

    pub fn number(&mut self) -> Result<u32> {
        match *self.next()? {
            Operand::Int(x) => u32::try_from(x).ok(),
            _ => None,
        }
        .ok_or_else(|| Error::invalid("expected a constant that is not negative"))
    }

    /// An operand in brackets, for an instruction that names `space`.
    pub fn address(&mut self, space: Space) -> Result<Address> {
        match self.next()? {
            Operand::Address(items) if items.len() == 1 => self.address_of(&items[0], space),
            _ => Err(Error::invalid("expected an address in brackets")),
        }
    }

    pub fn address_of(&mut self, operand: &'a Operand<'a>, mut space: Space) -> Result<Address> {
        let (base, offset, bits) = match (operand, self.register(operand)?) {
            (&Operand::Int(address), _) => (Reg::ZERO, address, 64),
            (&Operand::Name { offset, .. }, Some((reg, ty))) => (reg, offset, ty.bits),
            (&Operand::Name { name, offset, .. }, None) => {
                let symbol = self.builder.lookup(name)?;
                let (home, reg) = self.variable(name, symbol, 0)?;
                let named =
                    if matches!(symbol, Symbol::Argument(..)) { Space::Param } else { home };
                let in_window = (space, named) == (Space::Cluster, Space::Shared);
                let is_reached = space == named || space == Space::Generic || in_window;
                ensure!(is_reached, invalid, "`{name}` is in another state space");
                space = if in_window { space } else { home };
                (reg, offset, 64)
            }
            _ => return Err(Error::invalid("expected a register or a variable in the brackets")),
        };
        let bits =
            if matches!(space, Space::Shared | Space::Cluster) { bits.min(32) } else { bits };
        Ok(Address { space, base, offset, mask: u64::MAX >> (64 - bits) })
    }

    /// Computes `dst` from up to four registers, lane by lane.
    pub fn step(&mut self, dst: Reg, src: &[Reg], f: impl LaneFn) {
        let apply = Box::new(move |[a, b, c, d]: [&Row; 4], out: &mut Row| {
            // A copy on the stack cannot alias `out`, which lets the loop vectorise.
            let f = f;
            for lane in 0..LANES {
                out[lane] = f([a[lane], b[lane], c[lane], d[lane]]);
            }
        });
        let src = std::array::from_fn(|i| src.get(i).copied().unwrap_or(Reg::ZERO));
        let moves = matches!(self.opcode(), "mov" | "selp");
        let purpose = if moves { Purpose::Move } else { Purpose::Other };
        self.steps.push(Step { dst, src, apply, purpose });
    }

    pub fn copy(&mut self, dst: Reg, src: Reg) {
        self.step(dst, &[src], |[x, ..]| x);
    }

    /// Computes a value that lasts until the end of this instruction.
    pub fn temporary(&mut self, src: &[Reg], f: impl LaneFn) -> Result<Reg> {
        self.require(self.temporaries < Reg::TEMPORARIES)?;
        let reg = Reg(Reg::TEMPORARY.0 + self.temporaries);
        self.temporaries += 1;
        self.step(reg, src, f);
        Ok(reg)
    }

    pub fn sources(&mut self, types: &[Type]) -> Result<Vec<Reg>> {
        types.iter().map(|&ty| self.src(ty)).collect()
    }

    /// Reads a destination and sources of these types, and computes one from the others.
    pub fn compute(&mut self, dst: Type, src: &[Type], f: impl LaneFn) -> Result<()> {
        let (dst, src) = (self.dst(dst)?, self.sources(src)?);
        self.step(dst, &src, f);
        Ok(())
    }

    pub fn emit(&mut self, op: Op) -> Result<()> {
        self.op = Some(op);
        Ok(())
    }

    /// Appends what has been decoded so far.
    pub fn flush(&mut self) {
        let steps = (!self.steps.is_empty()).then(|| Op::Compute(std::mem::take(&mut self.steps)));
        for op in [steps, self.op.take()].into_iter().flatten() {
            self.builder.push(self.guard, op, self.instruction.place);
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.require(self.modifiers.is_empty())?;
        let count = self.instruction.operands.len();
        ensure!(self.remaining().is_empty(), unsupported, "this instruction with {count} operands");
        self.flush();
        Ok(())
    }
}
