//! Writing the object file of some functions.
//!
//! Each function has its own entry points and bodies, and all share one copy of each routine. Only
//! the entry points are global, so objects of different functions link together.

use object::write::{Object, Relocation, SectionId, Symbol, SymbolId, SymbolSection};
use object::{
    BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use rustc_hash::FxHashMap;

use super::{machine, seal};
use crate::native::{ENTRY_COUNT, Part, Target};
use crate::runtime::{GLOBALS_SIZE, MAX_DEVICES, device_size};
use crate::{DeviceCode, FunctionManifest, HostCode, IMPORTS, Machine, manifest, program};

/// One function of an object.
pub(crate) struct Member<'a> {
    pub manifest: FunctionManifest,
    /// One for each target of each variant.
    pub programs: &'a [(&'a HostCode, &'a DeviceCode)],
    /// The code that chooses among them, if there are several.
    pub dispatcher: Option<Vec<Part>>,
}

/// The offsets of a function's code, tables and state in their sections.
#[derive(Default)]
struct Layout {
    record: u64,
    entries: [u64; ENTRY_COUNT],
    /// What the entries call.
    main: u64,
    /// The offset of each program's body. The next two fields also have an item for each program.
    bodies: Vec<u64>,
    rows: Vec<u64>,
    devices: Vec<u64>,
}

/// A part in the object, whose references are still to be filled in.
struct Placed<'a> {
    /// The list that its [`Target::Part`]s count in.
    parts: &'a [Part],
    index: usize,
    /// The function that it was placed for. A shared routine refers to nothing of that function.
    owner: usize,
    start: u64,
    table: u64,
}

struct Writer<'a> {
    object: Object<'static>,
    text: SectionId,
    constants: SectionId,
    records: SectionId,
    variables: SectionId,
    placed: Vec<Placed<'a>>,
    routines: FxHashMap<&'a str, u64>,
    layouts: Vec<Layout>,
}

fn symbol(name: String, section: SymbolSection, scope: SymbolScope) -> Symbol {
    let kind = match section {
        SymbolSection::Undefined => SymbolKind::Unknown,
        _ => SymbolKind::Text,
    };
    let (weak, flags) = (name.starts_with("TVMFFI"), SymbolFlags::None);
    Symbol { name: name.into_bytes(), value: 0, size: 0, kind, scope, weak, section, flags }
}

/// `None` if the code is too large for its calls to reach.
pub(crate) fn write_object(machine: Machine, members: &[Member]) -> Option<Vec<u8>> {
    let mut object = Object::new(BinaryFormat::Elf, machine.elf().architecture, Endianness::Little);
    let [text, constants, records, variables, _] = [
        (".text", SectionKind::Text),
        (".rodata", SectionKind::ReadOnlyData),
        (manifest::SECTION, SectionKind::ReadOnlyData),
        (".bss", SectionKind::UninitializedData),
        // Without it, linkers ask for an executable stack.
        (".note.GNU-stack", SectionKind::Other),
    ]
    .map(|(name, kind)| object.add_section(Vec::new(), name.into(), kind));
    // The globals come first.
    object.append_section_bss(variables, GLOBALS_SIZE as u64, 16);
    let (placed, routines, layouts) = Default::default();
    let mut writer =
        Writer { object, text, constants, records, variables, placed, routines, layouts };
    members.iter().for_each(|member| writer.function(member));
    writer.connect()?;
    Some(seal::add(writer.object.write().expect("the object is well formed")))
}

impl<'a> Writer<'a> {
    fn function(&mut self, Member { manifest: function, programs, dispatcher }: &'a Member) {
        let name = &function.name;
        let (record, images) = manifest::write(function, programs.iter().map(|it| it.1));
        let (table, rows) = program::table(function, &images);
        let object = &mut self.object;
        let record = object.append_section_data(self.records, &record, manifest::ALIGN as u64);
        let table = object.append_section_data(self.constants, &table, 8);
        let rows = rows.into_iter().map(|row| table + row as u64).collect();
        let mut layout = Layout { record, rows, ..Layout::default() };

        let exported: [_; ENTRY_COUNT] = [
            function.plain_entry(),
            function.packed_entry(),
            format!("__tvm_ffi__metadata_{name}"),
            format!("__tvm_ffi__doc_{name}"),
        ];
        for (index, name) in exported.into_iter().enumerate() {
            layout.entries[index] = self.place(&programs[0].0.parts, index, Some(name));
        }
        let dispatcher = dispatcher.as_ref().map(|parts| self.body(parts));
        for (host, _) in *programs {
            layout.bodies.push(self.body(&host.parts));
            let bytes = 2 * MAX_DEVICES * device_size(host.kernels.len());
            layout.devices.push(self.object.append_section_bss(self.variables, bytes as u64, 16));
        }
        layout.main = dispatcher.unwrap_or(layout.bodies[0]);
        self.layouts.push(layout);
    }

    /// Places the last of some parts, and those of their routines that are new.
    fn body(&mut self, parts: &'a [Part]) -> u64 {
        let last = parts.len() - 1;
        for index in ENTRY_COUNT..last {
            if !self.routines.contains_key(&*parts[index].name) {
                let start = self.place(parts, index, None);
                self.routines.insert(&parts[index].name, start);
            }
        }
        self.place(parts, last, None)
    }

    fn place(&mut self, parts: &'a [Part], index: usize, exported: Option<String>) -> u64 {
        let (code, owner) = (&parts[index], self.layouts.len());
        let (name, scope) = match exported {
            Some(name) => (name, SymbolScope::Dynamic),
            None => (format!("ferrocute.{}", code.name), SymbolScope::Compilation),
        };
        let start = self.object.append_section_data(self.text, &code.text, 16);
        let symbol = symbol(name, SymbolSection::Section(self.text), scope);
        self.object.add_symbol(Symbol { value: start, size: code.text.len() as u64, ..symbol });
        let table = self.object.append_section_data(self.constants, &code.table, 8);
        self.placed.push(Placed { parts, index, owner, start, table });
        start
    }

    /// Fills in the calls, and leaves a relocation for each other reference.
    fn connect(&mut self) -> Option<()> {
        let Writer { object, text, constants, records, variables, .. } = self;
        let mut imports: Vec<Option<SymbolId>> = vec![None; IMPORTS.len()];
        for &Placed { parts, index, owner, start, table } in &self.placed {
            let own = &self.layouts[owner];
            for reference in &parts[index].uses {
                let offset = start + u64::from(reference.offset);
                let (section, at) = match reference.target {
                    Target::Part(entry @ ..ENTRY_COUNT) => (*text, own.entries[entry]),
                    Target::Part(last) if last == parts.len() - 1 => (*text, own.main),
                    Target::Part(routine) => (*text, self.routines[&*parts[routine].name]),
                    Target::Body(program) => (*text, own.bodies[program]),
                    Target::Table => (*constants, table),
                    Target::Program(program) => (*constants, own.rows[program]),
                    Target::Record => (*records, own.record),
                    Target::Globals => (*variables, 0),
                    Target::Devices(program) => (*variables, own.devices[program]),
                    Target::Import(_) => (*constants, 0),
                };
                if section == *text {
                    let bytes = &mut object.section_mut(*text).data_mut()[offset as usize..];
                    let callee = at.wrapping_add_signed(reference.addend);
                    machine::patch(reference.kind, bytes, offset, callee)?;
                    continue;
                }
                let symbol = match reference.target {
                    Target::Import(index) => *imports[index].get_or_insert_with(|| {
                        let (name, scope) = (IMPORTS[index].into(), SymbolScope::Dynamic);
                        object.add_symbol(symbol(name, SymbolSection::Undefined, scope))
                    }),
                    _ => object.section_symbol(section),
                };
                let flags = RelocationFlags::Elf { r_type: reference.kind };
                let addend = at as i64 + reference.addend;
                let relocation = Relocation { offset, symbol, addend, flags };
                object.add_relocation(*text, relocation).expect("ELF has this relocation");
            }
        }
        Some(())
    }
}
