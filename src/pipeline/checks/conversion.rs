//! What `convert` would refuse.

use super::{Cause, Causes, Checker};
use crate::pipeline::arrange::Arrangement;
use crate::pipeline::change::{self, Change};
use crate::pipeline::error::Error;
use crate::progress::Progress;
use crate::replay_file::Mode;

impl Checker<'_> {
    pub(super) fn unconvertible(&self, progress: &dyn Progress) -> Result<Causes, Error> {
        let mut causes = Causes::default();
        let converter = self.conversion.converter(&self.folded.dataset.schemas, Mode::State);
        let changes = match Arrangement::new(self.folded, Some(self.conversion), Mode::State)?.convert(
            &converter,
            progress,
            |_| Ok(()),
        ) {
            Ok(tally) => change::list(tally),
            Err(Error::Event { topic, problem, .. }) => {
                let remedy = "set that policy again on the source, or edit the output of `ledgerlift cat`";
                causes.add(
                    Cause::blocker("unconvertible", format!("an event cannot be converted: {problem}"), remedy),
                    topic,
                );
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        for change in changes {
            if let Change::Loss { field, topics, count } = change {
                let remedy = "choose a release that has it, remove the policy, or convert with --allow-loss";
                causes.add_many(
                    Cause::blocker("loss", format!("the target cannot hold {field}"), remedy),
                    count,
                    topics,
                );
            }
        }
        Ok(causes)
    }
}
