//! The command as a whole: its manual, its help, and what it does when the machine lets it down.
#![cfg(unix)]

mod faults;
mod files;
mod manual;
mod schur;
mod solve;
mod systems;

use std::path::Path;
use std::process::{Command, Output};

/// Runs a shell line in `folder`, with the command on the path.
fn shell(folder: &Path, line: &str) -> Output {
    let built = Path::new(env!("CARGO_BIN_EXE_hotloop")).with_file_name("");
    let path = format!("{}:{}", built.display(), std::env::var("PATH").unwrap());
    Command::new("sh").args(["-c", line]).env("PATH", path).current_dir(folder).output().unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
