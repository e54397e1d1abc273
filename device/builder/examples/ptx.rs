//! `cargo ptx` brings `device/ptx` up to date. `cargo ptx --check` compiles afresh and compares.

use std::path::Path;
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use hotloop_builder::{compile, units};

fn main() -> Result<()> {
    // Read at run time, since a target folder may serve several checkouts.
    let device = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..").canonicalize()?;
    let (kept, work) = (device.join("ptx"), device.with_file_name("target").join("ptx"));
    let units = units(&device)?;
    fs::create_dir_all(&kept)?;
    let mut strays = fs::read_dir(&kept)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    strays.retain(|path| !units.iter().any(|unit| path.ends_with(unit.file_name())));
    match env::args().nth(1).as_deref() {
        None => {
            let stale: Vec<_> =
                units.iter().filter(|unit| !unit.is_current_at(&kept.join(unit.file_name()))).collect();
            compile(&device, &stale, &work, &kept)?;
            strays.iter().try_for_each(fs::remove_file)?;
        }
        Some("--check") => {
            let fresh = work.join("fresh");
            compile(&device, &units.iter().collect::<Vec<_>>(), &work, &fresh)?;
            for name in units.iter().map(|unit| unit.file_name()) {
                let same = fs::read(kept.join(&name)).ok() == Some(fs::read(fresh.join(&name))?);
                ensure!(same, "device/ptx/{name} is not what the source compiles to: run `cargo ptx`");
            }
            ensure!(strays.is_empty(), "{strays:?} have no source: run `cargo ptx`");
        }
        Some(other) => bail!("unknown argument {other}; the only one is --check"),
    }
    Ok(())
}
