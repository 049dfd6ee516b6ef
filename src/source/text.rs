//! Reads what `bookkeeper shell` prints: dumps, and `listledgers -meta`.

use std::io::Write;

use rayon::prelude::*;

use super::Error;
use super::content::{Content, Spool};
use super::input::Input;
use crate::bookkeeper::digest::Verifier;
use crate::bookkeeper::dump::{self, Assembler, ParsedChunk};
use crate::metadata::ledger_list::LedgerList;
use crate::progress::Progress;

const DUMP_CHUNK_BYTES: usize = 1 << 20;

pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset]).count()
}

/// A dump's entries as records.
pub fn dump(input: &Input, verifier: &Verifier, progress: &dyn Progress) -> Result<Content, Error> {
    let text = input.printed_text()?;
    let invalid = |error: dump::Error| input.invalid_at_line(line_at(&text, error.offset), error.problem);
    let (mut assembler, mut spool, mut records) = (Assembler::default(), Spool::default(), Vec::new());
    for batch in dump::split(&text, DUMP_CHUNK_BYTES).chunks(4 * rayon::current_num_threads()) {
        let chunks: Vec<_> = batch.par_iter().map(|stretch| ParsedChunk::parse(&text, stretch.clone())).collect();
        records.clear();
        chunks.into_iter().try_for_each(|chunk| assembler.append(&chunk?, verifier, &mut records)).map_err(invalid)?;
        spool.write_all(&records).map_err(|error| input.unreadable(error))?;
        progress.advance(
            batch.iter().map(|stretch| stretch.len() as u64).sum::<u64>() * input.size.min(1 << 40) / text.len() as u64,
        );
    }
    assembler.finish().map_err(invalid)?;
    spool.finish(&input.name).map_err(|error| input.unreadable(error))
}

pub fn ledger_list(input: &Input) -> Result<LedgerList, Error> {
    let text = input.printed_text()?;
    if memchr::memmem::find(&text, b"LedgerMetaDataCommand").is_some() {
        return Err(input.invalid("`ledgermetadata` shows single ledgers, and so cannot say that the others are dead. Run `bin/bookkeeper shell listledgers -meta`"));
    }
    let problem =
        "this is not a ledger's id followed by its metadata. Run `bin/bookkeeper shell listledgers -meta` again";
    LedgerList::parse(&String::from_utf8_lossy(&text)).map_err(|line| input.invalid_at_line(line, problem))
}
