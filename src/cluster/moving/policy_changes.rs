//! Takes one namespace's policies from what they are to what they should be. Brokers keep them all in one node, so the
//! calls go one at a time.

use std::collections::BTreeSet;

use serde_json::Value;

use super::stages::{self, Contents, PolicyView};
use crate::broker::{Cluster, Error};
use crate::layout::fields::{FIELDS, Field, MOST_SUBSCRIPTIONS, Route};
use crate::layout::{NamespacePolicies, policies};

pub struct PolicyWriter<'a> {
    pub cluster: &'a Cluster,
    pub view: &'a PolicyView,
    pub namespace: &'a str,
    /// Canonical.
    pub desired: &'a NamespacePolicies,
}

/// The way from a namespace's policies to others.
struct Transition {
    /// Both sides, as they are compared.
    present: NamespacePolicies,
    wanted: NamespacePolicies,
    /// The wanted policies, as the admin API takes them.
    written: NamespacePolicies,
}

impl Transition {
    /// The fields that change: first the one that holds the mark, if it does, and then the others.
    fn changes(&self) -> (Vec<&'static Field>, Vec<&'static Field>) {
        let changed = FIELDS.iter().filter(|field| self.present.get(field.name) != self.wanted.get(field.name));
        changed.partition(|field| field.name == MOST_SUBSCRIPTIONS)
    }
}

impl PolicyWriter<'_> {
    pub fn create(&self, contents: Contents) -> Result<(), Error> {
        self.cluster.create_namespace(self.namespace, policies::for_writing(&self.view.opening(self.desired, contents)))
    }

    /// Marks a namespace that exists, and then gives it the other policies of an open one. One that is refused now is
    /// tried again, and reported, when the namespace is closed. Grants wait until then, as they need their topics.
    pub fn open(&self, contents: Contents) -> Result<(), Error> {
        let transition = self.transition_to(&self.view.opening(self.desired, contents))?;
        let (mark, mut others) = transition.changes();
        mark.into_iter().try_for_each(|field| self.set(field, &transition))?;
        others.retain(|field| transition.wanted.contains_key(field.name) && field.route != Route::Grants);
        self.set_all(others, &transition).map(drop)
    }

    /// Sets every policy, and gives the refusals. After one, the mark stays, so that the next run tries again.
    pub fn close(&self) -> Result<Vec<Error>, Error> {
        let transition = self.transition_to(self.desired)?;
        let (mark, others) = transition.changes();
        let refused = self.set_all(others, &transition)?;
        // Brokers check a retention against the quota and a quota against the retention, so one may have to wait.
        let mut refused = self.set_all(refused.into_iter().map(|(field, _)| field).collect(), &transition)?;
        if refused.is_empty() || !stages::is_unfinished(&transition.present) {
            refused.extend(self.set_all(mark, &transition)?);
        }
        Ok(refused.into_iter().map(|(_, error)| error).collect())
    }

    fn transition_to(&self, target: &NamespacePolicies) -> Result<Transition, Error> {
        let Some(Value::Object(mut stored)) = self.cluster.namespace_policies(self.namespace)? else {
            return Err(Error::Unsettled(format!("{} does not exist", self.namespace)));
        };
        stored.extend(self.cluster.local_policies(self.namespace)?);
        let [present, wanted] = self.view.sides(&stored, target);
        let mut written = self.view.implied.clone();
        written.extend(policies::for_writing(target).into_iter().filter(|(name, _)| wanted.contains_key(name)));
        Ok(Transition { present, wanted, written })
    }

    /// Gives the fields that were refused.
    fn set_all(
        &self,
        fields: Vec<&'static Field>,
        transition: &Transition,
    ) -> Result<Vec<(&'static Field, Error)>, Error> {
        let mut refused = Vec::new();
        for field in fields {
            match self.set(field, transition) {
                Err(error) if self.cluster.is_cluster_wide(&error) => return Err(error),
                result => refused.extend(result.err().map(|error| (field, error))),
            }
        }
        Ok(refused)
    }

    fn set(&self, field: &Field, Transition { present, wanted, written }: &Transition) -> Result<(), Error> {
        let (cluster, namespace, value) = (self.cluster, self.namespace, written.get(field.name));
        match field.route {
            Route::Grants => {
                // One grant that is refused, as for a topic that is gone, must not keep the others out.
                let mut first_refusal = Ok(());
                for grant in policies::grants(wanted).into_iter().filter(|grant| !grant.is_in(present)) {
                    match cluster.grant(namespace, grant) {
                        Err(error) if cluster.is_cluster_wide(&error) => return Err(error),
                        result => first_refusal = first_refusal.and(result),
                    }
                }
                first_refusal
            }
            Route::Quotas => {
                let sides = [present, wanted].map(|side| side.get(field.name).and_then(Value::as_object));
                let kinds: BTreeSet<_> = sides.into_iter().flatten().flat_map(|quotas| quotas.keys()).collect();
                let quota = |kind: &str| value.and_then(|quotas| quotas.get(kind)).cloned();
                kinds.into_iter().try_for_each(|kind| cluster.set_quota(namespace, kind, quota(kind)))
            }
            Route::PerCluster(_) => {
                cluster.set_policy(namespace, field, value.map(|rates| rates[&self.view.cluster].clone()))
            }
            _ => cluster.set_policy(namespace, field, value.cloned()),
        }
    }
}
