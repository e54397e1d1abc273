//! The `hotloop` command.

mod cli;

/// Keeps freed memory for reuse, and asks for huge pages: first touches of small ones rival the arithmetic.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
