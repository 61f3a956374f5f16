//! The agent's own state, kept beside the conversation.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;

use super::format::Edit;
use super::journal::FileJournal;
use crate::session::Journal;
use crate::unwind::Lock;
use crate::{Error, Result, Setup};

/// A list of the agent's own values that is stored with its session, such as the messages that it
/// sends to its model. Get one from [`Setup::saved`].
///
/// Each [`push`](Self::push) appends one line, so a long history costs no more than its size. For
/// state that is a single value, use [`replace`](Self::replace) and [`last`](Self::last).
///
/// A turn can be cancelled, or its process killed, between any two pushes; push values that belong
/// together with one [`extend`](Self::extend). Keep keys and tokens out of the list.
pub struct Saved<T> {
    name: String,
    values: Lock<Vec<T>>,
    journal: Option<Arc<FileJournal>>,
}

impl Setup {
    /// Takes the session's list called `name`: empty in a new session, and as it was left in a
    /// restored one. With no [`FileStore`](crate::FileStore) it lives in memory only.
    pub fn saved<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<Saved<T>> {
        let journal = self.session().outlet().journal.clone();
        let journal = journal.and_then(|it| (it as Arc<dyn Any + Send + Sync>).downcast().ok());
        let stored = journal
            .as_deref()
            .map(|it: &FileJournal| it.take_list(name));
        let stored = stored.transpose()?.unwrap_or_default();
        let values = stored.iter().map(|raw| serde_json::from_str(raw.get()));
        let values = values.collect::<Result<_, _>>().map_err(|cause| {
            let message =
                format!("The session's `{name}` was saved by another version of the agent");
            Error::failed(message).because(cause)
        })?;
        Ok(Saved {
            name: name.to_owned(),
            values: Lock::new(values),
            journal,
        })
    }
}

impl<T: Serialize> Saved<T> {
    /// Adds a value. If the disk is full this fails, and what the list holds is written later.
    pub fn push(&self, value: T) -> Result<()> {
        self.edit(None, vec![value])
    }

    /// Adds values, of which a restored session has all or none.
    pub fn extend(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.edit(None, Vec::from_iter(values))
    }

    /// Replaces the whole list, as after a compaction.
    pub fn replace(&self, values: impl IntoIterator<Item = T>) -> Result<()> {
        self.edit(Some(0), Vec::from_iter(values))
    }

    /// Keeps only the first `len` values, as to forget a turn that the model refused.
    pub fn truncate(&self, len: usize) -> Result<()> {
        self.edit(Some(len), Vec::new())
    }

    fn edit(&self, keep: Option<usize>, added: Vec<T>) -> Result<()> {
        let mut values = self.values.lock();
        if let Some(journal) = &self.journal {
            let add = added.iter().map(to_raw_value).collect::<Result<_, _>>()?;
            let saved = self.name.as_str().into();
            journal.record_edit(&Edit { saved, keep, add })?;
        }
        values.truncate(keep.unwrap_or(usize::MAX));
        values.extend(added);
        self.journal.as_ref().map_or(Ok(()), |it| it.flush())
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
