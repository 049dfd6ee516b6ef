//! The flags that several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use ledgerlift::ops::Destination;
use ledgerlift::{Inputs, Mode, Release};

const MOST_THREADS: usize = 1024;

#[derive(clap::Args)]
pub struct Paths {
    /// zk:HOST:PORT, an admin URL, bookie and ZooKeeper directories or tar archives, dumps, admin JSON, bundles, a replay file, JSON Lines, or -
    #[arg(value_name = "INPUT", required = true)]
    pub paths: Vec<PathBuf>,
}

/// How to read the inputs.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Only this namespace, or those that match a glob such as 'acme/*'; repeatable
    #[arg(long = "namespace", value_name = "T/N")]
    namespaces: Vec<String>,
    /// Not this namespace, or those that match a glob; repeatable
    #[arg(long = "exclude-namespace", value_name = "T/N")]
    excluded_namespaces: Vec<String>,
    /// Also bring back policies that survive only in dead ledgers
    #[arg(long)]
    recover_lost: bool,
    /// Go on with what is known where entries are missing, and exit 3
    #[arg(long, conflicts_with = "require_complete")]
    salvage: bool,
    /// Fail unless every namespace is proven complete
    #[arg(long)]
    require_complete: bool,
    /// The writer's schema, where the inputs lack it
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The password of ledgers with MAC digests
    #[arg(long, value_name = "FILE")]
    ledger_password_file: Option<PathBuf>,
    #[command(flatten)]
    bookies: ReadingBookies,
    #[command(flatten)]
    reaching: super::access::Reaching,
}

/// How to read from bookies.
#[derive(clap::Args, Clone)]
pub struct ReadingBookies {
    /// Take only the metadata from an admin URL, and the entries from the bookies
    #[arg(long)]
    from_bookies: bool,
    /// Read from bookies or their files at no more than this many bytes a second, as in 100M
    #[arg(long, value_name = "RATE", value_parser = rate)]
    max_read_rate: Option<u64>,
}

impl ReadingBookies {
    pub fn apply_to(self, inputs: &mut Inputs) {
        inputs.from_bookies = self.from_bookies;
        inputs.max_read_rate = self.max_read_rate;
    }
}

impl Reading {
    pub fn inputs(self, paths: Vec<PathBuf>) -> Inputs {
        let mut inputs = Inputs::new(paths);
        inputs.namespaces = self.namespaces;
        inputs.excluded_namespaces = self.excluded_namespaces;
        inputs.recover_lost = self.recover_lost;
        inputs.salvage = self.salvage;
        inputs.require_complete = self.require_complete;
        inputs.schema = self.schema;
        inputs.ledger_password_file = self.ledger_password_file;
        self.bookies.apply_to(&mut inputs);
        inputs.access = self.reaching.access();
        inputs
    }
}

/// How to read the inputs, and which of their events count.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Reading")]
pub struct SelectionFlags {
    /// Only topics that match, by full or local name; repeatable
    #[arg(long = "topic", value_name = "GLOB")]
    topics: Vec<String>,
    /// The state at a past time: 2025-01-31T09:30:00Z, or milliseconds since 1970
    #[arg(long, value_name = "TIME", value_parser = time)]
    as_of: Option<i64>,
    /// Leave out topics that ZooKeeper does not list
    #[arg(long)]
    drop_missing_topics: bool,
    #[command(flatten)]
    reading: Reading,
}

impl SelectionFlags {
    pub fn inputs(self, paths: Vec<PathBuf>) -> Inputs {
        let mut inputs = self.reading.inputs(paths);
        inputs.topics = self.topics;
        inputs.as_of = self.as_of;
        inputs.drop_missing_topics = self.drop_missing_topics;
        inputs
    }
}

/// Where the policies are going.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetFlags {
    /// The target release: 2.8.1, or 2.8 for that line's last patch
    #[arg(long, value_name = "RELEASE")]
    to: Option<Release>,
    /// The schema of a vendor's or a future build
    #[arg(long, value_name = "FILE")]
    to_schema: Option<PathBuf>,
    #[command(flatten)]
    rewriting: Rewriting,
}

/// What to change on the way to any release.
#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct Rewriting {
    /// The value of a field where the source has none; repeatable
    #[arg(long = "default", value_name = "FIELD=VALUE", value_parser = assignment)]
    defaults: Vec<(String, String)>,
    /// Move a namespace's policies to another; repeatable
    #[arg(long, value_name = "A=B", value_parser = renaming)]
    map_namespace: Vec<(String, String)>,
    /// Rename a cluster in cluster lists; repeatable
    #[arg(long, value_name = "A=B", value_parser = renaming)]
    map_cluster: Vec<(String, String)>,
    /// Accept that the target cannot hold some values
    #[arg(long)]
    allow_loss: bool,
}

impl Rewriting {
    pub fn destination(self) -> Destination {
        let mut destination = Destination::default();
        destination.defaults = self.defaults;
        destination.namespace_map = self.map_namespace;
        destination.cluster_map = self.map_cluster;
        destination.allow_loss = self.allow_loss;
        destination
    }
}

impl TargetFlags {
    pub fn destination(self) -> Destination {
        let mut destination = self.rewriting.destination();
        destination.release = self.to;
        destination.schema = self.to_schema;
        destination
    }

    /// `None` if no flag asks for a conversion, for the commands that otherwise show policies as stored.
    pub fn if_given(self) -> Result<Option<Destination>, ledgerlift::Error> {
        let Rewriting { defaults, map_namespace, map_cluster, .. } = &self.rewriting;
        let changes_something = [defaults, map_namespace, map_cluster].iter().any(|pairs| !pairs.is_empty());
        match self.to.is_some() || self.to_schema.is_some() {
            true => Ok(Some(self.destination())),
            false if changes_something => {
                Err(ledgerlift::Error::Usage("--default and the --map flags need --to RELEASE".into()))
            }
            false => Ok(None),
        }
    }
}

pub fn mode(history: bool) -> Mode {
    if history { Mode::History } else { Mode::State }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected a name, then =, then a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn renaming(text: &str) -> Result<(String, String), &'static str> {
    assignment(text).ok().filter(|(_, new)| !new.is_empty()).ok_or("expected OLD=NEW")
}

pub fn threads(text: &str) -> Result<NonZeroUsize, String> {
    text.parse()
        .ok()
        .filter(|count: &NonZeroUsize| count.get() <= MOST_THREADS)
        .ok_or(format!("expected a number from 1 to {MOST_THREADS}"))
}

/// K, M and G count in 1024s, with or without `iB`, `B` or `/s` after them.
fn rate(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_lowercase();
    let text = text.trim_end_matches("/s").trim_end_matches('b').trim_end_matches('i');
    let power =
        ['k', 'm', 'g'].into_iter().zip(1..).find(|(unit, _)| text.ends_with(*unit)).map_or(0, |(_, power)| power);
    let number =
        text[..text.len() - power.min(1) as usize].trim().parse::<f64>().ok().filter(|number| number.is_finite());
    let bytes = number.map(|number| (number * 1024f64.powi(power)) as u64);
    bytes.filter(|bytes| *bytes >= 1024).ok_or("expected bytes a second, at least 1K, as in 500K, 100M or 1G")
}

fn time(text: &str) -> Result<i64, &'static str> {
    /// From 2001 to 2286.
    const THIRTEEN_DIGITS: std::ops::Range<i64> = 1_000_000_000_000..10_000_000_000_000;
    let text = text.trim();
    match (text.parse::<i64>(), text.parse::<jiff::Timestamp>()) {
        (Ok(milliseconds), _) if THIRTEEN_DIGITS.contains(&milliseconds) => Ok(milliseconds),
        (Ok(seconds), _) if THIRTEEN_DIGITS.contains(&seconds.saturating_mul(1000)) => {
            Err("this looks like seconds. Give milliseconds since 1970, or a time such as 2025-01-31T09:30:00Z")
        }
        (Ok(_), _) => Err("milliseconds since 1970 have 13 digits. Give those, or a time such as 2025-01-31T09:30:00Z"),
        (_, Ok(time)) => Ok(time.as_millisecond()),
        _ => Err(
            "expected a time with its zone, such as 2025-01-31T09:30:00Z or 2025-01-31T10:30+01:00, or milliseconds since 1970",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_take_the_usual_suffixes() {
        assert_eq!(
            ["2048", "2k", "1.5M", "100MiB/s", "1GB"].map(rate),
            [2048, 2048, 3 << 19, 100 << 20, 1 << 30].map(Ok)
        );
        assert!(["", "M", "0", "100", "-1M", "fast", "1T", "é"].iter().all(|text| rate(text).is_err()));
    }

    #[test]
    fn a_time_must_be_unambiguous() {
        assert_eq!(
            ["2001-09-09T01:46:40Z", "2001-09-09 02:46:40+01:00", "1000000000000"].map(time),
            [Ok(1_000_000_000_000); 3]
        );
        assert!(["2001-09-09T01:46:40", "2001-09-09", "1000000000"].iter().all(|text| time(text).is_err()));
        let not_milliseconds = ["0", "-1", "20261225", "202612251010", "20261225101000", "1798193400000000"];
        assert_eq!(not_milliseconds.map(|text| time(text).unwrap_err().contains("13 digits")), [true; 6]);
    }
}
