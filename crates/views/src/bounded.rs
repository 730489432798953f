//! A sorted table that cannot grow without end.

use std::collections::BTreeMap;

const MAX_KEYS: usize = 1 << 15;

/// What stands in a name's place in the row of the keys that did not fit.
pub const OVERFLOW: &str = "(others)";

/// Once it is full, all new keys share one more value, so totals stay exact.
pub struct Bounded<K, V> {
    values: BTreeMap<K, V>,
    overflow: Option<V>,
}

impl<K, V> Default for Bounded<K, V> {
    fn default() -> Self {
        Self {
            values: BTreeMap::new(),
            overflow: None,
        }
    }
}

impl<K: Ord, V> Bounded<K, V> {
    pub fn entry(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        if self.values.len() < MAX_KEYS || self.values.contains_key(&key) {
            self.values.entry(key).or_insert_with(new)
        } else {
            self.overflow.get_or_insert_with(new)
        }
    }

    /// Empties it, in the order of the keys. The overflow comes last, and has none.
    pub fn take(&mut self) -> Vec<(Option<K>, V)> {
        let Self { values, overflow } = std::mem::take(self);
        let keyed = values.into_iter().map(|(key, value)| (Some(key), value));
        keyed.chain(overflow.map(|value| (None, value))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_do_not_fit_are_still_counted() {
        let mut table = Bounded::default();
        for key in (0..MAX_KEYS + 3).chain([0]) {
            *table.entry(key, || 0) += 1;
        }
        let rows = table.take();
        assert_eq!(rows.len(), MAX_KEYS + 1);
        assert_eq!((rows[0], rows[MAX_KEYS]), ((Some(0), 2), (None, 3)));
    }
}
