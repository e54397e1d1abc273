//! The `hotloop` command.

mod allocator;

fn main() -> std::process::ExitCode {
    hotloop_core::memory::leave_refusals_to_the_allocator();
    hotloop_command::cli::main(std::env::args_os()).into()
}
