//! Loads, stores and `printf`.

use ferrocute_ir::{Code, Feature, Op, Space, Value};

use super::emitter::Emitter;
use super::operand::{Address, Class, Vector};

/// The most values that CUDA's `printf` takes.
const MAX_PRINTED: usize = 32;

impl Emitter<'_> {
    /// Reads an address, with the constant that is added to it as the instruction's offset.
    pub fn address(&mut self, value: Value) -> Address {
        let (base, offset) = self.function.base_and_offset(self.usage.root(value));
        match i32::try_from(offset) {
            Ok(offset) if offset != i32::MIN => Address(self.register(base), offset),
            _ => Address(self.register(value), 0),
        }
    }

    /// The space, vector and type of an access to these values.
    fn qualifiers(&mut self, space: Space, values: &[Value]) -> [&'static str; 3] {
        let space = match space {
            Space::Cluster => {
                self.require("another block's shared memory", Feature::Clusters, (7, 8));
                ".shared::cluster"
            }
            Space::Global => ".global",
            Space::Shared => ".shared",
            Space::Local => ".local",
        };
        let ty = [".u8", ".b16", ".b32", ".b64"][self.dtype(values[0]).bytes().ilog2() as usize];
        [space, ["", ".v2", ".v4"][values.len().ilog2() as usize], ty]
    }

    /// Finds the addresses that are computed from these parameters, which are tensor maps.
    pub fn mark_tensor_maps(&mut self, parameters: &[usize]) {
        let (function, marks) = (self.function, &mut self.in_tensor_map);
        if parameters.is_empty() {
            return;
        }
        parameters.iter().for_each(|&at| marks[function.parameters()[at].index()] = true);
        function.walk(function.body(), &mut |_, operation| {
            if !matches!(operation.op, Op::Load(..))
                && operation.operands.iter().any(|it| marks[it.index()])
            {
                operation.results.iter().for_each(|it| marks[it.index()] = true);
            }
        });
    }

    pub fn load(&mut self, space: Space, address: Value, results: &[Value]) {
        let ([space, vector, ty], guard) = (self.qualifiers(space, results), self.guard);
        // A parameter is not in global memory, and a generic address reaches both.
        let is_generic = space == ".global" && self.in_tensor_map[address.index()];
        let (space, address) = (if is_generic { "" } else { space }, self.address(address));
        let registers: Vec<_> = results.iter().map(|&result| self.destination(result)).collect();
        ins!(self, "{guard}ld{space}{vector}{ty} {}, {address}", Vector(&registers));
    }

    pub fn store(&mut self, space: Space, address: Value, values: &[Value]) {
        let ([space, vector, ty], guard) = (self.qualifiers(space, values), self.guard);
        let address = self.address(address);
        let registers: Vec<_> = values.iter().map(|&value| self.register(value)).collect();
        ins!(self, "{guard}st{space}{vector}{ty} {address}, {}", Vector(&registers));
    }

    /// Calls `vprintf`, which takes the values as a C struct.
    pub fn print(&mut self, format: &str, values: &[Value]) {
        if self.silent {
            return values.iter().for_each(|&value| _ = self.operand(value));
        }
        if values.len() > MAX_PRINTED {
            let count = values.len();
            let message = format!("a kernel can print {MAX_PRINTED} values at once, not {count}");
            return self.fail(Code::Limit, message);
        }
        let [text, generic_text, generic_values] = [(); 3].map(|()| self.temporary(Class::B64));
        let number = self.module.format(format);
        ins!(self, "mov.u64 {text}, $format{number}");
        ins!(self, "cvta.global.u64 {generic_text}, {text}");
        if values.is_empty() {
            ins!(self, "mov.u64 {generic_values}, 0");
        } else {
            let (buffer, mut end) = (self.temporary(Class::B64), 0u32);
            ins!(self, "mov.u64 {buffer}, $print");
            for &value in values {
                let (bytes, x) = (self.dtype(value).bytes(), self.register(value));
                let offset = end.next_multiple_of(bytes);
                ins!(self, "st.local.{} {}, {x}", x.class, Address(buffer, offset as i32));
                end = offset + bytes;
            }
            self.print_bytes = self.print_bytes.max(end);
            ins!(self, "cvta.local.u64 {generic_values}, {buffer}");
        }
        self.text.push_str("\t{\n");
        ins!(self, ".param .b64 param0");
        ins!(self, ".param .b64 param1");
        ins!(self, ".param .b32 retval0");
        ins!(self, "st.param.b64 [param0], {generic_text}");
        ins!(self, "st.param.b64 [param1], {generic_values}");
        ins!(self, "call (retval0), vprintf, (param0, param1)");
        self.text.push_str("\t}\n");
    }
}
