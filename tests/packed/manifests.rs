//! Building from TOML manifests.

use std::fs;
use std::path::Path;

use ferrocute::build::{Package, Recipe, Settings};
use ferrocute::load::{Bundle, Tensor};
use ferrocute::{Arch, Machine};
use half::{bf16, f16};

use crate::support::*;

const ADD: &str = r#"name = "vectors"
targets = ["sm_80", "sm_90a"]

[[function]]
name = "add"
doc = """
Größe: 长
out = x + y"""
kernel = "elementwise"
constants = { operation = "add" }
signature = """
(x: f32[n], y: f32[n],
 out: f32[n])"""
"#;

fn build(text: &str) -> Result<Package, String> {
    let recipe = Recipe::parse(text, "m.toml");
    recipe.and_then(|it| it.compile(&Settings::default())).map_err(|error| error.to_string())
}

fn contents(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.is_file()).map(|path| {
        (path.file_name().unwrap().to_str().unwrap().to_owned(), fs::read(&path).unwrap())
    });
    let mut files: Vec<_> = files.collect();
    files.sort();
    files
}

#[test]
fn line_ends_marks_folders_and_threads_change_no_byte() {
    let root = tempfile::tempdir().unwrap();
    let untidy = format!("\u{feff}{}", ADD.replace('\n', "\r\n"));
    let [clean, other] = [("a", ADD, 1), ("b c/é 长", &untidy, 4)].map(|(folder, text, jobs)| {
        let (folder, mut settings) = (root.path().join(folder), Settings::default());
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("my file.toml"), text).unwrap();
        settings.jobs = std::num::NonZeroUsize::new(jobs);
        let package = Recipe::read(folder.join("my file.toml")).unwrap().compile(&settings);
        package.unwrap().write(folder.join("out put")).unwrap();
        contents(&folder.join("out put"))
    });
    assert!(clean == other);
    let names: Vec<_> = clean.iter().map(|it| it.0.replace("vectors", "N")).collect();
    assert_eq!(names, ["libN.a", "N.h", "N.o", "N.pc", "N.so", "NConfig.cmake"]);

    let bundle = Bundle::from_bytes(clean[4].1.clone()).unwrap();
    let targets = bundle.manifest().functions[0].targets().map(|it| it.1.arch);
    assert_eq!(targets.collect::<Vec<_>>(), [Arch::Sm90a, Arch::Sm80]);
}

#[test]
fn a_vector_add_is_small() {
    let package = build(&ADD.replace(", \"sm_90a\"", "")).unwrap();
    let bytes = package.bundle().shared_library().unwrap().len();
    assert!(bytes < 40_000, "{bytes} bytes");
}

#[test]
fn mistakes_have_their_line_and_the_nearest_word() {
    let variant = "\n[[function.variant]]\n";
    for (old, new, expected) in [
        ("targets", "target", "2: unknown key `target`; did you mean `targets`?"),
        ("\"sm_90a\"", "\n\"sm90a\"", "3: unknown target `sm90a`; did you mean `sm_90a`?"),
        ("signature", "signatur", "11: unknown key `signatur`; did you mean `signature`?"),
        ("out: f32", "out: fp32", "13: unknown dtype `fp32`; did you mean `f32`?"),
        ("\"elementwise", "\"matmull", "9: unknown kernel `matmull`; did you mean `matmul`?"),
        ("operation", "operator", "10: unknown constant `operator`; did you mean `operation`?"),
        ("\"add\" }", "{ dtype = \"b16\" } }", "10: unknown dtype `b16`; did you mean `bf16`?"),
        ("\"add\" }", "3 }", "4: function `add` for sm_90a: the constant `operation` must be"),
        ("\"add\"\n", "\"a(); b\"\n", "5: \"a(); b\" cannot name a function"),
        ("\"add\"\n", "7\n", "5: expected a string for `name`, but found a TOML integer"),
        ("\"vectors\"", "\"../up\"", "1: \"../up\" cannot name a bundle"),
        ("[[function]]", "[[function]", "4: not valid TOML: "),
        (
            "[[function]]",
            "host = \"arm64\"\n[[function]]",
            "4: unknown host `arm64`; did you mean `aarch64`?",
        ),
        ("kernel = \"elementwise\"", "", "4: give either `kernel` or `python`"),
        (
            "kernel = \"elementwise\"",
            "python = \"k.py:add\"",
            "4: `add` is a Python function, which only",
        ),
        ("y: f32[n]", "y: f32", "4: function `add` for sm_90a: `y` must be a tensor"),
        (
            "[n])\"\"\"",
            &format!("[n])\"\"\"{variant}{variant}"),
            "16: no call could reach this variant",
        ),
        (
            "[n])\"\"\"",
            &format!("[n])\"\"\"\n{}", &ADD[ADD.find("[[").unwrap()..]),
            "14: line 4 has a function `add` already",
        ),
        ("[n])\"\"\"", &format!("[n])\"\"\"\nx = {}", "[".repeat(100_000)), "14: not valid TOML: "),
    ] {
        let message = build(&ADD.replacen(old, new, 1)).unwrap_err();
        assert!(message.starts_with(&format!("m.toml:{expected}")), "{message}");
    }
}

#[test]
fn a_mangled_manifest_is_read_without_a_panic() {
    let (mut next, mut accepted) = (random(8), 0);
    let whole: Vec<char> =
        include_str!("../../bundles/gemm.toml").chars().chain(ADD.chars().skip(48)).collect();
    for _ in 0..1500 {
        let (mut text, [at, from]) =
            (whole.clone(), [(); 2].map(|()| next() as usize % whole.len()));
        let end = whole.len().min(at + next() as usize % 8);
        text.splice(at..end, whole[from..].iter().copied().take(next() as usize % 20));
        accepted += usize::from(Recipe::parse(&String::from_iter(text), "m.toml").is_ok());
    }
    assert!((50..1400).contains(&accepted), "{accepted}");
}

#[test]
fn a_failed_write_touches_no_earlier_file() {
    let folder = tempfile::tempdir().unwrap();
    build(ADD).unwrap().write(&folder).unwrap();
    fs::remove_file(folder.path().join("vectors.pc")).unwrap();
    fs::create_dir(folder.path().join("vectors.pc")).unwrap();
    let before = contents(folder.path());
    let error = build(&ADD.replace("\"add\" }", "\"multiply\" }")).unwrap().write(&folder);
    assert!(error.unwrap_err().to_string().contains("vectors.pc: is a directory"));
    assert!(before == contents(folder.path()));
}

#[test]
fn a_bundle_for_another_processor_is_read_but_not_loaded() {
    let other = *Machine::ALL.iter().find(|&&it| it != Machine::default()).unwrap();
    let package = build(&format!("host = \"{other}\"\n{ADD}")).unwrap();
    let bundle = Bundle::from_bytes(package.bundle().shared_library().unwrap().into()).unwrap();
    // SAFETY: the test made this bundle.
    let error = unsafe { ferrocute::load::Library::new(&bundle) }.unwrap_err().to_string();
    assert!(error.contains(&format!("it is for {other}, and this machine is")), "{error}");
}

#[test]
fn blackwell_has_the_portable_instructions_alone() {
    let gemm = |kernel: &str, targets: &str| {
        build(&format!(
            "targets = [{targets}]\n[[function]]\nname = 'f'\nkernel = '{kernel}'\nsignature = \
             '(a: f16[m, 64, 1]:[64, 1, 0] align 16, b: f16[64, 64, 1]:[64, 1, 0] align 16, \
             c: f16[m, 64, 1]:[64, 1, 0] align 16)'"
        ))
    };
    let package = gemm("TensorOpGemm", "'sm_100', 'sm_120'").unwrap();
    let codes = package.bundle().device_codes("f").unwrap();
    assert!(codes[0].ptx.contains(".target sm_120") && codes[1].ptx.contains(".target sm_100"));
    let kernel = &package.bundle().manifest().functions[0].variants[0].targets[0].kernels[0];
    assert_eq!(kernel.shared_bytes, Some(4 * 256 * 32 * 2));
    assert_eq!(kernel.usage.is_some_and(|it| it.registers > 32), codes[0].cubin.is_some());
    let refusal = gemm("HopperGemm", "'sm_100'").unwrap_err();
    assert!(refusal.contains("sm_90a"), "{refusal}");
}

#[test]
fn the_gemm_manifest_multiplies() {
    let mut settings = Settings::default();
    settings.targets = vec![Arch::Sm86];
    settings.options.assembler.opt_level = Some(0);
    let recipe = Recipe::read(concat!(env!("CARGO_MANIFEST_DIR"), "/bundles/gemm.toml")).unwrap();
    let gemm = load(recipe.compile(&settings).unwrap().bundle());
    macro_rules! check {
        ($type:ty, $batch:expr, $k:expr, $b_strides:expr) => {{
            let (m, n, k) = (3, 8, $k);
            let values = |count: usize| (0..count).map(|i| <$type>::from_f32((i % 5) as f32 - 2.0));
            let (a, b): (Vec<_>, Vec<_>) = (values(m * k).collect(), values(k * n).collect());
            let (mut out, [row, column]) = (vec![<$type>::NAN; m * n], $b_strides);
            let shape = |modes: [usize; 2]| [$batch, &modes[..]].concat();
            let strides =
                [&vec![(k * n) as isize; $batch.len()][..], &[row as isize, column as isize]]
                    .concat();
            let tensors = [
                Tensor::new(&a[..], &shape([m, k])),
                Tensor::strided(&b[..], 0, &shape([k, n]), &strides),
                Tensor::new(&mut out[..], &shape([m, n])),
            ];
            gemm.call(tensors.map(Result::unwrap)).unwrap();
            for (at, value) in out.iter().enumerate() {
                let term =
                    |i: usize| a[at / n * k + i].to_f64() * b[i * row + at % n * column].to_f64();
                assert_eq!(value.to_f64(), (0..k).map(term).sum::<f64>());
            }
        }};
    }
    let (plain, batched): (&[usize], &[usize]) = (&[], &[1]);
    check!(f16, plain, 16, [8, 1]);
    check!(bf16, plain, 16, [1, 16]);
    check!(f16, batched, 16, [8, 1]);
    check!(bf16, plain, 7, [8, 1]);
}
