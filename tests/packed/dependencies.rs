//! Which crates depend on which.

use std::process::Command;

/// The names of a package and of all that building it needs.
fn dependencies(package: &str) -> Vec<String> {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--edges", "normal,build", "--prefix", "none", "-p", package])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn the_tracer_and_the_kernels_do_not_depend_on_cranelift() {
    let needs_cranelift =
        |package| dependencies(package).iter().any(|name| name.starts_with("cranelift"));
    assert!(needs_cranelift("ferrocute-aot"));
    assert!(!needs_cranelift("ferrocute-cute"));
    assert!(!needs_cranelift("ferrocute-kernels"));
}
