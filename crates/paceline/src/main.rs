//! The `paceline` command.

#[global_allocator]
static ALLOCATOR: paceline::cli::Allocator = paceline::cli::Allocator;

fn main() -> std::process::ExitCode {
    paceline::cli::run(std::env::args_os()).into()
}
