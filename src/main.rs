//! The `reroll` binary. It has no library: its commands and annotations are the interface.

mod argocd;
mod cli;
mod clock;
mod inject;
mod manifest;
mod objects;
mod policy;
mod snapshot;
mod source;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::main()
}
