//! Whether a cluster is in the middle of a rolling upgrade or restart, where its brokers differ.

use std::collections::BTreeMap;

use super::{Problem, TargetCluster, examples};
use crate::broker::{self, Cluster, if_told};

impl TargetCluster {
    /// The brokers by their answers to `ask`, and under `None` those that gave none. Empty if there is only one.
    pub fn ask_every_broker<T: Ord + Send>(
        &self,
        ask: impl Fn(&Cluster) -> Result<T, broker::Error> + Sync,
    ) -> Result<BTreeMap<Option<T>, Vec<String>>, broker::Error> {
        let listed = self.known_name().map(|name| if_told(self.cluster.brokers(&name))).transpose()?.flatten();
        let brokers = listed.filter(|brokers| brokers.len() > 1).unwrap_or_default();
        let tls_port = self.setting::<String>("webServicePortTls").and_then(|text| {
            // Brokers print this setting as Java does: `Optional[8443]`.
            text.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().ok()
        });
        let ask = |broker: &String| {
            Ok::<_, broker::Error>(self.cluster.one_broker(broker, tls_port).and_then(|one| ask(&one)).ok())
        };
        let mut by_answer = BTreeMap::<_, Vec<_>>::new();
        for (answer, broker) in self.cluster.for_each(&brokers, ask)?.into_iter().zip(brokers) {
            by_answer.entry(answer).or_default().push(broker);
        }
        Ok(by_answer)
    }

    /// Gives a problem if the brokers' releases differ, and a warning that names those that did not say.
    pub fn mixed_releases(&self) -> Result<(Option<Problem>, Option<String>), broker::Error> {
        let mut by_version = self.ask_every_broker(|broker| Ok(broker.version().to_owned()))?;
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
