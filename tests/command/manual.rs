//! The manual's commands run, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{shell, text};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain([Path::new(ROOT).join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Lines that build or install, or that need MPI or OpenFOAM, are run by the scripts in `.ci`.
#[test]
fn every_hotloop_line_in_a_shell_block_succeeds() {
    let mut count = 0;
    for (path, page) in pages() {
        let folder = tempfile::tempdir().unwrap();
        assert!(shell(folder.path(), &format!("cp -r '{ROOT}/examples' .")).status.success());
        let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
        for line in blocks
            .flat_map(str::lines)
            .filter(|line| line.starts_with("hotloop ") || line.starts_with("echo "))
        {
            let output = shell(folder.path(), line);
            assert!(output.status.success(), "{}: {line}\n{}", path.display(), text(&output.stderr));
            count += 1;
        }
    }
    assert!(count >= 12, "only {count} commands were found");
}

#[test]
fn every_link_leads_to_a_file() {
    let mut count = 0;
    for (path, page) in pages() {
        for link in page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.is_empty() || link.contains("://") || path.with_file_name(link).exists(),
                "{}: {link}",
                path.display()
            );
            count += 1;
        }
    }
    assert!(count >= 20, "only {count} links were found");
}

#[test]
fn every_subcommand_has_an_example_and_completions() {
    let run = |line: &str| text(&shell(Path::new(ROOT), line).stdout);
    let (help, completions) = (run("hotloop --help"), run("hotloop completions bash"));
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").collect();
    assert!(names.len() >= 11, "{help}");
    for name in names {
        assert!(run(&format!("hotloop {name} --help")).contains(&format!("\n  hotloop {name}")), "{name}");
        assert!(completions.contains(name), "{name}");
    }
}

#[test]
fn the_demonstration_verifies_every_workload_from_any_folder() {
    let output = shell(tempfile::tempdir().unwrap().path(), "hotloop demo --json");
    assert!(output.status.success(), "{}", text(&output.stderr));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let commands: Vec<_> =
        report["steps"].as_array().unwrap().iter().map(|step| step["command"].as_str().unwrap()).collect();
    for workload in ["stats", "spmv", "pcg", "bicgstab", "lu", "solve"] {
        assert!(commands.iter().any(|line| line.split(' ').nth(1) == Some(workload)), "{workload}");
    }
}
