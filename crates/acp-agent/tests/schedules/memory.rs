//! A store in memory that queues as a database does.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use acp_agent::store::{Batch, Lease, SessionStore, StoreError};
use acp_agent::{async_trait, v1};

type Name = (Option<String>, v1::SessionId);

#[derive(Clone, Default)]
pub(crate) struct Memory(Arc<Mutex<Database>>);

#[derive(Default)]
pub(crate) struct Database {
    sessions: BTreeMap<Name, Stored>,
    leases: u64,
}

#[derive(Default)]
struct Stored {
    bytes: Vec<u8>,
    info: Option<v1::SessionInfo>,
    holder: Option<u64>,
}

struct Held {
    store: Memory,
    name: Name,
    number: u64,
    queued: Mutex<(Vec<u8>, Option<v1::SessionInfo>)>,
}

impl Memory {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Database> {
        self.0.lock().unwrap()
    }

    /// The trip to the database, during which other tasks run.
    async fn reach(&self) -> MutexGuard<'_, Database> {
        tokio::task::yield_now().await;
        self.lock()
    }

    fn hold(&self, database: &mut Database, name: Name) -> Result<Box<dyn Lease>, StoreError> {
        database.leases += 1;
        let stored = database
            .sessions
            .get_mut(&name)
            .ok_or(StoreError::NotFound)?;
        if stored.holder.is_some() {
            return Err(StoreError::Leased(Duration::from_secs(1)));
        }
        stored.holder = Some(database.leases);
        Ok(Box::new(Held {
            store: self.clone(),
            name,
            number: database.leases,
            queued: Mutex::default(),
        }))
    }
}

impl Database {
    pub(crate) fn has_leases(&self) -> bool {
        self.sessions.values().any(|it| it.holder.is_some())
    }
}

fn name(owner: Option<&str>, id: &v1::SessionId) -> Name {
    (owner.map(String::from), id.clone())
}

#[async_trait]
impl SessionStore for Memory {
    async fn create(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        let mut database = self.reach().await;
        if database.sessions.contains_key(&name(owner, id)) {
            return Err(StoreError::Exists);
        }
        database.sessions.insert(name(owner, id), Stored::default());
        self.hold(&mut database, name(owner, id))
    }

    async fn lease(
        &self,
        owner: Option<&str>,
        id: &v1::SessionId,
    ) -> Result<Box<dyn Lease>, StoreError> {
        let mut database = self.reach().await;
        self.hold(&mut database, name(owner, id))
    }

    async fn list(
        &self,
        owner: Option<&str>,
        _: &v1::ListSessionsRequest,
    ) -> Result<v1::ListSessionsResponse, StoreError> {
        let database = self.reach().await;
        let owned = database
            .sessions
            .iter()
            .filter(|(name, _)| name.0.as_deref() == owner);
        Ok(v1::ListSessionsResponse::new(
            owned.filter_map(|(_, it)| it.info.clone()),
        ))
    }

    async fn delete(&self, owner: Option<&str>, id: &v1::SessionId) -> Result<(), StoreError> {
        let (mut database, name) = (self.reach().await, name(owner, id));
        if database
            .sessions
            .get(&name)
            .is_some_and(|it| it.holder.is_some())
        {
            return Err(StoreError::Leased(Duration::from_secs(1)));
        }
        database.sessions.remove(&name);
        Ok(())
    }
}

impl Held {
    fn stored<'a>(&self, database: &'a mut Database) -> Result<&'a mut Stored, StoreError> {
        let stored = database.sessions.get_mut(&self.name);
        stored
            .filter(|it| it.holder == Some(self.number))
            .ok_or(StoreError::Lost)
    }

    fn free(&self) {
        if let Ok(stored) = self.stored(&mut self.store.lock()) {
            stored.holder = None;
        }
    }
}

#[async_trait]
impl Lease for Held {
    fn append(&self, batch: Batch<'_>) -> Result<(), StoreError> {
        let (bytes, info) = &mut *self.queued.lock().unwrap();
        bytes.extend(batch.records());
        *info = Some(batch.info().clone());
        Ok(())
    }

    async fn commit(&self) -> Result<(), StoreError> {
        let mut database = self.store.reach().await;
        let stored = self.stored(&mut database)?;
        let (bytes, info) = &mut *self.queued.lock().unwrap();
        stored.bytes.append(bytes);
        stored.info = info.take().or(stored.info.take());
        Ok(())
    }

    async fn read(&self, position: u64) -> Result<Vec<u8>, StoreError> {
        let mut database = self.store.reach().await;
        let rest = self.stored(&mut database)?.bytes.get(position as usize..);
        let rest = rest.unwrap_or_default();
        Ok(rest[..rest.len().min(1500)].to_vec())
    }

    async fn release(&self) {
        self.free();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.free();
    }
}
