//! The real planning and undo-file code, against a cluster that is a map of events.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::plan::{self, Choices, NamespacePlan};
use super::undo::{self, UndoFile};
use crate::cluster::desired::{self, Desired};
use crate::cluster::sets::PolicySets;
use crate::cluster::updates::{Encoder, Update};
use crate::pipeline::{self, Destination};
use crate::policy::convert::Target;
use crate::policy::event::Origin;
use crate::policy::schema::Schemas;
use crate::replay_file::SavedFrom;
use crate::source::Needs;
use crate::{Inputs, Verdict};

const NAMESPACE: &str = "t/n";

/// A topic and a scope.
type Subject = (String, bool);
/// Each set has a TTL, or nothing.
type Ttls = BTreeMap<Subject, Option<i64>>;

struct Model {
    target: Target,
    /// Stands for the cluster's identity.
    log_created: i64,
    log: BTreeMap<Subject, Update>,
    folder: PathBuf,
}

/// What a replay did.
struct Replayed {
    /// The earlier value of each set that it wrote.
    overwritten: Ttls,
    published: Vec<Update>,
    kept_its_file: bool,
    is_finished: bool,
}

fn subject(topic: usize, global: bool) -> Subject {
    (format!("persistent://{NAMESPACE}/{topic}"), global)
}

impl Model {
    fn new(release: &str, log_created: i64, folder: &Path) -> Self {
        let target = Target::built_in(release.parse().unwrap()).unwrap();
        Model { target, log_created, log: BTreeMap::new(), folder: folder.into() }
    }

    fn encoder(&self) -> Encoder<'_> {
        Encoder { target: &self.target, cluster: Some("lab") }
    }

    /// The TTL also stands for the event's place in the log.
    fn update(&self, (topic, global): &Subject, ttl: i64) -> Update {
        let (parts, mut payload) = (crate::pulsar::names::Topic::parse(topic).unwrap().parts(), Vec::new());
        let policies = json!({"messageTTLInSeconds": ttl, "isGlobal": global});
        self.target.schema.encode_update(parts, policies, &mut payload).unwrap();
        Update { topic: topic.clone(), global: *global, payload, origin: Origin { ledger: ttl, ..Origin::NOWHERE } }
    }

    fn set(&mut self, subject: Subject, ttl: i64) {
        self.log.insert(subject.clone(), self.update(&subject, ttl));
    }

    fn ttls<'a>(&self, updates: impl IntoIterator<Item = &'a Update>) -> Ttls {
        let ttl = |update: &Update| update.policies(&self.target).unwrap()["messageTTLInSeconds"].as_i64();
        updates.into_iter().map(|update| ((update.topic.clone(), update.global), ttl(update))).collect()
    }

    /// Without the empty sets, which mean the same as none.
    fn state(&self) -> Ttls {
        self.ttls(self.log.values()).into_iter().filter(|(_, ttl)| ttl.is_some()).collect()
    }

    fn back_up(&self, name: &str) {
        let file = std::fs::File::create(self.folder.join(name)).unwrap();
        let namespaces = [(NAMESPACE, Verdict::Complete, self.log.values().collect())];
        self.encoder().write(&file, SavedFrom::default(), &namespaces).unwrap();
    }

    fn open(&self, name: &str) -> Desired {
        let inputs = Inputs::new([self.folder.join(name)]);
        let dataset = pipeline::load(&inputs, Needs::default(), &()).unwrap();
        let folded = desired::fold(&dataset, &inputs, None, &()).unwrap();
        Desired::convert(&folded, &Destination::default(), self.target.clone()).unwrap()
    }

    fn saved_in(&self, name: &str) -> Ttls {
        self.ttls(self.open(name).namespaces.values().flat_map(|namespace| &namespace.updates))
    }

    fn plan(&self, desired: &Desired, prune: bool) -> Vec<NamespacePlan> {
        let schemas = Schemas::default();
        let schema = schemas.add(self.target.schema.clone()).ok();
        let events: Vec<_> = self.log.values().map(|update| update.as_event(schema)).collect();
        let choices = Choices {
            keeps_differing: false,
            prune: prune.then_some(&|_| true),
            list_changes: false,
            show_secrets: false,
        };
        let present = PolicySets { events: &events, schemas: &schemas };
        desired
            .states()
            .iter()
            .map(|state| plan::for_namespace(self.encoder(), state, present, choices).unwrap())
            .collect()
    }

    /// Is killed once it has published `most` events.
    fn replay(&mut self, input: &str, undo_name: &str, prune: bool, most: usize) -> Replayed {
        let desired = self.open(input);
        let plans = self.plan(&desired, prune);
        let replay = Some(undo::fingerprint(&desired, &prune.to_string()));
        // Each run comes through another broker.
        let url = format!("http://broker{most}");
        let now = SavedFrom { url, replay, log_created: Some(self.log_created), ..SavedFrom::default() };
        let undo = UndoFile::examine(&self.folder.join(undo_name), &[], self.encoder(), &now, &plans).unwrap();
        undo.begin(self.encoder(), &now).unwrap();

        let mut published: Vec<_> = plans.into_iter().flat_map(|plan| plan.updates).collect();
        let is_finished = published.len() < most;
        published.truncate(most);
        let (before, mut overwritten) = (self.state(), Ttls::new());
        for update in &published {
            let subject = (update.topic.clone(), update.global);
            overwritten.insert(subject.clone(), before.get(&subject).copied().flatten());
            self.log.insert(subject, update.clone());
        }
        if is_finished {
            undo.finish(&[self.folder.join(input)]).unwrap();
        }
        Replayed { overwritten, published, kept_its_file: undo.is_kept(), is_finished }
    }

    fn undo_files(&self) -> Vec<String> {
        let names =
            std::fs::read_dir(&self.folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let sorted: BTreeSet<_> = names.filter(|name| name.contains("undo") && name.ends_with(".avro")).collect();
        sorted.into_iter().collect()
    }
}

#[test]
fn no_overwritten_value_is_ever_missing_from_every_undo_file() {
    let (mut resumed, mut merged) = (0, 0);
    for seed in 0..12 {
        let (mut random, folder) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        // Two clusters of one name, whose operator uses the same file names for both.
        let mut clusters = [1, 2].map(|log_created| Model::new("4.2.4", log_created, folder.path()));
        // No value is used twice, so one that is found in a file was saved for that very change.
        let mut values = 1..;
        let mut change = |cluster: &mut Model, random: &mut fastrand::Rng| {
            cluster.set(subject(random.usize(..6), random.bool()), values.next().unwrap());
        };
        for backup in ["a.avro", "b.avro"] {
            (0..4).for_each(|_| change(&mut clusters[0], &mut random));
            clusters[0].back_up(backup);
        }

        let (mut overwritten, mut job) = (BTreeSet::new(), (0, "a.avro", false));
        // The replay that was cut short, with what it and its earlier runs have to give back.
        let mut unfinished: Option<(_, Ttls)> = None;
        for _ in 0..24 {
            if random.u8(..3) == 0 {
                job = (random.usize(..2), ["a.avro", "b.avro"][random.usize(..2)], random.bool());
            }
            let cluster = &mut clusters[job.0];
            (0..random.usize(..3)).for_each(|_| change(cluster, &mut random));
            let before = cluster.state();
            let most = if random.bool() { random.usize(..4) } else { usize::MAX };
            let run = cluster.replay(job.1, "undo.avro", job.2, most);
            overwritten.extend(run.overwritten.clone());

            let earlier = unfinished.take().filter(|(other, _)| *other == job).map(|(_, owed)| owed);
            resumed += usize::from(earlier.is_some() && run.kept_its_file);
            merged += usize::from(earlier.is_some() && !run.kept_its_file);
            let owed: Ttls = earlier.clone().into_iter().flatten().chain(run.overwritten.clone()).collect();
            if !run.is_finished {
                unfinished = Some((job, owed));
                continue;
            }
            let (backup, state) = (cluster.saved_in(job.1), cluster.state());
            assert!(backup.iter().all(|(subject, ttl)| state[subject] == *ttl), "seed {seed}");
            assert!(!job.2 || state == backup, "seed {seed}: a pruned cluster equals its backup");
            if owed.is_empty() {
                continue;
            }
            assert_eq!(cluster.saved_in("undo.avro"), owed, "seed {seed}: exactly what the replay changed");
            if random.bool() {
                overwritten.extend(cluster.replay("undo.avro", "undo.undo.avro", false, usize::MAX).overwritten);
                assert!(earlier.is_some() || cluster.state() == before, "seed {seed}: the undo is exact");
            }
        }
        let saved: BTreeSet<_> = clusters[0].undo_files().iter().flat_map(|name| clusters[0].saved_in(name)).collect();
        assert_eq!(Vec::from_iter(overwritten.difference(&saved)), Vec::<&(Subject, _)>::new(), "seed {seed}");
    }
    assert!(resumed > 5 && merged > 5, "{resumed} runs kept their file, and {merged} added to it");
}

#[test]
fn only_the_same_replay_on_the_same_cluster_keeps_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let [mut first, mut second] = [1, 2].map(|log_created| Model::new("4.2.4", log_created, folder.path()));
    (0..3).for_each(|topic| first.set(subject(topic, false), 60));
    first.back_up("a.avro");
    first.log.clear();

    assert!(!first.replay("a.avro", "undo.avro", false, 1).kept_its_file);
    assert!(first.replay("a.avro", "undo.avro", false, 1).kept_its_file);
    assert!(!second.replay("a.avro", "undo.avro", false, 1).kept_its_file);
    assert!(second.replay("a.avro", "undo.avro", false, usize::MAX).kept_its_file);
    // A run that finds nothing to do has nothing to save. It may follow one that was killed while it verified.
    assert!(second.replay("a.avro", "undo.avro", false, usize::MAX).kept_its_file);
    assert_eq!(second.undo_files(), ["undo.1.avro", "undo.avro"]);
}

#[test]
fn a_replay_that_was_interrupted_and_taken_back_starts_afresh() {
    let folder = tempfile::tempdir().unwrap();
    let mut cluster = Model::new("4.2.4", 1, folder.path());
    (0..3).for_each(|topic| cluster.set(subject(topic, false), 1));
    cluster.back_up("a.avro");
    (0..3).for_each(|topic| cluster.set(subject(topic, false), 2));
    cluster.replay("a.avro", "undo.avro", false, 1);
    cluster.replay("undo.avro", "undo.undo.avro", false, usize::MAX);

    cluster.set(subject(2, false), 1);
    assert!(!cluster.replay("a.avro", "undo.avro", false, usize::MAX).kept_its_file);
    assert_eq!(cluster.saved_in("undo.avro"), Ttls::from([0, 1].map(|topic| (subject(topic, false), Some(2)))));
}

#[test]
fn an_undo_file_of_the_first_release_makes_way_and_other_files_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let mut cluster = Model::new("4.2.4", 1, folder.path());
    cluster.back_up("a.avro");
    let released = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/released/undo-format-1.avro")).unwrap();
    std::fs::write(folder.path().join("undo.avro"), &released).unwrap();
    cluster.replay("a.avro", "undo.avro", false, usize::MAX);
    assert_eq!(std::fs::read(folder.path().join("undo.1.avro")).unwrap(), released);

    // The numbers keep their order, also once the operator has removed an early file.
    std::fs::rename(folder.path().join("undo.1.avro"), folder.path().join("undo.7.avro")).unwrap();
    cluster.replay("a.avro", "undo.avro", true, usize::MAX);
    assert_eq!(cluster.undo_files(), ["undo.7.avro", "undo.8.avro", "undo.avro"]);

    let notes = folder.path().join("notes");
    std::fs::write(&notes, "mine").unwrap();
    let refused = UndoFile::examine(&notes, &[], cluster.encoder(), &SavedFrom::default(), &[]).err().unwrap();
    assert_eq!((refused.id, std::fs::read(notes).unwrap()), ("undo-file", b"mine".to_vec()));
}

#[test]
fn a_vendors_field_survives_the_undo_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut cluster = Model::new("3.0.10", 1, folder.path());
    cluster.target.schema = crate::policy::vendor::tests::with_extra_field("3.0.10");
    cluster.set(subject(0, false), 60);
    cluster.back_up("a.avro");
    let payload = &mut cluster.log.get_mut(&subject(0, false)).unwrap().payload;
    payload.clear();
    cluster
        .target
        .schema
        .encode_update(["persistent", "t", "n", "0"], json!({"resourceGroupName": "gold"}), payload)
        .unwrap();

    let group = |cluster: &Model| {
        cluster.log[&subject(0, false)].policies(&cluster.target).unwrap()["resourceGroupName"].take()
    };
    cluster.replay("a.avro", "undo.avro", false, usize::MAX);
    assert_eq!(group(&cluster), json!(null));
    cluster.replay("undo.avro", "undo.undo.avro", false, usize::MAX);
    assert_eq!(group(&cluster), "gold");
}

#[test]
fn where_both_scopes_share_a_key_the_set_that_must_survive_goes_last() {
    let folder = tempfile::tempdir().unwrap();
    let mut cluster = Model::new("3.0.7", 1, folder.path());
    let order = |run: Replayed| run.published.iter().map(|update| update.global).collect::<Vec<_>>();
    cluster.set(subject(0, false), 2);
    cluster.back_up("local.avro");
    cluster.set(subject(0, true), 1);
    cluster.back_up("both.avro");

    assert_eq!(order(cluster.replay("local.avro", "undo.avro", true, usize::MAX)), [true, false]);
    assert_eq!(cluster.saved_in("undo.avro"), Ttls::from([(subject(0, false), Some(2)), (subject(0, true), Some(1))]));
    // The way back writes both sets in their first order, which the guard on shared keys allows.
    assert_eq!(order(cluster.replay("undo.avro", "undo.undo.avro", false, usize::MAX)), [true, false]);
    assert_eq!(cluster.state(), cluster.saved_in("both.avro"));
    cluster.replay("local.avro", "undo.avro", true, usize::MAX);
    // A backup of this same release loses nothing, and the local set was the later one there.
    let is_lossy = |cluster: &Model, name| crate::cluster::problem::lost_fields(&cluster.open(name).changes).is_some();
    assert!(!is_lossy(&cluster, "both.avro"));
    assert_eq!(order(cluster.replay("both.avro", "undo.avro", false, usize::MAX)), [true, false]);
    assert_eq!(cluster.state(), cluster.saved_in("both.avro"));

    // This release has the same schema, and kept both sets for good.
    Model { log: cluster.log.clone(), ..Model::new("3.0.13", 2, folder.path()) }.back_up("apart.avro");
    assert!(is_lossy(&cluster, "apart.avro"));
}

#[test]
fn overwriting_one_of_two_sets_with_a_shared_key_leaves_the_survivor_last() {
    for (is_global_written, is_global_later) in [(true, false), (true, true), (false, false), (false, true)] {
        let folder = tempfile::tempdir().unwrap();
        let mut cluster = Model::new("3.0.7", 1, folder.path());
        cluster.set(subject(0, is_global_written), 9);
        cluster.back_up("one.avro");
        cluster.set(subject(0, !is_global_later), 2);
        cluster.set(subject(0, is_global_later), 3);
        let before = cluster.state();

        for (input, undo_name) in [("one.avro", "undo.avro"), ("undo.avro", "undo.undo.avro")] {
            let published = cluster.replay(input, undo_name, false, usize::MAX).published;
            assert_eq!(published.last().unwrap().global, is_global_later, "{input}");
            assert_eq!(published.len(), 1 + usize::from(is_global_written != is_global_later), "{input}");
            // In this model the value stands for the place in the log, which publishing has changed.
            for (place, update) in (20..).zip(published) {
                cluster.log.get_mut(&(update.topic, update.global)).unwrap().origin.ledger = place;
            }
        }
        assert_eq!(cluster.state(), before);
    }
}
