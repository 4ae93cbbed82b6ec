//! The `reroll` binary. It has no library: its commands and annotations are the interface.

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
