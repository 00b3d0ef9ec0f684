//! A map that remembers its last key. Messages come in runs to one peer, so most lookups need no hash.

use std::hash::Hash;

use rustc_hash::FxHashMap;

#[derive_where::derive_where(Default)]
pub(crate) struct RecentMap<K, V> {
    entries: Vec<(K, V)>,
    indices: FxHashMap<K, usize>,
    last: usize,
}

impl<K: Copy + Eq + Hash, V> RecentMap<K, V> {
    #[inline(always)]
    pub fn get(&mut self, key: K) -> Option<&mut V> {
        self.find(key).then(|| &mut self.entries[self.last].1)
    }

    #[inline(always)]
    pub fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        if !self.find(key) {
            self.insert(key, V::default());
        }
        &mut self.entries[self.last].1
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let index = self.indices.remove(&key)?;
        let (_, value) = self.entries.swap_remove(index);
        if let Some(&(moved, _)) = self.entries.get(index) {
            self.indices.insert(moved, index);
        }
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter()
    }

    #[inline(always)]
    fn find(&mut self, key: K) -> bool {
        self.entries.get(self.last).is_some_and(|entry| entry.0 == key) || self.look_up(key)
    }

    #[inline(never)]
    fn look_up(&mut self, key: K) -> bool {
        self.indices.get(&key).map(|&index| self.last = index).is_some()
    }

    #[cold]
    fn insert(&mut self, key: K, value: V) {
        self.last = self.entries.len();
        self.indices.insert(key, self.last);
        self.entries.push((key, value));
    }
}
