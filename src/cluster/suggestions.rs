//! The commands that messages suggest for a cluster, ready to paste into a shell.

use super::TargetCluster;
use crate::shell;

impl TargetCluster {
    /// `ledgerlift JOB INPUTS --url URL FLAGS`, to paste into a shell. It reaches the cluster as this run did.
    pub fn command(&self, job: &str, inputs: &[&str], flags: &[&str]) -> String {
        let mut words = vec!["ledgerlift".to_owned(), job.to_owned()];
        words.extend(inputs.iter().map(|input| shell::path(input)));
        words.extend(["--url".to_owned(), shell::word(&self.cluster.url())]);
        words.extend(self.access_flags.iter().cloned());
        words.extend(flags.iter().map(|flag| shell::word(flag)));
        words.join(" ")
    }

    /// `ledgerlift JOB URL FLAGS`, for a job that takes this cluster as its input.
    pub fn reading_command(&self, job: &str, flags: &[&str]) -> String {
        let start = shell::command(["ledgerlift", job, &self.cluster.url()]);
        let rest = self.access_flags.iter().cloned().chain(flags.iter().map(|flag| shell::word(flag)));
        std::iter::once(start).chain(rest).collect::<Vec<_>>().join(" ")
    }

    /// A `pulsar-admin` command for this cluster. Its login is left to that tool's own `client.conf`.
    pub fn pulsar_admin(&self, words: &[&str]) -> String {
        shell::command([&["pulsar-admin", "--admin-url", &self.cluster.answering_url()], words].concat())
    }

    /// A `ledgerlift repair` for one namespace.
    pub fn repair_command(&self, inputs: &[&str], namespace: &str) -> String {
        self.command("repair", inputs, &["--namespace", namespace])
    }
}
