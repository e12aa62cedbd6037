//! Lets many requests share one query, or one write to disk.

use tokio::sync::{mpsc, oneshot};

use crate::failure::{Failure, Result};

const LARGEST: usize = 1024;

pub struct Batcher<In, Out>(mpsc::Sender<(In, oneshot::Sender<Result<Out>>)>);

impl<In: Send + 'static, Out: Send + 'static> Batcher<In, Out> {
    /// `work` gets all that came while it was busy, and gives one result for each, in order.
    pub fn start<Work>(work: impl Fn(Vec<In>) -> Work + Send + 'static) -> Self
    where
        Work: Future<Output = Result<Vec<Out>>> + Send,
    {
        let (sender, mut queue) = mpsc::channel::<(In, oneshot::Sender<_>)>(4 * LARGEST);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while queue.recv_many(&mut batch, LARGEST).await > 0 {
                let (inputs, waiting): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
                match work(inputs).await {
                    Ok(results) => {
                        waiting.into_iter().zip(results).for_each(|(to, it)| drop(to.send(Ok(it))))
                    }
                    Err(failure) => waiting.into_iter().for_each(|to| drop(to.send(Err(failure.clone())))),
                }
            }
        });
        Batcher(sender)
    }

    pub async fn submit(&self, input: In) -> Result<Out> {
        let (answer, answered) = oneshot::channel();
        self.0.send((input, answer)).await.map_err(Failure::internal)?;
        answered.await.map_err(Failure::internal)?
    }
}
