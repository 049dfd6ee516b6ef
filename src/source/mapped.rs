//! Memory-mapped files.
//!
//! Mapping lets the fold point at 500,000 events without copying them, which is what keeps it within 256 MiB of heap.
//! The price is that reading a page past the end of a file that has shrunk raises SIGBUS.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use memmap2::{Advice, Mmap};
use rayon::prelude::*;

/// What Linux maps around a page that faults.
const MAPPED_PER_FAULT: usize = 64 << 10;

const RELEASED_AT_ONCE: usize = 64 << 20;

/// By start address: each map's length, and the message to die with if it is lost.
static MAPS: Mutex<BTreeMap<usize, (usize, String)>> = Mutex::new(BTreeMap::new());

/// A mapped file, or a part of one, such as a member of an archive. Offsets count from the part's start.
#[derive(Clone)]
pub struct Mapped {
    map: Arc<Map>,
    part: Range<usize>,
}

struct Map(Mmap);

impl Mapped {
    pub fn new(file: &File, name: &str) -> io::Result<Self> {
        // SAFETY: Another process can change the file. Bookies only append to it, every read of it is bounds-checked,
        // and what is read counts only once it passes a checksum. For a file that shrinks, see `exit_if_input_shrinks`.
        let map = unsafe { Mmap::map(file) }?;
        let message = format!(
            "error: {}: the file shrank or its disk failed while it was being read. Nothing was written. Run again on a copy of it\n",
            name.escape_debug()
        );
        MAPS.lock().unwrap_or_else(PoisonError::into_inner).insert(map.as_ptr() as usize, (map.len(), message));
        Ok(Mapped { part: 0..map.len(), map: Map(map).into() })
    }

    /// `None` if `bytes` go past the end.
    pub fn part(&self, bytes: Range<usize>) -> Option<Self> {
        self.as_ref().get(bytes.clone())?;
        Some(Mapped { map: self.map.clone(), part: self.in_map(bytes) })
    }

    fn in_map(&self, bytes: Range<usize>) -> Range<usize> {
        self.part.start + bytes.start..self.part.start + bytes.end
    }

    /// Advice splits a map in the kernel, which limits the pieces as it does maps. So a small part gets none.
    fn advise(&self, advice: Advice) {
        if self.part.len() >= MAPPED_PER_FAULT {
            let _ = self.map.0.advise_range(advice, self.part.start, self.part.len());
        }
    }

    /// Turns the kernel's read-ahead off, for reading only a header or a ledgers map.
    pub fn expect_jumps(&self) {
        self.advise(Advice::Random);
    }

    /// Has the kernel read ahead, in huge pages where it can. In small pages, a cold scan takes 3 times as long.
    pub fn expect_scan(&self) {
        self.advise(Advice::Sequential);
        #[cfg(target_os = "linux")]
        self.advise(Advice::HugePage);
    }

    /// Maps `bytes` before they are hopped over, as a prefetch does nothing in a page that is not mapped.
    /// Without this, a scan of other topics' traffic takes 11% longer.
    pub fn load(&self, bytes: Range<usize>) {
        for byte in self.as_ref()[bytes].iter().step_by(MAPPED_PER_FAULT) {
            std::hint::black_box(*byte);
        }
    }

    /// Frees the page tables of `bytes`, which for terabytes of logs would run to gigabytes.
    pub fn release(&self, bytes: Range<usize>) {
        self.map.release(self.in_map(bytes));
    }
}

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.map.0[self.part.clone()]
    }
}

impl Map {
    fn release(&self, bytes: Range<usize>) {
        // SAFETY: The map is read-only and shared, so its pages are read from the file again, with the same content.
        let _ = unsafe { self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, bytes.start, bytes.len()) };
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        // All threads free the page tables first. Left to `munmap`, on one thread, a final state takes 2% longer.
        let starts = (0..self.0.len()).into_par_iter().step_by(RELEASED_AT_ONCE);
        starts.for_each(|start| self.release(start..self.0.len().min(start + RELEASED_AT_ONCE)));
        MAPS.lock().unwrap_or_else(PoisonError::into_inner).remove(&(self.0.as_ptr() as usize));
    }
}

/// Makes the process name the file and exit with status 1, where it would die of SIGBUS, if an input shrinks or its
/// disk fails while it is being read. This installs a signal handler, so it is for a program to call, not a library.
pub fn exit_if_input_shrinks() {
    // SAFETY: All zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = report_lost_file as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &raw const action, std::ptr::null_mut());
    }
}

extern "C" fn report_lost_file(_signal: libc::c_int, info: *mut libc::siginfo_t, _context: *mut libc::c_void) {
    // SAFETY: The kernel passes a valid `siginfo_t`, which for SIGBUS holds the address.
    let address = unsafe { (*info).si_addr() } as usize;
    // No thread reads a map while it holds this lock, so the one that faulted cannot be holding it.
    let maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    let lost = maps.range(..=address).next_back().filter(|(start, (length, _))| address - **start < *length);
    let message = lost.map_or("error: bus error\n", |(_, (_, message))| message);
    // SAFETY: Both calls are async-signal-safe, and the pointer and length are those of a live string.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        libc::_exit(1)
    }
}
