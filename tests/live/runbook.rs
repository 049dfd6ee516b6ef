//! Runs the commands of a runbook, as written.

use std::path::Path;
use std::process::Command;

use crate::lab::Lab;
use crate::tool::{BINARY, Run, Running};

/// Starts the block in which the reader names their own cluster and files.
const VARIABLES: &str = "# Yours will differ.";

pub struct Runbook<'a> {
    lab: &'a Lab,
    text: String,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Runbook<'a> {
    /// `variables` stand in for those that the runbook sets, and must be the same ones.
    pub fn open(name: &str, lab: &'a Lab, variables: &[(&'static str, &str)]) -> Self {
        let text = std::fs::read_to_string(format!("{}/docs/runbook-{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let block = blocks(&text).find(|block| block.starts_with(VARIABLES)).unwrap();
        let named: Vec<_> = block.lines().skip(1).filter_map(|line| Some(line.split_once('=')?.0)).collect();
        assert_eq!(named, variables.iter().map(|(name, _)| *name).collect::<Vec<_>>());
        let variables = variables.iter().map(|(name, value)| (*name, value.to_string())).collect();
        Runbook { lab, text, variables }
    }

    /// Runs every `sh` block under that heading, and expects each command to succeed.
    #[track_caller]
    pub fn follow(&self, heading: &str) -> Run {
        let section = self.text.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let script: String = blocks(section).collect();
        assert!(script.contains("ledgerlift "), "no commands under {heading}");
        assert!(!script.contains(VARIABLES), "{heading} would be run against the runbook's example cluster");
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.args(["-euxo", "pipefail", "-c", &script]).env("PATH", path).envs(self.variables.clone());
        if let Ok(token) = std::fs::read_to_string(self.lab.root().join("admin.token")) {
            shell.env("LEDGERLIFT_TOKEN", token);
        }
        Running::start(shell.current_dir(self.lab.dir())).wait().exits(0)
    }
}

fn blocks(text: &str) -> impl Iterator<Item = &str> {
    text.split("```sh\n").skip(1).filter_map(|rest| Some(rest.split_once("```")?.0))
}
