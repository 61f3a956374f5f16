//! The agent's own state, kept beside the conversation.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::format::Edit;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::journal::Journal;
use crate::unwind::Lock;

/// A list of the agent's own values that is stored with its session, such as the messages that it
/// sends to its model. Get one from [`Setup::saved`](crate::Setup::saved).
///
/// Each [`push`](Self::push) appends one line, so a long history costs no more than its size. For
/// state that is a single value, use [`replace`](Self::replace) and [`last`](Self::last).
///
/// A turn can be cancelled, or its process killed, between any two pushes; push values that belong
/// together with one [`extend`](Self::extend). Keep keys and tokens out of the list.
pub struct Saved<T> {
    name: String,
    values: Lock<Vec<T>>,
    stored: Option<Stored>,
}

struct Stored {
    journal: Arc<Writer>,
    /// A hash of each value as it was stored, to see how much of a new list is there already.
    hashes: Lock<Vec<u64>>,
    hasher: RandomState,
}

// The writer's state is behind locks, but the compiler cannot see through its `dyn Lease`.
impl UnwindSafe for Stored {}
impl RefUnwindSafe for Stored {}

impl Stored {
    fn record(&self, name: &str, keep: Option<usize>, mut add: Vec<Box<RawValue>>) -> Result<()> {
        let mut hashes = self.hashes.lock();
        let added = Vec::from_iter(add.iter().map(|it| self.hasher.hash_one(it.get())));
        let kept = keep.unwrap_or(usize::MAX).min(hashes.len());
        let same = std::iter::zip(&hashes[kept..], &added).take_while(|(a, b)| a == b);
        let same = same.count();
        add.drain(..same);
        let keep = Some(kept + same).filter(|&keep| keep < hashes.len());
        if keep.is_some() || !add.is_empty() {
            let saved = name.into();
            self.journal.record_edit(&Edit { saved, keep, add })?;
        }
        hashes.truncate(kept);
        hashes.extend(added);
        Ok(())
    }
}

impl<T: DeserializeOwned> Saved<T> {
    pub(crate) fn take(journal: Option<Arc<dyn Journal>>, name: &str) -> Result<Self> {
        let journal = journal.as_deref().map(Writer::of);
        let list = journal.as_ref().map(|it| it.take_list(name));
        let list = list.transpose()?.unwrap_or_default();
        let values = list.iter().map(|raw| serde_json::from_str(raw.get()));
        let values = values.collect::<Result<_, _>>().map_err(|cause| {
            let message =
                format!("The session's `{name}` was saved by another version of the agent");
            Error::failed(message).because(cause)
        })?;
        let hasher = RandomState::new();
        let hashes = list.iter().map(|it| hasher.hash_one(it.get())).collect();
        Ok(Self {
            name: name.to_owned(),
            values: Lock::new(values),
            stored: journal.map(|journal| Stored {
                journal,
                hashes: Lock::new(hashes),
                hasher,
            }),
        })
    }
}

impl<T: Serialize> Saved<T> {
    /// Adds a value. If the disk is full or the database is out of reach this fails, and what the
    /// list holds is written later.
    pub fn push(&self, value: T) -> Result<()> {
        self.edit(None, vec![value])
    }

    /// Adds values, of which a restored session has all or none.
    pub fn extend(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.edit(None, Vec::from_iter(values))
    }

    /// Replaces the whole list, as after a compaction. What stays the same at its start is not
    /// stored again.
    pub fn replace(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.edit(Some(0), Vec::from_iter(values))
    }

    /// Keeps only the first `len` values, as to forget a turn that the model refused.
    pub fn truncate(&self, len: usize) -> Result<()> {
        self.edit(Some(len), Vec::new())
    }

    fn edit(&self, keep: Option<usize>, added: Vec<T>) -> Result<()> {
        let mut values = self.values.lock();
        if let Some(stored) = &self.stored {
            let add = added.iter().map(to_raw_value).collect::<Result<_, _>>()?;
            stored.record(&self.name, keep, add)?;
        }
        values.truncate(keep.unwrap_or(usize::MAX));
        values.extend(added);
        self.stored.as_ref().map_or(Ok(()), |it| it.journal.flush())
    }
}

impl<T> Saved<T> {
    /// A copy of the list.
    pub fn to_vec(&self) -> Vec<T>
    where
        T: Clone,
    {
        self.values.lock().clone()
    }

    /// A copy of the newest value.
    pub fn last(&self) -> Option<T>
    where
        T: Clone,
    {
        self.values.lock().last().cloned()
    }

    /// How many values the list has.
    pub fn len(&self) -> usize {
        self.values.lock().len()
    }

    /// Whether the list has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> fmt::Debug for Saved<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Saved")
            .field("name", &self.name)
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
