"""Total work over the longest serial path, which bounds the speed-up on any number of cores. It needs Linux.

It builds the command with a copy of rayon whose `join` runs its halves in turn, and then puts the clock back by the
shorter one. The run divides its work for 64 threads but has one, and so its trace times the longest path. Starting and
waking threads, and their shared memory bandwidth, are not counted.
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from jobs import JOBS
from speed import files_of

ROOT = Path(__file__).resolve().parent.parent

JOIN = """
#[repr(C)]
struct Timespec(i64, i64);

static SKIPPED: std::sync::atomic::AtomicI64 = std::sync::atomic::AtomicI64::new(0);

#[no_mangle]
unsafe extern "C" fn clock_gettime(clock: i32, time: &mut Timespec) -> i32 {
    type Clock = unsafe extern "C" fn(i32, &mut Timespec) -> i32;
    extern "C" {
        fn dlsym(next: isize, name: *const u8) -> Clock;
    }
    static REAL: std::sync::OnceLock<Clock> = std::sync::OnceLock::new();
    let status = REAL.get_or_init(|| dlsym(-1, b"clock_gettime\\0".as_ptr()))(clock, time);
    if clock == 1 {
        let now = time.0 * 1_000_000_000 + time.1 - SKIPPED.load(std::sync::atomic::Ordering::Relaxed);
        *time = Timespec(now / 1_000_000_000, now % 1_000_000_000);
    }
    status
}

#[allow(missing_docs)]
pub fn join_context<A: FnOnce(FnContext) -> RA + Send, B: FnOnce(FnContext) -> RB + Send, RA: Send, RB: Send>(
    a: A,
    b: B,
) -> (RA, RB) {
    let start = std::time::Instant::now();
    let (first, middle) = (a(FnContext::new(false)), std::time::Instant::now());
    let second = b(FnContext::new(false));
    SKIPPED.fetch_add((middle - start).min(middle.elapsed()).as_nanos() as i64, std::sync::atomic::Ordering::Relaxed);
    (first, second)
}
"""


def build(target: Path) -> Path:
    found = json.loads(subprocess.check_output(["cargo", "metadata", "--format-version", "1"], cwd=ROOT))["packages"]
    manifest = next(Path(package["manifest_path"]) for package in found if package["name"] == "rayon-core")
    copy = shutil.copytree(manifest.parent, target / "rayon-core", dirs_exist_ok=True)
    for name, old, new, more in (
        ("join/mod.rs", "pub fn join_context<", "#[allow(dead_code)]\nfn stealing_join<", JOIN),
        ("lib.rs", "crate::registry::Registry::current_num_threads()", "64", ""),
    ):
        source = (copy / "src" / name).read_text()
        if source.count(old) != 1:
            raise SystemExit(f"rayon's {name} has changed; adapt this script")
        (copy / "src" / name).write_text(source.replace(old, new) + more)
    lock = (ROOT / "Cargo.lock").read_bytes()
    try:
        patch = f"patch.crates-io.rayon-core.path={json.dumps(str(copy))}"
        command = ["cargo", "build", "--release", "-p", "paceline", "--target-dir", str(target), "--config", patch]
        subprocess.run(command, check=True, cwd=ROOT)
    finally:
        (ROOT / "Cargo.lock").write_bytes(lock)
    return target / "release" / "paceline"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=["boost", "wide"])
    parser.add_argument("--data", required=True, type=os.path.abspath)
    parser.add_argument("--cache", default=str(ROOT / "target" / "bench"), type=os.path.abspath)
    parser.add_argument("--target", default=ROOT / "target" / "span", type=Path, help="the folder to build in")
    arguments = parser.parse_args()
    program = build(arguments.target.resolve())
    print("| Job | Work, s | Longest path, s | Ratio | Most of that path |\n|---|---:|---:|---:|---|")
    for job in map(JOBS.__getitem__, arguments.jobs):
        train, _, target = files_of(job.table, arguments)
        command = [str(program), "train", *train, "--target", target, "--out", str(program.with_name("span.model"))]
        started = time.perf_counter()
        summary = subprocess.check_output([*command, *job.flags(), "--threads", "1", "--device", "cpu", "--json"])
        work, phases = time.perf_counter() - started, json.loads(summary)["seconds"]
        path = phases.pop("total")
        longest = sorted(phases, key=phases.__getitem__, reverse=True)[:6]
        shares = ", ".join(f"{phase} {phases[phase] / path:.0%}" for phase in longest)
        print(f"| {job.title} | {work:.2f} | {path:.3f} | {work / path:.0f} | {shares} |")


if __name__ == "__main__":
    main()
