//! The `paceline` command.

fn main() -> std::process::ExitCode {
    paceline::cli::run(std::env::args_os()).into()
}
