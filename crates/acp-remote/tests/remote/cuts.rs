//! Whole turns through a network that fails at random bytes. `ACP_SEED` repeats one run.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use acp_agent::v1::StopReason;
use acp_peer::Direction;
use acp_remote::{Endpoint, LinkEvent, Listener, Transport};
use futures_util::{StreamExt, stream};

use crate::agent;
use crate::network::{Fault, Network, Plan};
use crate::rig::{Profile, brisk, soon, token, watched};

/// Under Wine each socket call goes through one server process, so a crowd would count as silence.
const SEEDS: u64 = if cfg!(windows) { 50 } else { 1000 };
const AT_ONCE: usize = if cfg!(windows) { 2 } else { 24 };

/// The lines that one end has read, and those that it has written.
type Lines = Arc<Mutex<[Vec<Vec<u8>>; 2]>>;

fn tapped(transport: Transport, lines: &Lines) -> Transport {
    let lines = lines.clone();
    transport.tap(move |direction, line| {
        lines.lock().unwrap()[usize::from(direction == Direction::Outgoing)].push(line.into());
    })
}

fn plan(random: &mut fastrand::Rng) -> Plan {
    [(), ()].map(|()| {
        let faults = (0..random.usize(1..=3)).map(|_| {
            let kinds = [
                Fault::Cut,
                Fault::Cut,
                Fault::HalfClose,
                Fault::HalfClose,
                Fault::Stall,
            ];
            (random.usize(..2000), random.choice(kinds).unwrap())
        });
        faults.collect()
    })
}

/// Gives how many faults struck.
async fn run(profile: Profile, seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut limits = brisk();
    limits.resume_bytes = random.choice([1, 300, 2000, 1 << 18]).unwrap();
    let (at_agent, at_client) = (Lines::default(), Lines::default());
    let handlers = Arc::new(AtomicUsize::new(0));
    let handler = {
        let (lines, handlers) = (at_agent.clone(), handlers.clone());
        move |transport, _| {
            handlers.fetch_add(1, Relaxed);
            agent::server().serve(tapped(transport, &lines))
        }
    };
    let endpoint = Endpoint::new(token(), handler).limits(limits.clone());
    let listener = Listener::bind("127.0.0.1:0").await.unwrap();
    let plan = plan(&mut random);
    let planned = plan.concat().len();
    let network = Network::to(listener.local_addr(), plan).await;
    let listener = tokio::spawn(listener.serve(endpoint));

    let word = |number| match random.u8(..6) {
        0 => "ask".to_owned(),
        _ => format!("{number}{}", "é".repeat(random.usize(..150))),
    };
    let mut words: Vec<_> = (0..8).map(word).collect();
    words.extend(["ask".into(), "last".into()]);

    let remote = profile.remote(network.address).limits(limits);
    let (remote, mut events) = watched(remote);
    let transport = tapped(remote.connect().await.unwrap(), &at_client);
    let (connector, mut heard) = agent::connector();
    let agent = connector.connect(transport).await.unwrap();
    let session = agent.new_session(agent::new_session()).await.unwrap();
    let follow = async {
        for word in &words {
            assert_eq!(heard.recv().await.unwrap(), word.replace("ask", "?"));
        }
        session.cancel();
    };
    let turn = session.prompt(words.join(" ") + " wait");
    let (response, ()) = tokio::join!(turn.into_future(), follow);
    assert_eq!(response.unwrap().stop_reason, StopReason::Cancelled);

    let [agent_read, agent_wrote] = at_agent.lock().unwrap().clone();
    let [client_read, client_wrote] = at_client.lock().unwrap().clone();
    assert!(agent_read == client_wrote && client_read == agent_wrote);
    assert_eq!(handlers.load(Relaxed), 1);
    let struck = planned - network.plan.lock().unwrap().concat().len();
    agent.close().await;
    // The link's task holds the last sender, so this waits for the connection to end.
    drop(remote);
    while let Some(event) = events.recv().await {
        assert!(!matches!(event, LinkEvent::Lost { .. }), "{event:?}");
    }
    listener.abort();
    struck
}

async fn every_seed(profile: Profile) {
    let chosen = std::env::var("ACP_SEED")
        .ok()
        .map(|seed| seed.parse().unwrap());
    let runs = stream::iter(chosen.map_or(0..SEEDS, |seed| seed..seed + 1)).map(async |seed| {
        let struck = tokio::spawn(soon(run(profile, seed))).await;
        let struck = struck.unwrap_or_else(|_| panic!("ACP_SEED={seed} failed on {profile:?}"));
        assert!(struck > 0, "ACP_SEED={seed} met no fault");
        struck
    });
    let struck: Vec<_> = runs.buffer_unordered(AT_ONCE).collect().await;
    println!(
        "{profile:?}: {} faults in {} runs",
        struck.iter().sum::<usize>(),
        struck.len()
    );
}

#[tokio::test]
async fn every_message_arrives_once_and_in_order_over_websocket() {
    every_seed(Profile::WebSocket).await;
}

#[tokio::test]
async fn every_message_arrives_once_and_in_order_over_http_1() {
    every_seed(Profile::Http1).await;
}

#[tokio::test]
async fn every_message_arrives_once_and_in_order_over_http_2() {
    every_seed(Profile::Http2).await;
}
