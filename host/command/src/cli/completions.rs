//! `hotloop completions`

use clap::CommandFactory;
use clap_complete::Shell;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hotloop completions bash > ~/.local/share/bash-completion/completions/hotloop"
)]
pub struct Arguments {
    shell: Shell,
}

impl Arguments {
    pub fn print(self) -> u8 {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "hotloop", &mut script);
        super::status(super::print(&String::from_utf8_lossy(&script)))
    }
}
