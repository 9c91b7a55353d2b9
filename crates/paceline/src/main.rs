//! The `paceline` command.

#[global_allocator]
static ALLOCATOR: paceline::cli::Allocator = paceline::cli::Allocator;

fn main() -> std::process::ExitCode {
    let run = || paceline::cli::run(std::env::args_os());
    // Windows gives the first thread 1 MiB of stack where other systems give 8, and a model's expressions may be deep.
    let roomy = cfg!(windows).then(|| std::thread::Builder::new().stack_size(8 << 20).spawn(run).ok()).flatten();
    roomy.map_or_else(run, |thread| thread.join().unwrap_or(1)).into()
}
