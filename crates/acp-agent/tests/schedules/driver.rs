//! One schedule: random steps, then a wind-down in which every turn must end without a cancel.

use std::time::Duration;

use acp_agent::{Limits, Server, v1};
use fastrand::Rng;
use tokio::task::coop::unconstrained;
use tokio::time::sleep;

use crate::agent::Ledger;
use crate::link::{Link, Sabotage, USERS};
use crate::memory::Memory;

struct Driver {
    rng: Rng,
    server: Server<Ledger>,
    links: Vec<Link>,
    /// The users who have a session.
    owners: Vec<&'static str>,
    ledger: Ledger,
    sabotage: Option<Sabotage>,
}

pub(crate) async fn run(seed: u64, sabotage: Option<Sabotage>) -> Vec<String> {
    let (mut rng, ledger, store) = (Rng::with_seed(seed), Ledger::default(), Memory::default());
    let mut limits = Limits::default();
    limits.peer.outbox_bytes = rng.choice([0, 0, 300, 1 << 16]).unwrap();
    let info = v1::Implementation::new("schedules", "0");
    let server = Server::new(info, ledger.clone()).limits(limits);
    let driver = Driver {
        rng,
        server: server.store_in(store.clone()).share_sessions(),
        links: Vec::new(),
        owners: Vec::new(),
        ledger: ledger.clone(),
        sabotage,
    };
    // The links poll their pipes by hand, which must not depend on the task's budget.
    unconstrained(driver.run()).await;

    sleep(Duration::from_secs(60)).await;
    let tasks = tokio::runtime::Handle::current()
        .metrics()
        .num_alive_tasks();
    if ledger.lock().open_sessions > 0 || tasks > 0 || store.lock().has_leases() {
        ledger.fault("a session or a task outlived every link and turn");
    }
    let handles = std::mem::take(&mut ledger.lock().handles);
    drop(handles);
    std::mem::take(&mut ledger.lock().faults)
}

impl Driver {
    async fn run(mut self) {
        self.connect(USERS[0]).await;
        for _ in 0..self.rng.u8(4..14) {
            self.step().await;
            match self.rng.u8(..8) {
                0 => {}
                // Long enough for a stalled link to stop pacing its turn.
                1 => sleep(Duration::from_secs(6)).await,
                2 | 3 => tokio::task::yield_now().await,
                _ => sleep(Duration::from_millis(1)).await,
            }
            for _ in 0..self.rng.u8(..4) {
                self.read().await;
            }
        }
        self.wind_down().await;
    }

    fn link(&mut self, user: &'static str) -> Link {
        let wants_all = self.rng.u8(..4) == 0;
        Link::connect(&self.server, user, wants_all, &self.ledger, self.sabotage)
    }

    async fn connect(&mut self, user: &'static str) {
        let mut link = self.link(user);
        let creates = !self.owners.contains(&user) && (user == USERS[0] || self.rng.bool());
        link.call(match self.rng.u8(..5) {
            _ if creates => "session/new",
            0 => "session/resume",
            _ => "session/load",
        });
        self.links.push(link);
        if creates {
            self.owners.push(user);
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn step(&mut self) {
        let choice = self.rng.u8(..24);
        if self.links.is_empty() || choice < 4 {
            let user = USERS[usize::from(self.rng.u8(..5) == 0)];
            return self.connect(user).await;
        }
        let at = self.rng.usize(..self.links.len());
        let link = &mut self.links[at];
        self.ledger.lock().has_cancelled |= matches!(choice, 10 | 11);
        match choice {
            4..10 => link.prompt(self.rng.u32(..)),
            10 => link.cancel(),
            11 => link.call("session/close"),
            12 => link.call("session/load"),
            13 => link.call("session/list"),
            14..17 => link.is_stalled = !link.is_stalled,
            17 | 18 => drop(self.links.swap_remove(at)),
            19 => {
                let text = format!("{} {}", link.user, self.rng.u32(..));
                let (ledger, handle) = (
                    self.ledger.clone(),
                    self.ledger.lock().handles.get(link.user).cloned(),
                );
                tokio::spawn(async move {
                    handle?.start_turn(|turn| ledger.act(turn, text)).await.ok()
                });
            }
            _ => {
                for link in &mut self.links {
                    let answers = ["allow", "allow", "reject", "cancelled", "error"];
                    if self.rng.bool() {
                        link.answer(self.rng.choice(answers).unwrap());
                    }
                }
            }
        }
    }

    async fn read(&mut self) -> bool {
        let mut has_read = false;
        for link in &mut self.links {
            has_read |= link.read();
        }
        tokio::task::yield_now().await;
        has_read
    }

    /// Reads until the agent has nothing more to say. The links from `deciders` on decide questions.
    async fn settle(&mut self, deciders: usize) {
        let mut has_waited = false;
        loop {
            let mut is_busy = self.read().await;
            for link in self.links.iter_mut().skip(deciders) {
                is_busy |= link.answer(if self.rng.bool() { "allow" } else { "reject" });
            }
            match (is_busy, has_waited) {
                (true, _) => has_waited = false,
                (false, true) => return,
                (false, false) => {
                    sleep(Duration::from_secs(1)).await;
                    has_waited = true;
                }
            }
        }
    }

    async fn wind_down(mut self) {
        // A link that attaches now must get every question that is open, whoever else has it.
        let viewers = self.links.len();
        for user in self.owners.clone() {
            let mut decider = Link::connect(&self.server, user, true, &self.ledger, self.sabotage);
            decider.call("session/load");
            self.links.push(decider);
        }
        self.links
            .iter_mut()
            .for_each(|link| link.is_stalled = false);
        self.settle(viewers).await;
        if self.ledger.lock().running_turns > 0 {
            self.ledger.fault("a turn never ended");
        }
        for link in &self.links {
            if !link.requests.is_empty() || !link.questions.is_empty() {
                let (requests, questions) = (&link.requests, &link.questions);
                self.ledger
                    .fault(format!("still open: {requests:?}, {questions:?}"));
            }
        }

        // With every link gone, the fresh load comes from the store alone.
        let mut viewers = std::mem::take(&mut self.links);
        viewers.iter_mut().for_each(Link::hang_up);
        sleep(Duration::from_secs(1)).await;
        for user in self.owners.clone() {
            let mut fresh = self.link(user);
            fresh.call("session/load");
            self.links.push(fresh);
        }
        self.settle(usize::MAX).await;
        for fresh in &self.links {
            if !fresh.is_attached {
                self.ledger.fault("the session cannot be loaded");
            }
            for link in viewers
                .iter()
                .filter(|it| it.user == fresh.user && it.has_all)
            {
                let (has, is_to_have) =
                    (link.as_shown(&link.entries), link.as_shown(&fresh.entries));
                if has != is_to_have {
                    self.ledger
                        .fault(format!("{has:?} differs from a fresh load: {is_to_have:?}"));
                }
            }
        }
    }
}
