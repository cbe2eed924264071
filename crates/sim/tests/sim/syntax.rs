//! The grammar, and what is refused.

use ferrocute_sim::{ErrorKind, Module};

use crate::support::{HEADER, each, expect, launch, load, one_block, run, run_with, source};

#[test]
fn scopes_have_their_own_registers_and_labels() {
    let add = |n: u32| {
        format!(
            "{{ .reg.b32 %r1; .reg .pred p; /* shadows
                the outer one */ mov.u32 %r1, {n};
                again: add.u32 %r0, %r0, 1; sub.u32 %r1, %r1, 1; // counts down
                .pragma \"nounroll\";
                setp.ne.u32 p, %r1, 0; @p bra.uni again; }}"
        )
    };
    let body =
        format!("mov.u32 %r0, 0; mov.u32 %r1, 100; {} {} add.u32 %r0, %r0, %r1;", add(3), add(4));
    assert_eq!(run(1, &body), [107]);
}

#[test]
fn literals() {
    for (ty, literal, bits) in [
        ("u32", "017", 15),
        ("u32", "0b101U", 5),
        ("s32", "-(1 + 2 * 3) << 1", -14i32 as u32),
        ("f32", "0fBF800000", 0xbf80_0000),
        ("f32", ".5", 0x3f00_0000),
        ("f32", "-2.5e-1", 0xbe80_0000),
        ("f32", "0d3FF8000000000000", 0x3fc0_0000),
    ] {
        assert_eq!(run(1, &format!("mov.{ty} %r0, {literal};")), [bits], "{literal}");
    }
}

pub const FUNCTIONS: &str = "
    .func (.reg .u32 y) twice(.reg .u32 x) { add.u32 y, x, x; ret; }
    .func (.param .b32 result) odd_twice(.param .b32 argument) {
        .reg .b32 %r<2>; .reg .pred p;
        ld.param.b32 %r0, [argument]; st.param.b32 [result], %r0;
        and.b32 %r1, %r0, 1; setp.eq.u32 p, %r1, 0; @p ret;
        call (%r0), twice, (%r0); st.param.b32 [result], %r0; ret;
    }";

pub const CALL: &str = "setp.lt.u32 %p0, %t, 6; mov.u32 %r0, 0; @!%p0 bra skip;
    { .param .b32 x; .param .b32 y; st.param.b32 [x], %t;
      call (y), odd_twice, (x); ld.param.b32 %r0, [y]; }
    skip: @!%p0 call (%r0), twice, (50);";

#[test]
fn functions_are_called() {
    assert_eq!(run_with(FUNCTIONS, 8, CALL), each(8, |t| if t < 6 { t << (t % 2) } else { 100 }));
}

pub const POINTERS: &str = "
    .func (.reg .u32 y) next(.reg .u32 x) { add.u32 y, x, 1; }
    .func (.reg .u32 y) square(.reg .u32 x) { mul.lo.u32 y, x, x; }
    .func other(.reg .u64 x) { trap; }
    .global .u64 table[2] = {next, other};";

/// Applies `next` or `square` to the thread's index, then takes a case of a jump table.
pub const INDIRECT: &str = "and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0;
    ld.global.u64 %d0, [table]; @!%p0 mov.u64 %d0, square;
    shape: .callprototype (.reg .u32 _) _ (.reg .u32 _);
    call (%r0), %d0, (%t), shape;
    rem.u32 %r1, %t, 3; cases: .branchtargets one, done, two; brx.idx %r1, cases;
    two: add.u32 %r0, %r0, 100;
    one: add.u32 %r0, %r0, 100;
    done:";

#[test]
fn targets_may_be_in_registers() {
    let expected = each(32, |t| [t + 1, t * t][t as usize % 2] + [100, 0, 200][t as usize % 3]);
    assert_eq!(run_with(POINTERS, 32, INDIRECT), expected);
    for (old, new, message) in
        [("[table]", "[table+8]", "not to a function with"), ("%t, 3", "%t, 4", "not below 3")]
    {
        let module = load(&source(POINTERS, &format!("{} ret;", INDIRECT.replace(old, new))));
        let outcome = launch(&module, &one_block(32), &mut [0; 32]);
        expect(outcome, ErrorKind::IllegalInstruction, &[message]);
    }
}

#[test]
fn the_nth_set_bit_is_found() {
    for (base, count, bit) in [(3, 1, 3), (3, -1, 3), (2, 1, 3), (2, -1, 1), (2, 3, 7), (2, 0, -1)]
    {
        assert_eq!(run(1, &format!("fns.b32 %r0, 0xaaaaaaaa, {base}, {count};")), [bit as u32]);
    }
}

#[test]
fn valid_ptx_that_is_not_simulated_is_refused_by_name() {
    for (body, name) in [
        ("tcgen05.fence::before_thread_sync;", "`tcgen05.fence::before_thread_sync`"),
        ("cp.async.bulk.prefetch.tensor.3d.L2.global.im2col::w [%d0, {0, 0, 0}], {0, 0};", "::w`"),
        ("tex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%d0, {%r4}];", "`tex.1d.v4.s32.s32`"),
        ("fma.rn.oob.f16 %h0, %h0, %h0, %h0;", "`fma.rn.oob.f16`"),
        ("mov.u32 %r0, %pm0;", "`%pm0`"),
        ("call malloc, (%d0);", "a call of `malloc`"),
    ] {
        let error = Module::parse(&source("", body)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert!(error.to_string().contains(name), "{error}");
    }
    let recursive = source(".func f() { call f; }", "call f;");
    assert!(Module::parse(&recursive).unwrap_err().to_string().contains("recursion, as in `f`"));
}

#[test]
fn mistakes_are_reported_with_their_line() {
    for (body, message) in [
        ("add.u32 %r0, %r1, %r32;", "`%r32` is not declared"),
        ("bra nowhere;", "`nowhere` is not declared"),
        ("add.u64 %d0, %d0, %r0;", "`%r0` has 32 bits where 64 are needed"),
        ("add.u32 %r0, %r1;", "an operand is missing"),
        ("add.u32 %r0 %r1;", "expected `,` or `;`, found `%r1`"),
        ("cvt.f16.f32 %h0, %r0;", "needs a rounding modifier"),
        ("x: x: ret;", "`x` is declared twice"),
        (".shared .b8 big[49153];", "`big` exceeds the 49152 bytes"),
    ] {
        let error = Module::parse(&source("", body)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidPtx, "{error}");
        let text = error.to_string();
        assert!(text.contains(message) && text.contains("PTX line 10"), "{text}");
    }
}

#[test]
fn nesting_and_inlining_are_limited() {
    let doubling = (1..40).map(|i| format!(".func f{i}() {{ call f{0}; call f{0}; }}", i - 1));
    let doubling: String = doubling.collect();
    for ptx in [
        source("", &format!("mov.b8{} %r0, 1;", "x2".repeat(1_000_000))),
        format!("{HEADER}.global .b8 x{} = {{1}};", "[1]".repeat(1_000_000)),
        source(
            &format!(".func f0() {{ fence{}; }} {doubling}", ".sc".repeat(1 << 18)),
            "call f39;",
        ),
        source("", &"{".repeat(100_000)),
        source("", &format!("mov.u32 %r0, {}1;", "-(".repeat(100_000))),
        source(&format!(".func f0() {{}} {doubling}"), "call f39;"),
        format!("{HEADER}.global .b64 x[1<<40][1<<40];"),
    ] {
        assert!(Module::parse(&ptx).is_err());
    }
}
