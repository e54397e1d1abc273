//! Embeds the PTX: the files in `device/ptx` where their stamps match the source, else a fresh build.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // This script runs for `host/core`.
    let device = fs::canonicalize(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../../device"))?;
    for folder in ["src", "ptx"] {
        println!("cargo::rerun-if-changed={}", device.join(folder).display());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let units = hotloop_builder::units(&device)?;
    let mut stale = Vec::new();
    let mut table = String::new();
    for unit in &units {
        let (kept, built) = (device.join("ptx").join(unit.file_name()), out.join(unit.file_name()));
        let path = if unit.is_current_at(&kept) { kept } else { built };
        if !unit.is_current_at(&path) {
            stale.push(unit);
        }
        table += &format!("(({:?}, {:?}), {}, include_str!({path:?})),\n", unit.module, unit.scalar, unit.sm);
    }
    // Printed plainly, since it may hold the compiler's own messages.
    hotloop_builder::compile(&device, &stale, &out.join("work"), &out)
        .inspect_err(|error| eprintln!("{error}"))
        .map_err(|_| "the kernels did not compile")?;
    Ok(fs::write(out.join("modules.rs"), format!("&[{table}]"))?)
}
