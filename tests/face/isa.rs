//! The table of instructions, against what `ptxas` and the simulator know of them.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use ferrocute::control::when;
use ferrocute::isa::{self, Argument, Kind, Row};
use ferrocute::mbarrier::Mbarrier;
use ferrocute::prelude::*;
use ferrocute::{Elements, Signature};

use crate::support::*;

const FORMS_PER_ROW: usize = 40;

fn random_argument(kind: Kind, random: &mut fastrand::Rng) -> Argument {
    use DType::*;
    let dtype = random.choice([U32, I32, U64, F32, F16, BF16]).unwrap();
    let count = random.choice([1, 2, 3, 4]).unwrap();
    match kind {
        Kind::Unsupported | Kind::Guard => Argument::Absent,
        Kind::Value | Kind::Integer | Kind::Phase => Scalar::new(dtype, 0).into(),
        Kind::Address(memories) => {
            let memory = *random.choice(memories).unwrap();
            let address = Scalar::new(if memory == Memory::Global { U64 } else { U32 }, 128);
            Pointer::new(address, U32, memory).into()
        }
        Kind::Immediate(min, max) => random.choice([min, max]).into(),
        Kind::Word(words) => random.choice(Vec::from_iter(words.words())).into(),
        Kind::Flag => random.bool().into(),
        Kind::Types => vec![dtype; count].into(),
        Kind::Shape => vec![16, 8, 16].into(),
        Kind::List(&kind) => vec![random_argument(kind, random); count].into(),
        _ => 0.into(),
    }
}

/// The PTX of a kernel with one random form of a row, for the oldest target that is allowed.
fn random_form(row: &Row, random: &mut fastrand::Rng) -> Option<String> {
    let body = || {
        let arguments =
            row.parameters.iter().map(|it| match it.default.is_some() && random.bool() {
                true => Argument::Absent,
                false => random_argument(it.kind, random),
            });
        for result in row.emit(&arguments.collect::<Vec<_>>()) {
            let Elements::All(result) = result else { unreachable!("no type is a vector") };
            isa::nanosleep(result.to(DType::U32));
        }
    };
    let host = |_| {
        one_block(128, body);
        None
    };
    let signature = Signature::new::<&str>([]).unwrap();
    let kernels = ferrocute::trace(signature, Arch::Sm90a, host).ok()?.module.kernels;
    Arch::ALL.iter().find_map(|&arch| ferrocute_ptx::emit(&kernels, arch).ok())
}

/// Many random forms are no instruction at all. What counts is that none needs more than it states.
#[test]
fn each_row_states_the_target_and_the_version_that_ptxas_needs() {
    let Some(assembler) = ferrocute_ptx::Assembler::find(&[]).unwrap().assembler else {
        return skip("there is no ptxas");
    };
    let mut modules = BTreeMap::<_, BTreeSet<_>>::new();
    for row in isa::table() {
        let mut random = fastrand::Rng::with_seed(1);
        let forms =
            Vec::from_iter((0..FORMS_PER_ROW).filter_map(|_| random_form(row, &mut random)));
        // The operands of a matrix product must agree in too many ways to be met by chance.
        assert!(!forms.is_empty() || row.name.contains("mma"), "{} is always refused", row.name);
        for form in forms {
            let (header, entry) = form.split_once(".visible .entry ").unwrap();
            let entry = entry[entry.find('(').unwrap()..].to_owned();
            modules.entry(header.to_owned()).or_default().insert(entry);
        }
    }
    let (folder, mut complaints) = (tempfile::tempdir().unwrap(), BTreeSet::new());
    for (header, entries) in modules {
        let named = entries.iter().enumerate().map(|(at, it)| format!(".visible .entry k{at}{it}"));
        let text = header.clone() + &named.collect::<String>();
        std::fs::write(folder.path().join("forms.ptx"), &text).unwrap();
        let target = header.split_whitespace().nth(3).unwrap();
        let mut ptxas = Command::new(assembler.path());
        let output =
            ptxas.current_dir(&folder).args(["-O0", "-arch", target, "forms.ptx"]).output();
        for line in String::from_utf8_lossy(&output.unwrap().stderr).lines() {
            let is_relevant =
                [".version", ".target", "syntax error"].iter().any(|it| line.contains(it));
            if is_relevant && !line.contains("Advisory") {
                let number =
                    line.split([' ', ';']).find_map(|it| it.parse::<usize>().ok()).unwrap();
                let instruction = text.lines().nth(number - 1).unwrap().split_whitespace().next();
                let problem = line.split_once(": ").unwrap().1;
                complaints.insert(format!("{} for {target}: {problem}", instruction.unwrap()));
            }
        }
    }
    assert!(complaints.is_empty(), "{complaints:#?}");
}

#[test]
fn sm_80_has_mbarriers_without_transactions() {
    let program = |out: Tensor| {
        one_block(64, || {
            let (thread, barrier) = (thread_idx().x, Mbarrier::reserve(1));
            let shared = Tensor::shared(row_major(64), DType::I32);
            when(thread.equal(0), || barrier.init(64));
            sync_threads();
            shared.set(thread, thread * 3);
            barrier.arrive();
            barrier.wait(Scalar::new(DType::U32, 0));
            out.set(thread, shared.at(63 - thread));
        });
    };
    let out = Array::full(DType::I32, &[64], -1.0);
    let compiled = compile(program, (out.spec(),), Arch::Sm80).unwrap();
    let [out] = run_compiled(&compiled, [out]);
    assert_eq!(out.values(), Vec::from_iter((0..64).rev().map(|it| f64::from(it * 3))));

    let refused: [fn(Mbarrier); 4] = [
        |barrier| barrier.arrive_expect_tx(8),
        |barrier| _ = barrier.try_wait(Scalar::new(DType::U32, 0)),
        |barrier| _ = isa::mbarrier_arrive(barrier.pointer(), 2, (), false, false),
        |_| Mbarrier::fence_init(),
    ];
    for body in refused {
        let error = compile(|| one_block(32, || body(Mbarrier::reserve(1))), (), Arch::Sm80);
        assert!(error.unwrap_err().message.contains("needs sm_90"));
    }
}

#[test]
fn vabsdiff4_sums_the_differences_of_bytes() {
    let program = |x: Tensor| one_block(1, || x.set(2, isa::vabsdiff4_add(x.at(0), x.at(1), 5)));
    let words = [[1, 200, 7, 255], [4, 100, 7, 0], [0; 4]].map(|it| u32::from_le_bytes(it).into());
    let [x] = run(program, [Array::of(DType::U32, &words)]);
    assert_eq!(x.values()[2], f64::from(5 + 3 + 100 + 255));
}
