//! Whether a cluster is in the middle of a rolling upgrade, where no one schema suits all of its brokers.

use std::collections::BTreeMap;

use super::{Problem, TargetCluster, examples};
use crate::broker::{self, if_told};

impl TargetCluster {
    /// Asks every broker for its release. Gives a problem if they differ, and a warning that names those that did not say.
    pub fn mixed_releases(&self) -> Result<(Option<Problem>, Option<String>), broker::Error> {
        let listed = self.known_name().map(|name| if_told(self.cluster.brokers(&name))).transpose()?.flatten();
        let Some(brokers) = listed.filter(|brokers| brokers.len() > 1) else { return Ok((None, None)) };
        let tls_port = self.setting::<String>("webServicePortTls").and_then(|text| {
            // Brokers print this setting as Java does: `Optional[8443]`.
            text.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()
        });
        let ask = |broker: &String| Ok::<_, broker::Error>(self.cluster.version_of(broker, tls_port).ok());
        let mut by_version = BTreeMap::<_, Vec<_>>::new();
        for (version, broker) in self.cluster.for_each(&brokers, ask)?.into_iter().zip(&brokers) {
            by_version.entry(version).or_default().push(broker);
        }
        let silent = by_version.remove(&None).and_then(examples);
        let describe =
            |(version, brokers): (Option<String>, _)| Some(format!("{} on {}", version?, examples(brokers)?));
        let groups: Vec<_> = by_version.into_iter().filter_map(describe).collect();
        let problem = (groups.len() > 1).then(|| {
            let problem = format!("the brokers run different releases: {}", groups.join("; "));
            Problem::new("mixed-releases", problem, "finish the upgrade, or roll it back, first")
        });
        Ok((problem, silent.map(|names| format!("{names} could not be asked, and may run another release"))))
    }
}
