//! Finds an installed `ptxas`.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use ferrocute_ir::{Code, Diagnostic};

use super::Assembler;

const SETTING: &str = "FERROCUTE_PTXAS";

/// Where the `nvidia-cuda-nvcc` wheels of CUDA 13 and 12 put it, under `site-packages`.
const IN_WHEELS: [&str; 2] = ["nvidia/cu13/bin/ptxas", "nvidia/cuda_nvcc/bin/ptxas"];
const IN_TRITON: &str = "triton/backends/nvidia/bin/ptxas";

/// The outcome of [`Assembler::find`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// The assembler, if there is one.
    pub assembler: Option<Assembler>,
    /// The paths that were tried, in order. Empty if `FERROCUTE_PTXAS` is `none`.
    pub searched: Vec<PathBuf>,
}

impl Assembler {
    /// The assembler at a path.
    pub fn at(path: impl AsRef<Path>) -> Result<Assembler, Diagnostic> {
        let path = path.as_ref();
        let is_program = fs::metadata(path)
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        match std::path::absolute(path) {
            Ok(path) if is_program => Ok(Assembler { path }),
            _ => Err(Diagnostic::new(Code::Tool, format!("{path:?} is not an executable file"))),
        }
    }

    /// Looks for `ptxas`. The first of these wins:
    ///
    /// 1. the path in `FERROCUTE_PTXAS`, where `none` means that there is no assembler;
    /// 2. `folders`, each of which may hold `ptxas` or be a `site-packages` with the
    ///    `nvidia-cuda-nvcc` wheel;
    /// 3. that wheel in the active Python environment, or in a virtualenv on `PATH`;
    /// 4. the CUDA toolkit at `CUDA_HOME`, `CUDA_PATH` or `/usr/local/cuda`;
    /// 5. `PATH`;
    /// 6. Triton's copy, in the same `site-packages`.
    ///
    /// # Errors
    ///
    /// If `FERROCUTE_PTXAS` names no executable file.
    pub fn find(folders: &[PathBuf]) -> Result<Search, Diagnostic> {
        search(folders, Path::new("/usr/local/cuda"), |name| env::var_os(name))
    }
}

fn search(
    folders: &[PathBuf],
    default_toolkit: &Path,
    environment: impl Fn(&str) -> Option<OsString>,
) -> Result<Search, Diagnostic> {
    let setting = |name: &str| environment(name).filter(|x| !x.is_empty()).map(PathBuf::from);
    if let Some(path) = setting(SETTING) {
        if path == Path::new("none") {
            return Ok(Search { assembler: None, searched: Vec::new() });
        }
        let assembler = Assembler::at(&path).map_err(|error| {
            Diagnostic::new(Code::Tool, format!("{SETTING}: {}", error.message))
                .with_help("set it to the path of ptxas or to `none`, or unset it to search")
        })?;
        return Ok(Search { assembler: Some(assembler), searched: vec![path] });
    }

    // A relative entry would run whatever the current folder holds.
    let path = setting("PATH").unwrap_or_default();
    let path: Vec<_> = env::split_paths(&path).filter(|folder| folder.is_absolute()).collect();
    let on_path = path.iter().filter_map(|folder| folder.parent());
    let on_path = on_path.filter(|root| root.join("pyvenv.cfg").is_file()).map(Path::to_owned);
    let roots = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(setting).chain(on_path);
    let sites: Vec<_> = roots.flat_map(|root| site_packages(&root)).collect();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(setting);

    let in_wheels = |site: &PathBuf| IN_WHEELS.map(|file| site.join(file));
    let candidates = (folders.iter())
        .flat_map(|folder| in_wheels(folder).into_iter().chain([folder.join("ptxas")]))
        .chain(sites.iter().flat_map(in_wheels))
        .chain(toolkits.chain([default_toolkit.to_owned()]).map(|root| root.join("bin/ptxas")))
        .chain(path.iter().map(|folder| folder.join("ptxas")))
        .chain(folders.iter().chain(&sites).map(|site| site.join(IN_TRITON)));
    let mut searched = Vec::new();
    for candidate in candidates {
        if !searched.contains(&candidate) {
            let assembler = Assembler::at(&candidate).ok();
            searched.push(candidate);
            if assembler.is_some() {
                return Ok(Search { assembler, searched });
            }
        }
    }
    Ok(Search { assembler: None, searched })
}

/// The `lib/python*/site-packages` of a Python environment.
fn site_packages(root: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(root.join("lib")).into_iter().flatten().flatten();
    let pythons =
        entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    let mut sites: Vec<_> = pythons.map(|entry| entry.path().join("site-packages")).collect();
    sites.sort();
    sites
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(path: &Path) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[test]
    fn places_are_tried_in_order() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        let order = [
            "given/nvidia/cu13/bin/ptxas",
            "given/ptxas",
            "active/lib/python3.12/site-packages/nvidia/cu13/bin/ptxas",
            "venv/lib/python3.11/site-packages/nvidia/cuda_nvcc/bin/ptxas",
            "home/bin/ptxas",
            "cuda/bin/ptxas",
            "venv/bin/ptxas",
            "given/triton/backends/nvidia/bin/ptxas",
            "venv/lib/python3.11/site-packages/triton/backends/nvidia/bin/ptxas",
        ]
        .map(at);
        order.iter().for_each(|path| install(path));
        fs::write(at("venv/pyvenv.cfg"), "").unwrap();
        let find = || {
            let environment = |name: &str| match name {
                "VIRTUAL_ENV" => Some(at("active").into()),
                "CUDA_HOME" => Some(at("home").into()),
                "PATH" => Some(at("venv/bin").into()),
                _ => None,
            };
            search(&[at("given")], &at("cuda"), environment).unwrap()
        };
        for path in &order {
            assert_eq!(find().assembler.unwrap().path(), path);
            fs::remove_file(path).unwrap();
        }
        assert_eq!(find().assembler, None);
        assert!(order.iter().all(|path| find().searched.contains(path)));
    }

    #[test]
    fn the_setting_is_final() {
        let root = tempfile::tempdir().unwrap();
        let (chosen, folders) = (root.path().join("chosen"), [root.path().to_owned()]);
        install(&chosen);
        install(&root.path().join("ptxas"));
        let find = |value: &Path| {
            search(&folders, root.path(), |name| (name == SETTING).then(|| value.into()))
        };
        assert_eq!(find(&chosen).unwrap().assembler.unwrap().path(), chosen);
        assert_eq!(find(Path::new("none")).unwrap(), Search { assembler: None, searched: vec![] });
        for wrong in [root.path(), &root.path().join("missing")] {
            let message = find(wrong).unwrap_err().message;
            assert_eq!(message, format!("FERROCUTE_PTXAS: {wrong:?} is not an executable file"));
        }
    }
}
