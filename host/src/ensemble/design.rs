//! Which row of the parameter table belongs to which run.

use std::collections::HashMap;
use std::path::Path;

use super::Run;
use super::run::{stem, suffix};
use crate::formats::table::ParameterTable;
use crate::stats::Saltelli;
use crate::{Error, Result};

/// The parameters of an ensemble's runs.
pub struct Design {
    pub table: ParameterTable,
    /// The Saltelli design that the rows follow, if any.
    pub saltelli: Option<Saltelli>,
    by_name: HashMap<String, usize>,
    by_number: HashMap<u64, usize>,
}

/// The last number in the part of the run's path that tells it from the others, or else in its folder's name.
fn number_of(run: &Run) -> Option<u64> {
    [&run.name, &suffix(&run.id, 2)].iter().find_map(|name| {
        let part = name.split('/').next()?;
        part.rsplit(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
    })
}

impl Design {
    /// Reads the table. If it names no runs, its rows go by the numbers in the names of `runs`.
    pub fn read(path: &Path, runs: &[Run]) -> Result<Self> {
        let table = ParameterTable::read(path)?;
        let rows = table.rows.len() as u64;
        let (by_name, by_number) = if let Some(keys) = &table.keys {
            let tidy =
                |key: &str| key.replace('\\', "/").trim_start_matches("./").trim_end_matches('/').to_owned();
            let numbered = keys.iter().zip(0..).filter_map(|(key, row)| Some((key.parse().ok()?, row)));
            (keys.iter().map(|key| tidy(key)).zip(0..).collect(), numbered.collect())
        } else {
            let has = |number| runs.iter().any(|run| number_of(run) == Some(number));
            let first = match (has(0), has(rows)) {
                (true, false) => 0,
                (false, true) => 1,
                _ => {
                    let cause = format!(
                        "no column names the runs, and they are not numbered from 0 to {} or from 1 to {rows}; \
                         add a header and a column `run` with each run's name",
                        rows - 1
                    );
                    return Err(Error::in_file(path, cause));
                }
            };
            (HashMap::new(), (first..first + rows).zip(0..).collect())
        };
        Ok(Self { saltelli: Saltelli::of(&table.rows), table, by_name, by_number })
    }

    pub(super) fn row(&self, run: &Run) -> Result<usize> {
        let whole = Path::new(&run.id).iter().count();
        let endings = (1..whole).rev().map(|count| suffix(&run.id, count)).chain([run.id.clone()]);
        let folders = [run.name.split('/').next().unwrap_or_default().to_owned()].into_iter();
        let own_folder = suffix(&run.id, 2).split('/').next().filter(|_| !run.is_folder).map(str::to_owned);
        let find = |name: String| self.by_name.get(&name).or_else(|| self.by_name.get(stem(&name)?));
        let row = endings.chain(folders).chain(own_folder).find_map(find);
        row.or_else(|| self.by_number.get(&number_of(run)?)).copied().ok_or_else(|| {
            Error::in_file(
                &self.table.path,
                format!("there is no row for the run `{}`; add one, or leave it out", run.name),
            )
        })
    }

    /// What to call a row's run before it has been seen.
    pub(super) fn name_of(&self, row: usize) -> String {
        self.table.keys.as_ref().map_or_else(|| format!("of row {}", row + 1), |keys| keys[row].clone())
    }
}
