//! Finding the vendors' shared libraries and their functions.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use libloading::Library;

use crate::{Error, Result};

/// The search path of the Python that this runs in, if it does.
static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Says where the running Python finds its packages, which no variable shows for an environment that is not activated.
pub fn set_python_path(folders: Vec<PathBuf>) {
    PYTHON_PATH.get_or_init(|| folders);
}

/// Where to try for NVRTC, best first. `PACELINE_NVRTC` names the one file to use.
pub fn nvrtc() -> Vec<PathBuf> {
    let mut folders = under(&["CUDA_HOME", "CUDA_PATH"], "/usr/local/cuda");
    let versioned = entries(Path::new("/usr/local"), "cuda-").into_iter().rev();
    folders.extend(roots_of("nvcc").chain(versioned).chain(["/opt/cuda".into()]).flat_map(library_folders));
    for packages in site_packages() {
        for wheel in ["cu13", "cuda_nvrtc"] {
            folders.extend(["lib", "bin", "bin/x86_64"].map(|end| packages.join("nvidia").join(wheel).join(end)));
        }
    }
    let unix = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
    candidates(
        "PACELINE_NVRTC",
        if cfg!(windows) { &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"] } else { &unix },
        &folders,
    )
}

/// Where to try for hipRTC. `PACELINE_HIPRTC` names the one file to use.
pub fn hiprtc() -> Vec<PathBuf> {
    let unix = ["libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so"];
    let windows = ["hiprtc0700.dll", "hiprtc0604.dll", "hiprtc0602.dll", "hiprtc0601.dll"];
    candidates("PACELINE_HIPRTC", if cfg!(windows) { &windows } else { &unix }, &rocm_folders())
}

/// Where to try for HIP's runtime. `PACELINE_HIP` names the one file to use.
pub fn hip() -> Vec<PathBuf> {
    let unix = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];
    candidates(
        "PACELINE_HIP",
        if cfg!(windows) { &["amdhip64_7.dll", "amdhip64_6.dll"] } else { &unix },
        &rocm_folders(),
    )
}

fn rocm_folders() -> Vec<PathBuf> {
    under(&["ROCM_PATH", "HIP_PATH"], "/opt/rocm")
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The library folders of the toolkits that `variables` name, of the usual one and of the active conda environment.
fn under(variables: &[&str], usual: &str) -> Vec<PathBuf> {
    let roots =
        variables.iter().filter_map(|name| variable(name)).chain([usual.into()]).chain(variable("CONDA_PREFIX"));
    roots.flat_map(library_folders).collect()
}

fn library_folders(root: PathBuf) -> [PathBuf; 5] {
    ["lib64", "lib", "bin", "bin/x64", "Library/bin"].map(|end| root.join(end))
}

/// The installations that have this program in a folder of the `PATH`.
fn roots_of(program: &str) -> impl Iterator<Item = PathBuf> {
    let folders = env::var_os("PATH").map(|path| env::split_paths(&path).collect::<Vec<_>>()).unwrap_or_default();
    let file = format!("{program}{}", env::consts::EXE_SUFFIX);
    let holders = folders.into_iter().filter(move |folder| folder.is_absolute() && folder.join(&file).is_file());
    holders.filter_map(|folder| Some(folder.parent()?.to_owned()))
}

/// The package folders of the running Python, of the active environment, of the one that this program is installed in, of the
/// user, and of each Python on the `PATH`.
fn site_packages() -> Vec<PathBuf> {
    let beside_program = env::current_exe().ok().and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    let users = variable("PYTHONUSERBASE").or_else(|| Some(variable("HOME")?.join(".local")));
    let named = [variable("VIRTUAL_ENV"), variable("CONDA_PREFIX"), beside_program, users].into_iter().flatten();
    let mut folders = PYTHON_PATH.get().cloned().unwrap_or_default();
    for root in named.chain(roots_of("python3")).chain(["/usr/local".into()]) {
        folders.push(root.join("Lib/site-packages"));
        let pythons = entries(&root.join("lib"), "python").into_iter();
        folders.extend(pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|end| python.join(end))));
    }
    folders.extend(env::var_os("PYTHONPATH").iter().flat_map(env::split_paths));
    // Nothing is loaded from wherever the job happens to run.
    folders.retain(|folder| folder.is_absolute());
    folders
}

/// The entries of `folder` whose names begin with `prefix`, in name order.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The bare names, which the system's loader looks up, and then those that exist in `folders`.
fn candidates(choice: &str, names: &[&str], folders: &[PathBuf]) -> Vec<PathBuf> {
    if let Some(chosen) = variable(choice) {
        return vec![chosen];
    }
    let found = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    names.iter().map(PathBuf::from).chain(found.filter(|path| path.is_file())).collect()
}

/// Loads a vendor's library for good: they start threads and register exit handlers, and so do not survive unloading.
pub fn open(path: &Path) -> Option<&'static Library> {
    // SAFETY: loading runs the library's initialisers, and the vendors' have no preconditions.
    let library = unsafe { Library::new(path) }.ok()?;
    Some(Box::leak(Box::new(library)))
}

/// The function `name`, or an error that advises `remedy` or the CPU if the library is too old to have it.
///
/// # Safety
///
/// `F` must be the function's pointer type, and the result must not outlive the library.
pub unsafe fn function<F: Copy>(library: &Library, name: &str, remedy: &str) -> Result<F> {
    // SAFETY: the caller vouches for the type.
    let symbol = unsafe { library.get::<F>(name.as_bytes()) };
    symbol.map(|symbol| *symbol).map_err(|_| {
        Error::unusable(format!("the GPU library has no function {name}"), crate::error::or_use_cpu(remedy))
    })
}
