//! A hash table that can be told which keys come next.
//!
//! A lookup waits for memory twice: for the slot, and then for the item. This table prefetches both, and without that a
//! final state takes 8% more CPU time. `hashbrown::HashTable` 0.17 lets a caller prefetch only the item. With it in
//! place of this table, a final state takes at least 9% more CPU time, and a history 2 to 3% more.

use crate::cpu;

/// The two halves of a 128-bit hash, which the table uses without hashing them again.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(pub u64, pub u64);

impl Key {
    #[inline(always)]
    pub fn of((topic, global): (&[u8], bool)) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_128(topic);
        Key(hash as u64, (hash >> 64) as u64 ^ u64::from(global))
    }
}

const EMPTY: u32 = u32::MAX;

pub struct Table<T> {
    /// Indexes into `items`, probed linearly. Their number is a power of two, and at least four times the items'.
    slots: Vec<u32>,
    items: Vec<(Key, T)>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { slots: vec![EMPTY; 64], items: Vec::new() }
    }
}

impl<T: Copy> Table<T> {
    #[inline(always)]
    fn home(&self, key: Key) -> usize {
        key.0 as usize & (self.slots.len() - 1)
    }

    /// Asks for the item of a key that is due soon, and for the slot of one that is due later.
    #[inline(always)]
    pub fn prefetch(&self, soon: Key, later: Key) {
        cpu::prefetch(&self.slots, self.home(later), 1);
        cpu::prefetch(&self.items, (self.slots[self.home(soon)] as usize).min(self.items.len()), size_of::<(Key, T)>());
    }

    /// The item under `key`. If there is none, `new` becomes it, and the answer is `None`.
    #[inline(always)]
    pub fn find_or_insert(&mut self, key: Key, new: &T) -> Option<&mut T> {
        let mut slot = self.home(key);
        while self.slots[slot] != EMPTY {
            let index = self.slots[slot] as usize;
            if self.items[index].0 == key {
                return Some(&mut self.items[index].1);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot] = self.items.len() as u32;
        self.items.push((key, *new));
        if self.items.len() > self.slots.len() / 4 {
            self.grow();
        }
        None
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![EMPTY; 4 * self.slots.len()];
        for (index, (key, _)) in self.items.iter().enumerate() {
            let mut slot = self.home(*key);
            while self.slots[slot] != EMPTY {
                slot = (slot + 1) & (self.slots.len() - 1);
            }
            self.slots[slot] = index as u32;
        }
    }

    pub fn items(&self) -> &[(Key, T)] {
        &self.items
    }

    pub fn items_mut(&mut self) -> &mut [(Key, T)] {
        &mut self.items
    }

    pub fn into_items(self) -> Vec<(Key, T)> {
        self.items
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_share_a_slot_stay_apart_as_the_table_grows() {
        let (mut table, key) = (Table::default(), |number: u64| Key(u64::MAX - number % 50, number));
        assert!((0..2000).all(|number| table.find_or_insert(key(number), &number).is_none()));
        assert!((0..2000).all(|number| table.find_or_insert(key(number), &0).copied() == Some(number)));
    }
}
