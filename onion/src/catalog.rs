//! What the proxy has served: each address's size, and the objects that named it as their referrer.
//!
//! It lives in memory, and holds addresses only as hashes under a key of this process.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};

use hyper::Uri;
use mockingbird_plumbing::lock;

/// A full catalog starts again, since a first load is padded too.
const MOST_ENTRIES: usize = 1 << 14;
const MOST_OBJECTS: usize = 128;

#[derive(Default)]
pub(crate) struct Catalog {
    hasher: RandomState,
    entries: Mutex<HashMap<Key, Entry>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(u64);

#[derive(Default)]
struct Entry {
    size: usize,
    objects: Vec<Key>,
    /// What the latest plan has for the next answer.
    padding: Option<usize>,
}

/// Counts a body, and records its size when it is dropped.
pub(crate) struct Meter {
    catalog: Arc<Catalog>,
    key: Key,
    bytes: usize,
}

impl Catalog {
    pub(crate) fn key(&self, host: &str, address: &Uri) -> Key {
        Key(self.hasher.hash_one((host, address.path(), address.query())))
    }

    /// Notes that `key` is being served.
    pub(crate) fn enter(self: &Arc<Self>, key: Key, referrer: Option<Key>) -> Meter {
        let mut entries = lock(&self.entries);
        if entries.len() >= MOST_ENTRIES {
            entries.clear();
        }
        entries.entry(key).or_default();
        if let Some(Entry { objects, .. }) = referrer.and_then(|page| entries.get_mut(&page))
            && objects.len() < MOST_OBJECTS
            && !objects.contains(&key)
        {
            objects.push(key);
        }
        Meter { catalog: self.clone(), key, bytes: 0 }
    }

    /// The page, its objects and then theirs, such as a style sheet's fonts, each with its size.
    pub(crate) fn load_of(&self, page: Key) -> (Vec<Key>, Vec<usize>) {
        let entries = lock(&self.entries);
        let objects = |key: &Key| entries.get(key).into_iter().flat_map(|entry| &entry.objects);
        let mut keys = vec![page];
        for key in objects(&page).chain(objects(&page).flat_map(objects)).take(MOST_OBJECTS) {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        let sizes = keys.iter().map(|key| entries.get(key).map_or(0, |entry| entry.size)).collect();
        (keys, sizes)
    }

    /// Nothing ties a request to one load, so loads that overlap may get each other's padding.
    pub(crate) fn set_padding(&self, objects: &[Key], padding: &[usize]) {
        let mut entries = lock(&self.entries);
        for (key, &bytes) in objects.iter().zip(padding) {
            entries.entry(*key).and_modify(|entry| entry.padding = Some(bytes));
        }
    }

    pub(crate) fn take_padding(&self, object: Key) -> Option<usize> {
        lock(&self.entries).get_mut(&object)?.padding.take()
    }
}

impl Meter {
    pub(crate) fn count(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        lock(&self.catalog.entries).entry(self.key).and_modify(|entry| entry.size = self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_has_its_objects_objects_once_and_the_catalog_is_bounded() {
        let catalog = Arc::<Catalog>::default();
        let served = [(0, None), (1, Some(0)), (2, Some(1)), (3, Some(0)), (3, Some(1)), (4, None)];
        for (key, referrer) in served {
            catalog.enter(Key(key), referrer.map(Key)).count(10 * key as usize);
        }
        assert_eq!(catalog.load_of(Key(0)).1, [0, 10, 30, 20]);

        for key in 5..3 * MOST_ENTRIES as u64 {
            catalog.enter(Key(0), None);
            catalog.enter(Key(key), Some(Key(0)));
        }
        let entries = lock(&catalog.entries);
        assert!(entries.len() <= MOST_ENTRIES && entries[&Key(0)].objects.len() <= MOST_OBJECTS);
    }
}
