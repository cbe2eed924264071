//! Builds and runs test kernels.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ferrocute_sim::{Error, ErrorKind, Launch, Module, Region};

pub const HEADER: &str = ".version 8.4\n.target sm_90\n.address_size 64\n";

/// `ptxas` from the repository's virtual environment or from the PATH.
static PTXAS: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let lib = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.venv/lib");
    let pythons = std::fs::read_dir(lib).into_iter().flatten().flatten();
    let wheels = pythons.map(|python| python.path().join("site-packages/nvidia/cu13/bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = wheels.chain(std::env::split_paths(&path));
    let found = folders.map(|folder| folder.join("ptxas")).find(|file| file.is_file());
    if found.is_none() {
        // Written directly, so that the test harness does not hide it.
        std::io::stderr().write_all(b"SKIPPED: no ptxas to check the test PTX with\n").unwrap();
    }
    found
});

/// Loads PTX, after checking that the assembler accepts it too.
pub fn load(ptx: &str) -> Module {
    if let Some(ptxas) = &*PTXAS {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new(ptxas)
            .args(["-arch=sm_90a", "-O0", "-o", "out.cubin", "-"])
            .current_dir(&folder)
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(ptx.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{}\n{ptx}", String::from_utf8_lossy(&output.stderr));
    }
    Module::parse(ptx).unwrap_or_else(|error| panic!("{error}"))
}

/// A module whose kernel `k` runs `body` with the thread's index in `%t`, the address of its one
/// parameter in `%out`, and the address of the thread's own word of that in `%mine`.
pub fn source(globals: &str, body: &str) -> String {
    format!(
        "{HEADER}{globals}
        .visible .entry k(.param .u64 out) {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<32>, %t; .reg .b64 %d<8>, %out, %mine;
            ld.param.u64 %out, [out];
            mov.u32 %t, %tid.x;
            mad.wide.u32 %mine, %t, 4, %out;
            {body}
        }}"
    )
}

/// Like [`source`] for sm_90a, with 44 KB of shared memory at `buffer` and `%buffer`, eight bytes
/// at `barrier`, the cluster's `%rank` and `%ranks`, and `%first` true in thread 0.
pub fn hopper_source(body: &str) -> String {
    let globals = ".shared .align 1024 .b8 buffer[45056]; .shared .b64 barrier;";
    let body = format!(
        ".reg .b32 %buffer, %rank, %ranks; .reg .pred %first; mov.u32 %buffer, buffer;
        mov.u32 %rank, %cluster_ctarank; mov.u32 %ranks, %cluster_nctarank;
        setp.eq.u32 %first, %t, 0; {body}"
    );
    source(globals, &body).replace("sm_90", "sm_90a")
}

pub fn hopper(body: &str) -> Module {
    load(&hopper_source(body))
}

pub const SYNC_CLUSTER: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

/// Waits for the phase of `barrier` that has this parity.
pub fn wait(parity: &str) -> String {
    format!(
        "{{ again: mbarrier.try_wait.parity.shared.b64 %p7, [barrier], {parity};
        @!%p7 bra again; }}"
    )
}

#[repr(C, align(64))]
pub struct Aligned<T>(pub T);

/// Checks the kind of an error, and parts of its message.
#[track_caller]
pub fn expect<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, parts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in: {error}");
    }
}

/// Runs kernel `k` on a copy of `words` that is aligned to 16 bytes, and copies the result back.
pub fn launch(module: &Module, launch: &Launch, words: &mut [u32]) -> Result<(), Error> {
    let mut padded = vec![0; words.len() + 3];
    let start = padded.as_ptr().align_offset(16);
    let aligned = &mut padded[start..][..words.len()];
    aligned.copy_from_slice(words);
    let out = Region::new("out", aligned);
    module.kernel("k")?.launch(launch, &[(&out).into()], &[out])?;
    words.copy_from_slice(aligned);
    Ok(())
}

pub fn one_block(threads: u32) -> Launch {
    Launch::new([1, 1, 1], [threads, 1, 1])
}

/// Launches without the checks, to see what memory holds where a kernel must not look.
pub fn unchecked(mut launch: Launch) -> Launch {
    launch.is_checked = Some(false);
    launch
}

/// Runs `body` in one block, and returns each thread's `%r0`.
pub fn run_with(globals: &str, threads: u32, body: &str) -> Vec<u32> {
    run_as(&one_block(threads), globals, body)
}

pub fn run_as(shape: &Launch, globals: &str, body: &str) -> Vec<u32> {
    let module = load(&source(globals, &format!("{body}\nst.global.u32 [%mine], %r0;")));
    let mut words = vec![0; shape.block[0] as usize];
    launch(&module, shape, &mut words).unwrap_or_else(|error| panic!("{error}"));
    words
}

pub fn run(threads: u32, body: &str) -> Vec<u32> {
    run_with("", threads, body)
}

pub fn each(threads: u32, f: impl FnMut(u32) -> u32) -> Vec<u32> {
    (0..threads).map(f).collect()
}

/// A seeded generator (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let x = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        x ^ x >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound as u64) as usize
    }
}

/// Runs each line of PTX on each triple of inputs, and compares with the line's reference.
///
/// The inputs are in `a`, `b` and `c`, and the result goes to `d`, with the width appended to the
/// name: `a16`, `a32`, `a64`. `p` is the low bit of `c`; `p` and `q` may be overwritten.
#[derive(Default)]
pub struct Table(Vec<(String, Reference)>);

type Reference = Box<dyn Fn([u64; 3]) -> u64>;

impl Table {
    pub fn case(&mut self, ptx: impl Into<String>, reference: impl Fn([u64; 3]) -> u64 + 'static) {
        self.0.push((ptx.into(), Box::new(reference)));
    }

    pub fn check(&self, inputs: &[[u64; 3]]) {
        let width = |ptx: &str| [64, 32, 16].into_iter().find(|w| ptx.contains(&format!("d{w}")));
        let mut body = String::new();
        for (i, x) in ["a", "b", "c"].into_iter().enumerate() {
            body += &format!(
                "ld.u64 {x}64, [from+8*{i}]; cvt.u32.u64 {x}32, {x}64; cvt.u16.u64 {x}16, {x}64;\n"
            );
        }
        for (i, (ptx, _)) in self.0.iter().enumerate() {
            let width = width(ptx).unwrap();
            body += &format!(
                "and.b32 t, c32, 1; setp.eq.u32 p, t, 1; {ptx}; st.b{width} [to+8*{i}], d{width};\n"
            );
        }
        let module = load(&format!(
            "{HEADER}.entry k(.param .u64 inputs, .param .u64 outputs) {{
                .reg .pred p, q; .reg .b16 a16, b16, c16, d16; .reg .b32 a32, b32, c32, d32, t, u;
                .reg .b64 a64, b64, c64, d64, from, to;
                mov.u32 t, %tid.x; mov.u32 u, %ctaid.x; mad.lo.u32 t, u, 32, t;
                ld.param.u64 from, [inputs]; mad.wide.u32 from, t, 24, from;
                ld.param.u64 to, [outputs]; mad.wide.u32 to, t, {}, to;
                {body}
            }}",
            8 * self.0.len()
        ));
        let mut outputs = vec![0u64; inputs.len() * self.0.len()];
        let memory = [Region::read_only("inputs", inputs), Region::new("outputs", &mut outputs)];
        let shape = Launch::new([inputs.len() as u32 / 32, 1, 1], [32, 1, 1]);
        let params = memory.each_ref().map(Into::into);
        module.kernel("k").unwrap().launch(&shape, &params, &memory).unwrap();

        let mut failures = Vec::new();
        for (i, (ptx, reference)) in self.0.iter().enumerate() {
            let mask = u64::MAX >> (64 - width(ptx).unwrap());
            let found = outputs[i..].iter().step_by(self.0.len());
            failures.extend(inputs.iter().zip(found).find_map(|(&input, &found)| {
                let wanted = reference(input) & mask;
                (found != wanted).then(|| format!("{ptx} of {input:x?}: {found:x}, not {wanted:x}"))
            }));
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

/// Every triple of `edges`, and then random ones.
pub fn inputs(edges: &[u64], mut other: impl FnMut(&mut Random) -> u64) -> Vec<[u64; 3]> {
    let n = edges.len();
    let mut all: Vec<_> =
        (0..n.pow(3)).map(|i| [i % n, i / n % n, i / n / n].map(|i| edges[i])).collect();
    let mut random = Random(3);
    all.resize_with(all.len().next_multiple_of(32) + 4096, || [(); 3].map(|()| other(&mut random)));
    all
}
