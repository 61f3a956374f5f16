//! A session's file as a lease. Batches go straight to the system, where they survive the process,
//! and only reading and the wait for the disk move to a blocking thread.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;

use super::locked::LockedFile;
use crate::store::contract::{Batch, Lease, StoreError};
use crate::store::format::{Line, Unreadable};
use crate::unwind::Lock;

const PAGE_BYTES: u64 = 256 << 10;

/// Empty once released.
pub(super) struct FileLease(Lock<Option<Arc<Records>>>);

struct Records {
    file: LockedFile,
    tail: Lock<Tail>,
    /// Held through a sync, since the system tells only one of two callers that it failed.
    sync_failed: Lock<bool>,
}

struct Tail {
    /// Where the last whole line ends.
    end: u64,
    /// Whether the file goes on past `end` with a torn line, or lacks the line break before it.
    /// That is put right at the first write, so that a load which fails changes nothing.
    is_ragged: bool,
    /// How much has reached the disk.
    synced: u64,
}

impl FileLease {
    /// This blocks.
    pub(super) fn new(file: LockedFile) -> io::Result<Self> {
        let len = file.len()?;
        let start = start_of_last_line(&file, len)?;
        let last = file.read(start, (len - start) as usize)?;
        let is_torn = last.is_empty() || matches!(Line::parse(&last), Err(Unreadable::Damaged));
        let end = if is_torn { start } else { len + 1 };
        let tail = Tail {
            end,
            is_ragged: end != len,
            synced: end,
        };
        Ok(Self(Lock::new(Some(Arc::new(Records {
            file,
            tail: Lock::new(tail),
            sync_failed: Lock::new(false),
        })))))
    }

    fn records(&self) -> Result<Arc<Records>, StoreError> {
        let records = self.0.lock().clone();
        records.ok_or_else(|| io::Error::other("it was closed").into())
    }
}

fn start_of_last_line(file: &LockedFile, mut before: u64) -> io::Result<u64> {
    let mut window = 1;
    while before > 0 {
        let start = before.saturating_sub(window);
        if let Some(at) = memchr::memrchr(b'\n', &file.read(start, (before - start) as usize)?) {
            return Ok(start + at as u64 + 1);
        }
        (before, window) = (start, PAGE_BYTES);
    }
    Ok(0)
}

impl Tail {
    fn trim(&mut self, file: &LockedFile) -> io::Result<()> {
        if self.is_ragged {
            match file.len()? < self.end {
                true => file.write(self.end - 1, b"\n")?,
                false => file.truncate(self.end)?,
            }
            self.is_ragged = false;
        }
        Ok(())
    }
}

impl Records {
    fn page(&self, position: u64) -> io::Result<Vec<u8>> {
        let left = self.tail.lock().end.saturating_sub(position);
        let len = left.min(PAGE_BYTES) as usize;
        let mut bytes = self.file.read(position, len)?;
        if bytes.len() as u64 + 1 == left && bytes.len() < len {
            bytes.push(b'\n');
        }
        Ok(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        let mut sync_failed = self.sync_failed.lock();
        let (synced, end) = {
            let mut tail = self.tail.lock();
            tail.trim(&self.file)?;
            (tail.synced, tail.end)
        };
        if synced == end {
            return Ok(());
        }
        // Linux counts what it failed to write as written, so a second sync alone would succeed.
        if *sync_failed {
            for at in (synced..end).step_by(PAGE_BYTES as usize) {
                self.file.write(at, &self.page(at)?)?;
            }
        }
        let outcome = self.file.sync();
        *sync_failed = outcome.is_err();
        outcome.map(|()| self.tail.lock().synced = end)
    }
}

#[async_trait]
impl Lease for FileLease {
    fn append(&self, batch: Batch<'_>) -> Result<(), StoreError> {
        let records = self.records()?;
        let mut tail = records.tail.lock();
        tail.trim(&records.file)?;
        if let Err(error) = records.file.write(tail.end, batch.records()) {
            tail.is_ragged = true;
            let _ = tail.trim(&records.file);
            return Err(error.into());
        }
        tail.end += batch.records().len() as u64;
        Ok(())
    }

    async fn commit(&self) -> Result<(), StoreError> {
        let records = self.records()?;
        let is_done = |tail: &Tail| tail.synced == tail.end && !tail.is_ragged;
        if !is_done(&records.tail.lock()) {
            blocking(move || records.sync()).await?;
        }
        Ok(())
    }

    async fn read(&self, position: u64) -> Result<Vec<u8>, StoreError> {
        let records = self.records()?;
        Ok(blocking(move || records.page(position)).await?)
    }

    async fn release(&self) {
        self.0.lock().take();
    }

    fn queues(&self) -> bool {
        false
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
