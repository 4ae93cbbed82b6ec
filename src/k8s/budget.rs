//! A limit on the keys that many sources hold together, so that their digests fit in the sidecar's memory.
//!
//! Each source takes a [`BudgetShare`] of one [`KeyBudget`], and resizes it before it digests a new version.

use tokio::sync::watch;

const MAX_KEYS: usize = 50_000;
const MAX_NAME_BYTES: usize = 1 << 20;

/// What decides the memory that a source's digests take. The size of its values does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyCount {
    pub keys: usize,
    pub name_bytes: usize,
}

impl KeyCount {
    /// Counts one more key.
    pub fn add(&mut self, name: &str) {
        self.keys += 1;
        self.name_bytes += name.len();
    }

    /// This total, after one of its parts has changed from `old` to `new`.
    fn replace(self, old: Self, new: Self) -> Result<Self, KeyLimitExceeded> {
        let keys = self.keys - old.keys + new.keys;
        let name_bytes = self.name_bytes - old.name_bytes + new.name_bytes;
        if keys > MAX_KEYS {
            return Err(KeyLimitExceeded::Keys);
        }
        if name_bytes > MAX_NAME_BYTES {
            return Err(KeyLimitExceeded::NameBytes);
        }
        Ok(Self { keys, name_bytes })
    }
}

/// The limit that a source would break. It reads as part of a sentence: "... would have more than 50000 keys".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyLimitExceeded {
    #[error("more than {MAX_KEYS} keys")]
    Keys,
    #[error("more than {} MiB of key names", MAX_NAME_BYTES >> 20)]
    NameBytes,
}

/// Clones count against the same limit.
#[derive(Clone, Default)]
pub struct KeyBudget {
    /// The sum of all shares.
    used: watch::Sender<KeyCount>,
}

impl KeyBudget {
    /// A new share, which is empty.
    pub fn share(&self) -> BudgetShare {
        BudgetShare { used: self.used.clone(), size: KeyCount::default() }
    }
}

/// One source's part of a budget. Dropping it gives the room back.
pub struct BudgetShare {
    used: watch::Sender<KeyCount>,
    size: KeyCount,
}

impl BudgetShare {
    /// If `size` does not fit, the share stays as it is, since the source's earlier digests are still in memory.
    pub fn resize(&mut self, size: KeyCount) -> Result<(), KeyLimitExceeded> {
        let mut outcome = Ok(());
        self.used.send_if_modified(|used| {
            outcome = used.replace(self.size, size).map(|total| *used = total);
            outcome.is_ok() && size != self.size
        });
        outcome?;
        self.size = size;
        Ok(())
    }

    /// Gives all of its room back.
    pub fn release(&mut self) {
        // An empty share always fits.
        let _ = self.resize(KeyCount::default());
    }

    /// Waits until the other shares leave enough room for `size`. It does not take that room.
    pub fn room_for(&self, size: KeyCount) -> impl Future<Output = ()> + use<> {
        let (mut used, current) = (self.used.subscribe(), self.size);
        async move {
            // The channel closes only when no share is left to resize.
            let _ = used.wait_for(|used| used.replace(current, size).is_ok()).await;
        }
    }
}

impl Drop for BudgetShare {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::timeout;

    use super::*;

    fn keys(keys: usize) -> KeyCount {
        KeyCount { keys, name_bytes: keys }
    }

    #[test]
    fn shares_may_fill_the_budget_and_no_more() {
        let budget = KeyBudget::default();
        let (mut first, mut second) = (budget.share(), budget.share());
        assert_eq!(first.resize(keys(30_000)), Ok(()));
        assert_eq!(second.resize(keys(20_001)), Err(KeyLimitExceeded::Keys));
        assert_eq!(second.resize(KeyCount { keys: 1, name_bytes: MAX_NAME_BYTES }), Err(KeyLimitExceeded::NameBytes));
        assert_eq!(second.resize(keys(20_000)), Ok(()));
        assert_eq!(first.resize(keys(30_000)), Ok(()), "a new version of the same size always fits");
    }

    #[test]
    fn a_refused_share_keeps_its_room_until_it_is_dropped() {
        let budget = KeyBudget::default();
        let (mut first, mut second) = (budget.share(), budget.share());
        first.resize(keys(30_000)).unwrap();
        assert_eq!(first.resize(keys(50_001)), Err(KeyLimitExceeded::Keys));
        assert_eq!(second.resize(keys(20_001)), Err(KeyLimitExceeded::Keys));
        drop(first);
        assert_eq!(second.resize(keys(50_000)), Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiting_share_is_woken_once_there_is_enough_room() {
        let budget = KeyBudget::default();
        let (mut first, second) = (budget.share(), budget.share());
        first.resize(keys(50_000)).unwrap();
        let mut waiting = tokio::spawn(second.room_for(keys(10)));
        first.resize(keys(49_991)).unwrap();
        assert!(timeout(Duration::from_secs(1), &mut waiting).await.is_err());
        first.resize(keys(49_990)).unwrap();
        assert!(timeout(Duration::from_secs(1), waiting).await.is_ok());
    }
}
