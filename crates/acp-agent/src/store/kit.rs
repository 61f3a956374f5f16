//! Tests an implementation of [`SessionStore`] against its contract.

use std::collections::BTreeSet;
use std::task::{Context, Waker};
use std::time::Duration;

use acp_types::v1::{ListSessionsRequest, SessionId, SessionInfo};

use super::buffer::Buffer;
use super::contract::{Lease, SessionStore, StoreError};
use super::format::{Summary, Text};
use crate::id::unique_id;
use crate::journal::Voice;

/// Longer than the clock of a coarse file system takes to tick.
const TICK: Duration = Duration::from_millis(30);

/// Panics, with a sentence that says what is wrong, unless a store keeps the contract of
/// [`SessionStore`] and [`Lease`].
///
/// Each call of `open` stands for another process: it gives a new value of the store on the same
/// storage. Set its pages to at most four sessions, and its leases to run out within seconds, since
/// the check waits for one. It adds sessions under new names, and may leave some behind.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # let folder = tempfile::tempdir().unwrap();
/// use acp_agent::{FileStore, store};
///
/// store::check(async || FileStore::open(&folder).unwrap().page_size(2)).await;
/// # }
/// ```
///
/// It cannot crash the storage or cut the way to it. Test yourself that a commit outlasts the one,
/// and that a holder who lost its lease through the other adds nothing.
pub async fn check<S: SessionStore>(mut open: impl AsyncFnMut() -> S) {
    let (here, there) = (open().await, open().await);
    records_come_back(&here, &there).await;
    one_holder_at_a_time(&here, &there).await;
    a_dropped_lease_ends(&here, &there).await;
    owners_are_apart(&here, &there).await;
    a_walk_misses_nothing(&here, &there).await;
}

/// A session that the check holds, and the bytes that it has appended.
struct Session {
    id: SessionId,
    lease: Box<dyn Lease>,
    buffer: Buffer,
    appended: Vec<u8>,
}

impl Session {
    async fn create(store: &dyn SessionStore, owner: Option<&str>, id: &str, cwd: &str) -> Self {
        let id = SessionId::from(id);
        let lease = store.create(owner, &id).await;
        let mut buffer = Buffer::new(Summary::new(owner, id.clone(), cwd.into()), 0);
        buffer.begin(&id).expect("a summary is JSON");
        let mut session = Self {
            id,
            lease: lease.expect("a session with a free id is created"),
            buffer,
            appended: Vec::new(),
        };
        session
            .say(&unique_id())
            .expect("a new session takes a batch");
        session.commit().await;
        session
    }

    fn say(&mut self, text: &str) -> Result<(), StoreError> {
        self.buffer.add_text(Text {
            session: self.id.as_str().into(),
            voice: Voice::Message,
            message_id: None,
            text: text.into(),
        });
        self.buffer.hand_over(|batch| {
            self.lease.append(batch)?;
            self.appended.extend(batch.records());
            Ok(())
        })
    }

    async fn commit(&self) {
        self.lease.commit().await.expect("a holder can commit");
    }

    async fn assert_whole(&self, lease: &dyn Lease, from: usize) {
        let mut read = Vec::new();
        while read.len() <= self.appended.len() {
            let page = lease.read((from + read.len()) as u64).await;
            match page.expect("a holder can read") {
                page if page.is_empty() => break,
                page => read.extend(page),
            }
        }
        let is_whole = read == self.appended[from..];
        assert!(is_whole, "the bytes from {from} on are not those committed");
    }
}

async fn lease(store: &dyn SessionStore, owner: Option<&str>, id: &SessionId) -> Box<dyn Lease> {
    let lease = store.lease(owner, id).await;
    lease.expect("a released session can be leased at once")
}

async fn records_come_back(here: &dyn SessionStore, there: &dyn SessionStore) {
    let mut session = Session::create(here, None, &unique_id(), "/").await;
    let long = "é\0🚀 ".repeat(200_000);
    for round in 0..20 {
        let text = if round == 7 { &long } else { "short" };
        session.say(text).expect("a holder can append");
        match round % 4 {
            0 => session.commit().await,
            1 => drop(tokio::join!(session.commit(), session.commit())),
            // A commit that is dropped halfway neither loses nor repeats a batch.
            2 => {
                let mut context = Context::from_waker(Waker::noop());
                let _ = session.lease.commit().as_mut().poll(&mut context);
            }
            _ => {}
        }
    }
    session.commit().await;
    session.assert_whole(&*session.lease, 0).await;
    session.lease.release().await;

    session.lease = lease(there, None, &session.id).await;
    session.say("more").expect("the next holder can append");
    session.commit().await;
    let end = session.appended.len();
    for from in [0, 1, end / 2, end - 1, end] {
        session.assert_whole(&*session.lease, from).await;
    }
    session.lease.release().await;
}

async fn one_holder_at_a_time(here: &dyn SessionStore, there: &dyn SessionStore) {
    let mut session = Session::create(here, None, &unique_id(), "/").await;
    let id = &session.id.clone();
    let is_leased = |error| matches!(error, Some(StoreError::Leased(_)));
    let (same, other, deleted, created) = tokio::join!(
        here.lease(None, id),
        there.lease(None, id),
        there.delete(None, id),
        there.create(None, id),
    );
    assert!(is_leased(same.err()), "one store leased a session twice");
    assert!(is_leased(other.err()), "two stores leased one session");
    assert!(is_leased(deleted.err()), "a leased session was deleted");
    let exists = matches!(created.err(), Some(StoreError::Exists));
    assert!(exists, "a session was created twice");
    let mut context = Context::from_waker(Waker::noop());
    let lost = session.lease.lost().as_mut().poll(&mut context);
    assert!(lost.is_pending(), "a lease that is held counts as lost");

    session.lease.release().await;
    let (first, second) = tokio::join!(here.lease(None, id), there.lease(None, id));
    assert!(
        first.is_ok() != second.is_ok(),
        "of two who ask at once, exactly one gets a lease"
    );
    let next = first.or(second).expect("one of them did");
    let before = session.appended.len();
    if session.say("stale").is_ok() {
        let committed = session.lease.commit().await;
        assert!(committed.is_err(), "a former holder could commit");
    }
    session.appended.truncate(before);
    session.assert_whole(&*next, 0).await;
    session.lease.release().await;
    let freed = !is_leased(there.delete(None, id).await.err());
    assert!(!freed, "a former holder released the next one's lease");
    next.release().await;

    for _ in 0..2 {
        here.delete(None, id)
            .await
            .expect("a delete succeeds, also of nothing");
    }
    let is_gone = matches!(
        there.lease(None, id).await.err(),
        Some(StoreError::NotFound)
    );
    assert!(is_gone, "a deleted session can be leased");
    let again = Session::create(there, None, id.as_str(), "/").await;
    again.assert_whole(&*again.lease, 0).await;
    again.lease.release().await;
}

async fn a_dropped_lease_ends(here: &dyn SessionStore, there: &dyn SessionStore) {
    let id = Session::create(here, None, &unique_id(), "/").await.id;
    for _ in 0..5 {
        match there.lease(None, &id).await {
            Ok(lease) => return lease.release().await,
            Err(StoreError::Leased(left)) => tokio::time::sleep(left + TICK).await,
            Err(error) => panic!("a session whose lease was dropped cannot be leased: {error}"),
        }
    }
    panic!("a dropped lease outlasts the time that it was said to have left");
}

async fn owners_are_apart(here: &dyn SessionStore, there: &dyn SessionStore) {
    let id = format!(
        "../'\0{}",
        Vec::from_iter((0..100).map(|_| unique_id())).concat()
    );
    let names = ["ann", "Ann", "ann\0", "../é'%"].map(|name| format!("{}{name}", &id[5..41]));
    let named = names.iter().map(|name| Some(name.as_str()));
    let owners = Vec::from_iter(named.chain([None, Some("")]));

    let (cwd, mut sessions) = (format!("/{}", unique_id()), Vec::new());
    for &owner in &owners {
        let found = there.lease(owner, &id.as_str().into()).await.err();
        assert!(
            matches!(found, Some(StoreError::NotFound)),
            "{owner:?} finds another's session"
        );
        assert!(
            list(there, owner, Some(&cwd)).await.is_empty(),
            "{owner:?} lists another's"
        );
        there
            .delete(owner, &id.as_str().into())
            .await
            .expect("another's session is not there");
        let session = Session::create(here, owner, &id, &cwd).await;
        session.lease.release().await;
        sessions.push(session);
    }
    for (owner, session) in owners.into_iter().zip(sessions) {
        assert!(
            list(there, owner, Some(&cwd)).await.len() == 1,
            "{owner:?} lists its own alone"
        );
        let lease = lease(there, owner, &session.id).await;
        session.assert_whole(&*lease, 0).await;
        lease.release().await;
    }
}

async fn a_walk_misses_nothing(here: &dyn SessionStore, there: &dyn SessionStore) {
    let name = unique_id();
    let owner = Some(name.as_str());
    let mut sessions = Vec::new();
    for cwd in ["/a", "/b"].into_iter().cycle().take(10) {
        sessions.insert(0, Session::create(here, owner, &unique_id(), cwd).await);
        tokio::time::sleep(TICK).await;
    }
    let ids = |infos: Vec<SessionInfo>| Vec::from_iter(infos.into_iter().map(|it| it.session_id));
    let all = Vec::from_iter(sessions.iter().map(|it| it.id.clone()));
    assert_eq!(
        ids(list(there, owner, None).await),
        all,
        "the last written come first"
    );
    let in_b = Vec::from_iter(all.iter().step_by(2).cloned());
    assert_eq!(
        ids(list(there, owner, Some("/b/")).await),
        in_b,
        "`cwd` is compared as a path"
    );

    let mut request = ListSessionsRequest::new();
    let first = there.list(owner, &request).await.expect("a store lists");
    assert!(
        first.sessions.len() < 5,
        "set the store's pages to at most four sessions"
    );
    let oldest = sessions.last_mut().expect("there are ten");
    oldest.buffer.edit_summary(|summary| {
        summary.title = Some("New\0 title".into());
        summary.additional_directories = vec!["/more".into()];
    });
    oldest.say("more").expect("a holder can append");
    oldest.commit().await;
    let mut newest = list(there, owner, None).await.remove(0);
    assert!(
        newest.updated_at.take().is_some(),
        "a session is listed with its time"
    );
    assert_eq!(
        newest,
        oldest.buffer.summary().info(),
        "the last batch's info is listed"
    );

    request.cursor = first.next_cursor;
    let seen = BTreeSet::from_iter(ids(first.sessions));
    for store in [there, here] {
        let rest = BTreeSet::from_iter(ids(walk(store, owner, request.clone()).await));
        let is_whole = &seen | &rest == BTreeSet::from_iter(all.clone());
        assert!(
            is_whole,
            "a walk missed a session that was written meanwhile"
        );
    }
    if let Ok(page) = there.list(Some(&unique_id()), &request).await {
        assert!(
            page.sessions.is_empty(),
            "a cursor shows its owner's sessions to another"
        );
    }
    request.cursor = Some("made up".into());
    let refusal = there.list(owner, &request).await.err();
    assert!(
        matches!(refusal, Some(StoreError::BadCursor)),
        "a made-up cursor is not refused"
    );
    for session in sessions {
        session.lease.release().await;
    }
}

async fn list(
    store: &dyn SessionStore,
    owner: Option<&str>,
    cwd: Option<&str>,
) -> Vec<SessionInfo> {
    let mut request = ListSessionsRequest::new();
    request.cwd = cwd.map(Into::into);
    walk(store, owner, request).await
}

async fn walk(
    store: &dyn SessionStore,
    owner: Option<&str>,
    mut request: ListSessionsRequest,
) -> Vec<SessionInfo> {
    let mut all = Vec::new();
    for _ in 0..100 {
        let page = store.list(owner, &request).await.expect("a store lists");
        all.extend(page.sessions);
        request.cursor = page.next_cursor;
        if request.cursor.is_none() {
            return all;
        }
    }
    panic!("a walk through the list never ends");
}
