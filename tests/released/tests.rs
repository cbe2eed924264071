//! Runs the released Rust programs. Each checks its own results.

use std::process::Command;

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_released_kernel_library_runs() {
    let output = run(&mut Command::new(env!("CARGO_BIN_EXE_released_kernels")));
    assert_eq!(output, "the kernels for sm_80 match f64\nthe kernels for sm_90a match f64\n");
}

#[test]
fn the_released_examples_run() {
    let output = run(&mut Command::new(env!("CARGO_BIN_EXE_released_first_kernel")));
    assert!(output.contains(" is right on the "), "{output}");

    let folder = tempfile::tempdir().unwrap();
    run(Command::new(env!("CARGO_BIN_EXE_released_export_gemm")).arg(folder.path()));
    let bundle = folder.path().join("gemm.so");
    let output = run(Command::new(env!("CARGO_BIN_EXE_released_call_gemm")).arg(bundle));
    assert_eq!(output.matches(" matches f64 on the ").count(), 2, "{output}");
}
