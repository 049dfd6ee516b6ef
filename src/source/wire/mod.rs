//! Running bookies as an input, with the metadata from a running ZooKeeper (`zk:`) or from the admin API.
//!
//! This only gathers. The metadata becomes the same sources as files give, the entries go into the same store, and
//! `changelog` gives the verdict.

mod download;
mod followed;
mod from_admin;
mod from_zookeeper;
pub mod layout;
pub mod ledger;
pub mod stores;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use rayon::prelude::*;

use self::download::{Download, NamespaceLedgers};
use self::ledger::LedgerReader;
use self::stores::LiveStores;
use super::{Error, Inputs, as_url, provenance};
use crate::bookie::{AddressLookup, Bookies};
use crate::broker::{self, Cluster, RetryPolicy};
use crate::changelog::store::FileRuns;
use crate::changelog::{Assessment, Evidence, LiveRead};
use crate::metadata::{Metadata, Provenance, Source};
use crate::progress::{Progress, Unit};
use crate::zk::ZooKeeperAddress;

/// How many namespaces are read at once, each with one connection in use.
const WORKERS: usize = 8;
const READING_NAMESPACES: &str = "reading namespaces from bookies";
/// How Pulsar's configuration names the stores that only brokers are asked about.
const OTHER_STORES: [&str; 3] = ["oxia:", "etcd:", "rocksdb:"];

/// All that was read over the network.
#[derive(Default)]
pub struct WireRead {
    /// Each with the address of its store.
    pub sources: Vec<(String, Source)>,
    /// The admin API's stats and schemas.
    pub documents: Metadata,
    pub files: Vec<FileRuns>,
    pub evidence: Evidence,
    /// By namespace, what the reading showed beside the metadata and the entries.
    pub remarks: BTreeMap<String, Assessment>,
    /// The namespaces whose ledgers could not be listed, each with the reason as its gap.
    pub unread: Vec<LiveRead>,
    /// Those that were seen, selected or not.
    pub namespaces: Vec<String>,
    /// Whether `documents` has the logs of every selected namespace. A source says that of itself.
    pub lists_every_namespace: bool,
    pub provenance: Option<Provenance>,
    pub notes: Vec<String>,
}

/// The input's text, if it is the address of a metadata store and no file has that name.
pub fn as_store_address(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| (ZooKeeperAddress::is_meant_by(text) || is_other_store(text)) && !path.exists())
}

fn is_other_store(text: &str) -> bool {
    OTHER_STORES.iter().any(|scheme| text.trim_start_matches("metadata-store:").starts_with(scheme))
}

/// The stores at the `zk:` inputs, if there are any.
pub fn live_stores(inputs: &Inputs) -> Result<Option<LiveStores>, Error> {
    let parse = |text: &str| match is_other_store(text) {
        true => Err(Error::NotZooKeeper),
        false => Ok(ZooKeeperAddress::parse(text)?),
    };
    let addresses = inputs.paths.iter().filter_map(|path| as_store_address(path)).map(parse);
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    (!addresses.is_empty()).then(|| LiveStores::find(&addresses, &inputs.access)).transpose()
}

impl LedgerReader {
    /// For the bookies that have registered in those stores.
    pub fn of_stores(stores: &LiveStores, inputs: &Inputs) -> Result<Self, Error> {
        LedgerReader::new(stores.ledgers.bookies.clone(), stores.ledgers.address_lookup(), inputs)
    }

    fn new(all_bookies: Vec<String>, look_up: AddressLookup, inputs: &Inputs) -> Result<Self, Error> {
        let bookies = Bookies::new(&inputs.access, inputs.max_read_rate, look_up)?;
        Ok(LedgerReader { bookies, all_bookies, passwords: super::logs::given_passwords(inputs)? })
    }
}

impl WireRead {
    /// `None` if no input leads to bookies. `with_topics` also lists each namespace's topics.
    pub fn of(inputs: &Inputs, with_topics: bool, progress: &dyn Progress) -> Result<Option<Self>, Error> {
        let mut urls = inputs.paths.iter().filter_map(|path| as_url(path)).filter(|_| inputs.from_bookies);
        let has_store = inputs.paths.iter().any(|path| as_store_address(path).is_some());
        let download = |reader| Download::new(reader, RetryPolicy::new(&inputs.access));
        if let Some(url) = urls.next() {
            if has_store || urls.next().is_some() {
                return Err(Error::TwoRoutesToBookies);
            }
            let cluster = Cluster::connect(url, &inputs.access)?;
            let provenance = Some(provenance::of_cluster(&cluster)?);
            let (all_bookies, look_up) = from_admin::find_bookies(&cluster, inputs)?;
            let reader = LedgerReader::new(all_bookies, look_up, inputs)?;
            return Ok(Some(WireRead {
                provenance,
                ..from_admin::read(&cluster, download(reader), inputs, progress)?
            }));
        }
        let Some(stores) = live_stores(inputs)? else { return Ok(None) };
        let provenance = Some(Provenance {
            cluster: stores.cluster_name()?,
            url: Some(stores.local.address.to_string()),
            read_at: Some(jiff::Timestamp::now().as_millisecond()),
            ..Provenance::default()
        });
        let download = download(LedgerReader::of_stores(&stores, inputs)?);
        Ok(Some(WireRead { provenance, ..from_zookeeper::read(&stores, download, inputs, with_topics, progress)? }))
    }

    /// Fails if the bookies refuse this client, which would otherwise be a gap in every ledger.
    fn of_download(download: Download, ledgers: Vec<NamespaceLedgers>) -> Result<Self, Error> {
        let bookies = &download.reader.bookies;
        let failures = bookies.failures();
        if let Some((bookie, failure)) = failures.iter().find(|(_, it)| it.is_refusal() && !bookies.has_any_answered())
        {
            return Err(Error::Bookie { bookie: bookie.clone(), problem: failure.clone().into() });
        }
        let notes = failures.iter().map(|(bookie, failure)| format!("bookie {bookie} {failure}")).collect();
        let (files, evidence) = download.finish(ledgers)?;
        Ok(WireRead { files, evidence, notes, ..WireRead::default() })
    }
}

/// Reads several items at a time, and gives the results in order. The work waits on the network, so the number of
/// processors does not size it.
fn in_parallel<T: Sync, R: Send>(
    stage: &str,
    items: &[T],
    read: impl Fn(&T) -> Result<R, Error> + Sync,
    progress: &dyn Progress,
) -> Result<Vec<R>, Error> {
    let workers = rayon::ThreadPoolBuilder::new().num_threads(WORKERS).build();
    let workers = workers.map_err(|error| broker::Error::Unsettled(format!("cannot start threads: {error}")))?;
    progress.begin(stage, items.len() as u64, Unit::Items);
    let read_one = |item| read(item).inspect(|_| progress.advance(1));
    workers.install(|| items.par_iter().with_max_len(1).map(read_one).collect())
}
