//! A store in memory that is slow, fails and hangs for as long as the storm lasts.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use acp_agent::store::{Batch, Lease, SessionStore, StoreError};
use acp_agent::{async_trait, v1};
use fastrand::Rng;

use crate::weather::Clock;

#[derive(Clone)]
pub(super) struct Flaky(Arc<Mutex<Shelves>>);

struct Shelves {
    rng: Rng,
    is_stormy: bool,
    records: HashMap<v1::SessionId, Vec<u8>>,
    /// The number of each session's current lease.
    leases: HashMap<v1::SessionId, u64>,
}

impl Flaky {
    pub(super) fn new(rng: Rng) -> Self {
        Self(Arc::new(Mutex::new(Shelves {
            rng,
            is_stormy: true,
            records: HashMap::new(),
            leases: HashMap::new(),
        })))
    }

    pub(super) fn is_stormy(&self) -> bool {
        self.lock().is_stormy
    }

    pub(super) fn calm(&self) {
        self.lock().is_stormy = false;
    }

    fn lock(&self) -> MutexGuard<'_, Shelves> {
        self.0.lock().unwrap()
    }

    async fn weather(&self) -> Result<(), StoreError> {
        if !self.is_stormy() {
            return Ok(());
        }
        let mut rng = self.lock().rng.fork();
        Clock::Paused.dawdle(&mut rng).await;
        match rng.u8(..16) {
            0 | 1 => return Err(std::io::Error::other("the store is unreadable").into()),
            2 => tokio::time::sleep(Duration::from_secs(20)).await,
            _ => {}
        }
        Ok(())
    }

    fn grant(
        &self,
        shelves: &mut Shelves,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        if shelves.leases.contains_key(id) {
            return Err(StoreError::Leased(Duration::from_secs(3)));
        }
        let number = shelves.rng.u64(..);
        shelves.leases.insert(id.clone(), number);
        let (store, id) = (self.clone(), id.clone());
        Ok(Box::new(Held { store, id, number }))
    }
}

#[async_trait]
impl SessionStore for Flaky {
    async fn create(
        &self,
        _: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        self.weather().await?;
        let shelves = &mut self.lock();
        shelves.records.insert(id.clone(), Vec::new());
        self.grant(shelves, id)
    }

    async fn lease(
        &self,
        _: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        self.weather().await?;
        let shelves = &mut self.lock();
        shelves.records.get(id).ok_or(StoreError::NotFound)?;
        self.grant(shelves, id)
    }

    async fn list(
        &self,
        _: Option<&str>,
        _: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, StoreError> {
        Err(std::io::Error::other("no schedule lists").into())
    }

    async fn delete(&self, _: Option<&str>, id: &v1::SessionId) -> Result<(), StoreError> {
        self.weather().await?;
        let mut shelves = self.lock();
        if shelves.leases.contains_key(id) {
            return Err(StoreError::Leased(Duration::from_secs(3)));
        }
        shelves.records.remove(id);
        Ok(())
    }
}

struct Held {
    store: Flaky,
    id: v1::SessionId,
    number: u64,
}

impl Held {
    fn free(&self) {
        let leases = &mut self.store.lock().leases;
        leases.retain(|id, number| (id, *number) != (&self.id, self.number));
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.free();
    }
}

#[async_trait]
impl Lease for Held {
    fn append(&self, batch: Batch<'_>) -> Result<(), StoreError> {
        let mut shelves = self.store.lock();
        if shelves.leases.get(&self.id) != Some(&self.number) {
            return Err(StoreError::Lost);
        }
        let records = shelves.records.get_mut(&self.id).ok_or(StoreError::Lost)?;
        records.extend(batch.records());
        Ok(())
    }

    async fn commit(&self) -> Result<(), StoreError> {
        self.store.weather().await
    }

    async fn read(&self, position: u64) -> Result<Vec<u8>, StoreError> {
        self.store.weather().await?;
        let shelves = self.store.lock();
        let records = shelves.records.get(&self.id).ok_or(StoreError::NotFound)?;
        Ok(records[position as usize..].to_vec())
    }

    async fn release(&self) {
        self.free();
    }

    fn queues(&self) -> bool {
        false
    }
}
