//! Tables that stay small however long a connection runs.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// How many of the most recently used entries a table is sure to remember.
pub(super) const REMEMBERED: usize = 16_384;

/// The digest of an id, so that a huge id costs no more to remember than a short one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(u64);

impl Key {
    pub(super) fn of(id: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        id.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// A map of two generations. When the young one is full, the old one is forgotten.
#[derive(Debug)]
pub(super) struct Recent<V> {
    young: HashMap<Key, V>,
    old: HashMap<Key, V>,
    complete: bool,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self {
            young: HashMap::new(),
            old: HashMap::new(),
            complete: true,
        }
    }
}

impl<V> Recent<V> {
    /// Whether a key that is absent was never there.
    pub(super) fn is_complete(&self) -> bool {
        self.complete
    }

    /// Something that belongs in the table could not be entered.
    pub(super) fn lose_track(&mut self) {
        self.complete = false;
    }

    /// `None` if the table cannot tell.
    pub(super) fn contains(&self, key: Key) -> Option<bool> {
        let found = self.get(key).is_some();
        (found || self.complete).then_some(found)
    }

    pub(super) fn get(&self, key: Key) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut V> {
        self.young.get_mut(&key).or_else(|| self.old.get_mut(&key))
    }

    /// The entry for `key`, which counts as recently used from now on.
    pub(super) fn entry(&mut self, key: Key, new: impl FnOnce() -> V) -> &mut V {
        let aged = self.old.remove(&key);
        if self.young.len() >= REMEMBERED && !self.young.contains_key(&key) {
            self.complete &= self.old.is_empty();
            self.old = std::mem::take(&mut self.young);
        }
        self.young
            .entry(key)
            .or_insert_with(|| aged.unwrap_or_else(new))
    }

    pub(super) fn insert(&mut self, key: Key, value: V) {
        self.remove(key);
        self.entry(key, || value);
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<V> {
        self.young.remove(&key).or_else(|| self.old.remove(&key))
    }

    /// In no particular order.
    pub(super) fn values(&self) -> impl Iterator<Item = &V> {
        self.old.values().chain(self.young.values())
    }

    /// In the order of the lines that `line` gives, so that reports are the same on every run.
    pub(super) fn in_order(&self, line: impl Fn(&V) -> Option<u64>) -> Vec<&V> {
        let mut values: Vec<_> = self
            .values()
            .filter(|value| line(value).is_some())
            .collect();
        values.sort_by_key(|value| line(value));
        values
    }
}
