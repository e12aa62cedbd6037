//! The `aplomb-server` program.

fn main() -> std::process::ExitCode {
    aplomb_server::commands::main()
}
