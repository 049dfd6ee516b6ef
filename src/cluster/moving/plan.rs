//! What it takes to give a cluster a layout. No broker is asked.

use serde_json::{Value, json};

use super::comparison::{Agreement, Part};
use super::stages::{self, PolicyView};
use crate::layout::schema::{self, Definition};
use crate::layout::{Layout, LocalTopic, NamespaceLayout, Tenant, TopicLayout, policies};
use crate::policy::meaning::{self, FieldDifference};

#[derive(Default)]
pub struct LayoutPlan<'a> {
    pub agreement: Agreement,
    pub tenants: Vec<TenantWork<'a>>,
    /// Every namespace of the layout.
    pub namespaces: Vec<NamespaceWork<'a>>,
}

pub struct TenantWork<'a> {
    pub name: &'a str,
    pub tenant: Tenant,
    pub exists: bool,
}

pub struct NamespaceWork<'a> {
    pub name: &'a str,
    pub desired: &'a NamespaceLayout,
    pub action: NamespaceAction,
    /// By topic, the versions to add.
    pub schemas: Vec<(&'a str, Vec<&'a Definition>)>,
    /// A topic is to end up with several versions.
    pub takes_histories: bool,
    pub topics: Vec<TopicWork<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NamespaceAction {
    /// It is created open, and closed at the end.
    Create,
    /// It exists, and is opened and closed like a new one.
    Finish,
    /// It is given the source's policies at the end.
    Overwrite,
    /// It differs, and stays so.
    Leave,
    Same,
}

impl NamespaceAction {
    pub fn sets_policies(self) -> bool {
        !matches!(self, NamespaceAction::Same | NamespaceAction::Leave)
    }
}

pub struct TopicWork<'a> {
    pub name: &'a LocalTopic,
    pub desired: &'a TopicLayout,
    pub action: TopicAction,
    pub subscriptions: Vec<&'a (String, Option<u32>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopicAction {
    Create,
    AddPartitions,
    /// Its creation was cut short.
    CompletePartitions,
    Keep,
}

/// The user's choices, as far as a plan depends on them.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub view: &'a PolicyView,
    pub overwrite: bool,
    pub show_secrets: bool,
}

fn difference(path: &str, a: Value, b: Value) -> Vec<FieldDifference> {
    vec![FieldDifference { path: path.into(), a, b }]
}

impl Planner<'_> {
    /// `desired` has canonical policies, and `present` those that the cluster shows.
    pub fn plan<'a>(&self, desired: &'a Layout, present: &Layout) -> LayoutPlan<'a> {
        let mut plan = LayoutPlan::default();
        for kind in [Part::Tenants, Part::Namespaces, Part::Grants, Part::Topics, Part::Schemas, Part::Subscriptions] {
            plan.agreement.of(kind);
        }
        for (name, tenant) in &desired.tenants {
            self.plan_tenant(name, tenant, present.tenants.get(name), &mut plan);
        }
        let nothing = NamespaceLayout::default();
        for (name, desired) in &desired.namespaces {
            let present = present.namespaces.get(name);
            let action = self.plan_policies(name, desired, present, &mut plan);
            let mut work = NamespaceWork {
                name,
                desired,
                action,
                schemas: Vec::new(),
                takes_histories: false,
                topics: Vec::new(),
            };
            let present = present.unwrap_or(&nothing);
            plan_schemas(&mut work, present, &mut plan);
            if work.takes_histories && action == NamespaceAction::Same {
                work.action = NamespaceAction::Finish;
            }
            for (topic, layout) in &desired.topics {
                work.topics.extend(self.plan_topic(name, (topic, layout), present.topics.get(topic), &mut plan));
            }
            plan.namespaces.push(work);
        }
        plan
    }

    fn plan_tenant<'a>(&self, name: &'a str, desired: &Tenant, present: Option<&Tenant>, plan: &mut LayoutPlan<'a>) {
        let mut work = TenantWork { name, tenant: desired.clone(), exists: present.is_some() };
        let Some(present) = present else {
            plan.agreement.of(Part::Tenants).create += 1;
            return plan.tenants.push(work);
        };
        // Other namespaces of the tenant may depend on the clusters that it has.
        work.tenant.allowed_clusters.extend(present.allowed_clusters.iter().cloned());
        if work.tenant == *present {
            plan.agreement.of(Part::Tenants).same += 1;
        } else if name == "public" && present.admin_roles.is_empty() {
            // Every new cluster has this one.
            plan.agreement.of(Part::Tenants).create += 1;
            plan.tenants.push(work);
        } else {
            let [a, b] =
                [present, &work.tenant].map(|tenant| tenant.to_json().as_object().cloned().unwrap_or_default());
            plan.agreement.of(Part::Tenants).differs += 1;
            plan.agreement.conflict(Part::Tenants, name, meaning::differences(&a, &b), true);
            plan.tenants.extend(self.overwrite.then_some(work));
        }
    }

    fn plan_policies(
        &self,
        name: &str,
        desired: &NamespaceLayout,
        present: Option<&NamespaceLayout>,
        plan: &mut LayoutPlan<'_>,
    ) -> NamespaceAction {
        let grants = policies::grants(&desired.policies);
        let Some(present) = present else {
            plan.agreement.of(Part::Namespaces).create += 1;
            plan.agreement.of(Part::Grants).create += grants.len() as u64;
            return NamespaceAction::Create;
        };
        let [has, wants] = self.view.sides(&present.policies, &desired.policies);
        let lacking = grants.iter().filter(|grant| !grant.is_in(&has)).count() as u64;
        plan.agreement.of(Part::Grants).same += grants.len() as u64 - lacking;
        let is_unused = present.topics.is_empty() && self.view.is_blank(&present.policies);
        if has == wants {
            plan.agreement.of(Part::Namespaces).same += 1;
            NamespaceAction::Same
        } else if is_unused
            || (stages::is_unfinished(&present.policies) && !stages::was_changed_by_others(&has, &wants))
        {
            plan.agreement.of(Part::Namespaces).create += 1;
            plan.agreement.of(Part::Grants).create += lacking;
            NamespaceAction::Finish
        } else {
            plan.agreement.of(Part::Namespaces).differs += 1;
            plan.agreement.of(Part::Grants).differs += lacking;
            plan.agreement.conflict(
                Part::Namespaces,
                name,
                policies::differences(&has, &wants, self.show_secrets),
                true,
            );
            if self.overwrite { NamespaceAction::Overwrite } else { NamespaceAction::Leave }
        }
    }

    fn plan_topic<'a>(
        &self,
        namespace: &str,
        (name, desired): (&'a LocalTopic, &'a TopicLayout),
        present: Option<&TopicLayout>,
        plan: &mut LayoutPlan<'_>,
    ) -> Option<TopicWork<'a>> {
        let is_lacking =
            |wanted: &&_| present.is_none_or(|present| present.subscriptions.binary_search(wanted).is_err());
        let subscriptions: Vec<_> = desired.subscriptions.iter().filter(is_lacking).collect();
        let lacking = subscriptions.chunk_by(|a, b| a.0 == b.0).count() as u64;
        plan.agreement.of(Part::Subscriptions).same +=
            desired.subscriptions.chunk_by(|a, b| a.0 == b.0).count() as u64 - lacking;
        let action = match present {
            None => {
                plan.agreement.of(Part::Topics).create += 1;
                TopicAction::Create
            }
            Some(present) if present.partitions == desired.partitions => {
                plan.agreement.of(Part::Topics).same += 1;
                let is_cut_short = present.stored_partitions < present.partitions && !subscriptions.is_empty();
                if is_cut_short { TopicAction::CompletePartitions } else { TopicAction::Keep }
            }
            Some(present) => {
                let can_grow = (1..desired.partitions).contains(&present.partitions);
                let fields = difference("partitions", present.partitions.into(), desired.partitions.into());
                plan.agreement.of(Part::Topics).differs += 1;
                plan.agreement.conflict(Part::Topics, name.full_name(namespace), fields, can_grow);
                if !(can_grow && self.overwrite) {
                    plan.agreement.of(Part::Subscriptions).differs += lacking;
                    return None;
                }
                TopicAction::AddPartitions
            }
        };
        plan.agreement.of(Part::Subscriptions).create += lacking;
        (action != TopicAction::Keep || lacking > 0).then_some(TopicWork { name, desired, action, subscriptions })
    }
}

/// A history can only be added to. The cluster may have versions beyond the source's.
fn plan_schemas<'a>(work: &mut NamespaceWork<'a>, present: &NamespaceLayout, plan: &mut LayoutPlan<'_>) {
    for (topic, versions) in &work.desired.schemas {
        let wanted = schema::history(versions);
        let has = present.schemas.get(topic).map_or(Vec::new(), |versions| schema::history(versions));
        let shared = wanted.iter().zip(&has).take_while(|(wanted, has)| wanted.means_the_same(has)).count();
        let (counts, rest) = (plan.agreement.of(Part::Schemas), &wanted[shared..]);
        counts.same += shared as u64;
        if let Some((wanted, has)) = rest.first().zip(has.get(shared)) {
            counts.differs += rest.len() as u64;
            let [a, b] =
                [has, wanted].map(|it| json!({"type": it.kind, "schema": it.text, "properties": it.properties}));
            plan.agreement.conflict(
                Part::Schemas,
                format!("{}/{topic}", work.name),
                difference(&format!("version {shared}"), a, b),
                false,
            );
        } else if !rest.is_empty() {
            counts.create += rest.len() as u64;
            work.takes_histories |= wanted.len() > 1;
            work.schemas.push((topic, rest.to_vec()));
        }
    }
}
