//! Takes stock of each bookie directory among the inputs, so that a whole copy can be told from a part.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Error;
use super::entries::Scanned;
use super::input::{Input, InputKind};
use crate::bookkeeper::cookie::Cookie;
use crate::bookkeeper::journal;
use crate::changelog::bookies::{Directory, Flaw};
use crate::encoding::NotText;
use crate::metadata::NamespaceScope;

/// One directory's entry logs.
#[derive(Default)]
struct EntryLogs {
    /// Each log's number, and whether it has no record.
    is_empty: BTreeMap<u64, bool>,
    /// From the file `lastId`: the number of the newest log, which may only have been preallocated.
    last_id: Option<u64>,
    /// Whether the index of `DbLedgerStorage` lies beside them.
    has_locations: bool,
}

/// One of a bookie's small text files, or `None` if it is damaged. One that only its zero bytes keep from being read was
/// saved in another encoding, which the user can mend, so it is refused.
fn parse_text<T>(input: &Input, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Error> {
    let bytes = input.text()?;
    let text = String::from_utf8_lossy(&bytes);
    match parse(&text) {
        None if parse(&text.replace('\0', "")).is_some() => Err(input.invalid(NotText::ZeroBytes)),
        parsed => Ok(parsed),
    }
}

/// By folder. A damaged cookie is left out, and its bookie then proves nothing.
pub fn cookies(inputs: &[Input]) -> Result<BTreeMap<&Path, Cookie>, Error> {
    let mut cookies = BTreeMap::new();
    for input in inputs.iter().filter(|input| input.kind == InputKind::Cookie) {
        cookies.extend(parse_text(input, Cookie::parse)?.map(|cookie| (input.folder(), cookie)));
    }
    Ok(cookies)
}

/// What each folder with a cookie held. `scanned` is parallel to `inputs`.
pub fn take_stock(
    cookies: BTreeMap<&Path, Cookie>,
    inputs: &[Input],
    scanned: &[Option<Scanned>],
    vanished: &[PathBuf],
) -> Result<Vec<Directory>, Error> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    let beside_cookies = inputs.iter().zip(scanned).filter(|(input, _)| cookies.contains_key(input.folder()));
    beside_cookies.for_each(|file| files.entry(file.0.folder()).or_default().push(file));
    let mut by_bookie = BTreeMap::<_, Vec<_>>::new();
    for (folder, cookie) in cookies {
        let (mut directory, logs) = read_directory(folder, cookie, files.get(folder).map_or(&[], Vec::as_slice))?;
        let is_here = |path: &&PathBuf| std::path::absolute(path).is_ok_and(|path| path.parent() == Some(folder));
        let gone = vanished.iter().find(is_here).map(|path| Flaw::Vanished(path.display().to_string()));
        directory.flaw = directory.flaw.or(gone);
        by_bookie.entry(directory.cookie.bookie.clone()).or_default().push((directory, logs));
    }
    Ok(by_bookie.into_values().flat_map(check_entry_logs).collect())
}

fn read_directory(
    folder: &Path,
    cookie: Cookie,
    files: &[(&Input, &Option<Scanned>)],
) -> Result<(Directory, EntryLogs), Error> {
    let mut directory = Directory {
        path: folder.display().to_string(),
        cookie,
        scope: NamespaceScope::default(),
        has_entry_logs: false,
        journals: BTreeSet::new(),
        marked_journal: None,
        flaw: files.iter().find_map(|(_, scanned)| scanned.as_ref()?.flaw.clone()),
    };
    let has_locations = files.first().is_some_and(|(input, _)| input.has_beside("locations"));
    let mut logs = EntryLogs { has_locations, ..EntryLogs::default() };
    for (input, scanned) in files {
        match (input.kind, scanned) {
            (InputKind::EntryLog, Some(scanned)) => logs.is_empty.extend(input.number().zip(Some(scanned.is_empty))),
            (InputKind::Journal, _) => directory.journals.extend(input.number()),
            (InputKind::LastMark, _) => {
                directory.marked_journal = directory.marked_journal.max(journal::marked_journal(&input.content()?));
            }
            (InputKind::LastLogId, _) => {
                logs.last_id = parse_text(input, |text| u64::from_str_radix(text.trim(), 16).ok())?;
            }
            _ => {}
        }
    }
    Ok((directory, logs))
}

/// Says for each directory of one bookie whether it is a ledger directory, and whether it has lost its newest log.
///
/// `DbLedgerStorage` numbers each directory's logs on their own, and keeps an index named `locations` there. Sorted and
/// interleaved storage have one `EntryLoggerAllocator` for all directories, which writes its `lastId` into each.
fn check_entry_logs(directories: Vec<(Directory, EntryLogs)>) -> Vec<Directory> {
    let all_logs: BTreeMap<_, _> = directories.iter().flat_map(|(_, logs)| logs.is_empty.clone()).collect();
    let numbered: Vec<_> = directories.iter().filter(|(_, logs)| logs.last_id.is_some()).collect();
    let share_numbers = numbered.len() > 1
        && all_logs.len() == directories.iter().map(|(_, logs)| logs.is_empty.len()).sum::<usize>()
        && !numbered.iter().all(|(_, logs)| logs.has_locations);

    let check = |(mut directory, own): (Directory, EntryLogs)| {
        let logs = if share_numbers && own.last_id.is_some() { &all_logs } else { &own.is_empty };
        let has_had_no_log = own.last_id.is_none() && directory.marked_journal.is_some();
        directory.has_entry_logs = !logs.is_empty() || has_had_no_log;
        directory.flaw = directory.flaw.or(lost_newest_log(logs, own.last_id).map(Flaw::LacksNewestEntryLog));
        directory
    };
    directories.into_iter().map(check).collect()
}

/// Garbage collection removes logs anywhere but at the end. There only the preallocated log may be absent or empty, and
/// the one before it is the last that was written to.
fn lost_newest_log(is_empty: &BTreeMap<u64, bool>, last_id: Option<u64>) -> Option<u64> {
    let newest = (*is_empty.keys().next_back()?).max(last_id.unwrap_or(0).saturating_sub(1));
    let last_written = if is_empty.get(&newest) == Some(&true) { newest.checked_sub(1)? } else { newest };
    (is_empty.get(&last_written) != Some(&false)).then_some(last_written)
}
