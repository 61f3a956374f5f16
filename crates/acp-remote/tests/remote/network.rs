//! A TCP proxy that cuts, stalls and half-closes its sockets.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// Both sockets are closed.
    Cut,
    /// One direction swallows all that follows, and says nothing.
    Stall,
    /// One direction ends, and the other goes on.
    HalfClose,
}

/// For each direction, the faults to come: each after so many further bytes, whichever socket
/// carries them.
pub(crate) type Plan = [Vec<(usize, Fault)>; 2];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weather {
    Fine,
    /// Every socket is closed, new ones too.
    Down,
    /// Nothing gets through, and nobody is told.
    Silent,
}

pub(crate) struct Network {
    pub(crate) address: SocketAddr,
    pub(crate) plan: Arc<Mutex<Plan>>,
    weather: watch::Sender<Weather>,
    task: AbortHandle,
}

impl Network {
    pub(crate) async fn to(server: SocketAddr, plan: Plan) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let plan = Arc::new(Mutex::new(plan));
        let (weather, forecast) = watch::channel(Weather::Fine);
        let shared = plan.clone();
        let task = tokio::spawn(async move {
            let mut sockets = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                sockets.spawn(join(near, server, shared.clone(), forecast.clone()));
            }
        });
        Self {
            address,
            plan,
            weather,
            task: task.abort_handle(),
        }
    }

    pub(crate) fn set(&self, weather: Weather) {
        self.weather.send_replace(weather);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn join(
    mut near: TcpStream,
    server: SocketAddr,
    plan: Arc<Mutex<Plan>>,
    mut weather: watch::Receiver<Weather>,
) {
    let Ok(mut far) = TcpStream::connect(server).await else {
        return;
    };
    let _ = (near.set_nodelay(true), far.set_nodelay(true));
    let (near, far) = (near.split(), far.split());
    let both =
        async { tokio::try_join!(pump(near.0, far.1, &plan, 0), pump(far.0, near.1, &plan, 1)) };
    tokio::pin!(both);
    let weather = tokio::select! {
        biased;
        Ok(weather) = weather.wait_for(|weather| *weather != Weather::Fine) => *weather,
        _ = &mut both => return,
    };
    if weather == Weather::Silent {
        std::future::pending().await
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    plan: &Mutex<Plan>,
    direction: usize,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let mut count = from.read(&mut buffer).await?;
        if count == 0 {
            return to.shutdown().await;
        }
        let fault = {
            let faults = &mut plan.lock().unwrap()[direction];
            let due = faults.pop_if(|(left, _)| *left < count);
            match (due, faults.last_mut()) {
                (Some((left, _)), _) => count = left,
                (None, Some((left, _))) => *left -= count,
                (None, None) => {}
            }
            due.map(|(_, fault)| fault)
        };
        to.write_all(&buffer[..count]).await?;
        match fault {
            None => continue,
            Some(Fault::Cut) => return Err(std::io::ErrorKind::ConnectionReset.into()),
            Some(Fault::HalfClose) => to.shutdown().await?,
            Some(Fault::Stall) => {}
        }
        return tokio::io::copy(&mut from, &mut tokio::io::sink())
            .await
            .map(drop);
    }
}
