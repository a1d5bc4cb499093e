use std::process::ExitCode;

fn main() -> ExitCode {
    metrogpu::cli::main(std::env::args_os()).into()
}
