//! Starts tasks. tokio compiles its task code again for each type of future, so they all get one.

use std::pin::Pin;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

pub(crate) type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

pub(crate) fn spawn(runtime: &Handle, job: Job) -> JoinHandle<()> {
    runtime.spawn(job)
}
