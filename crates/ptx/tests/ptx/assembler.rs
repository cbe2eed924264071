//! Running the real `ptxas`.

use ferrocute_ir::{Arch, BinaryOp, Builder, Code, DType, Effect, Kernel, Location, Slot, Space};
use ferrocute_ptx::{Options, emit};

use crate::support::{Row, assembler, kernel, ptx};

/// Keeps `count` values alive across a barrier, in a block that has 64 registers for each thread.
fn crowded(name: &str, count: usize) -> Kernel {
    let mut b = Builder::new();
    b.set_location(Location::new("/src/crowded.py", 1));
    let row = Row::new(&mut b, count);
    let values: Vec<_> = (0..count).map(|cell| row.load(&mut b, cell, DType::F32)).collect();
    ptx(&mut b, "bar.sync 0", Effect::SideEffect, &[], &[]);
    values.iter().rev().enumerate().for_each(|(cell, &value)| row.store(&mut b, cell, value));
    Kernel { block: Some([1024, 1, 1]), min_blocks: Some(1), ..kernel(name, b) }
}

fn indexed() -> Kernel {
    let mut b = Builder::new();
    let row = Row::new(&mut b, 2);
    let slot = b.slot(Slot { bytes: 256, align: 8 });
    let offsets = [0, 1].map(|cell| row.load(&mut b, cell, DType::U64));
    let [to, from] = offsets.map(|offset| b.binary(BinaryOp::Add, slot, offset));
    b.store(Space::Local, to, &offsets[..1]);
    let value = b.load(Space::Local, from, DType::U64, 1)[0];
    row.store(&mut b, 0, value);
    kernel("indexed", b)
}

#[test]
fn resources_are_reported_for_each_kernel() {
    let Some(assembler) = assembler() else { return };
    let text = emit(&[crowded("few", 4), crowded("many", 100), indexed()], Arch::Sm80).unwrap();
    let cubin = assembler.assemble(&text, Arch::Sm80, &Options::default()).unwrap();
    assert!(cubin.bytes.starts_with(b"\x7fELF"));
    let [few, many, indexed] = ["few", "many", "indexed"].map(|name| cubin.kernel(name).unwrap());
    assert!((4..32).contains(&few.registers), "{few:?}");
    assert_eq!([few.stack_bytes, few.spill_store_bytes, few.spill_load_bytes], [0; 3]);
    assert_eq!(many.registers, 64);
    assert!(many.spill_store_bytes >= 4 * 36 && many.spill_load_bytes >= 4 * 36, "{many:?}");
    assert_eq!((indexed.stack_bytes, indexed.spill_store_bytes), (256, 0));
    assert!(assembler.version().unwrap().major >= 11);
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let Some(assembler) = assembler() else { return };
    let text = emit(&[crowded("few", 4)], Arch::Sm90a).unwrap();
    let [plain, lined] = [false, true].map(|line_info| {
        let mut options = Options::default();
        options.line_info = line_info;
        let runs = [(); 2].map(|()| assembler.start(&text, Arch::Sm90a, &options).unwrap());
        let [first, second] = runs.map(|run| run.wait().unwrap());
        assert!(first == second);
        String::from_utf8_lossy(&first.bytes).into_owned()
    });
    assert!(!plain.contains("crowded.py") && lined.contains("crowded.py"));
    assert!(!lined.contains("ferrocute-") && !lined.contains("/src"));
}

#[test]
fn a_refusal_has_the_users_line() {
    let Some(assembler) = assembler() else { return };
    let name = "ä \"100%\";\n.py";
    for (text, words) in [("add.f33 $0, $0, $0", "'.f33'"), ("add $0 $0", "Parsing error")] {
        let mut b = Builder::new();
        b.set_location(Location::new(&format!("/src/{name}"), 12));
        ptx(&mut b, text, Effect::SideEffect, &[], &[DType::F32]);
        let text = emit(&[crowded("few", 4), kernel("wrong", b)], Arch::Sm80).unwrap();
        let error = assembler.assemble(&text, Arch::Sm80, &Options::default()).unwrap_err();
        assert_eq!((error.code, error.location), (Code::Tool, Some(Location::new(name, 12))));
        assert!(error.message.contains(words) && error.message.contains("in `add"), "{error}");
    }

    let mut options = Options::default();
    options.arguments.push("--no-such-option".into());
    let error = assembler.assemble("", Arch::Sm80, &options).unwrap_err();
    assert!(error.message.contains("no-such-option") && error.location.is_none(), "{error}");
}
