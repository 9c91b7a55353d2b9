//! Rust can compile for AVX-512 from 1.89, which is newer than the oldest that Paceline builds with.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(compiles_avx512)");
    let compiler = std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let version = std::process::Command::new(compiler).arg("--version").output().map(|output| output.stdout);
    let minor = String::from_utf8_lossy(&version.unwrap_or_default())
        .split('.')
        .nth(1)
        .and_then(|minor| minor.parse::<u32>().ok());
    if minor >= Some(89) {
        println!("cargo::rustc-cfg=compiles_avx512");
    }
}
