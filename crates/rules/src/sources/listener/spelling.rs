//! The names of headers as the sender spelled them. Rules look for `X-GitHub-Event`, and hyper gives small letters.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::connections::MAX_HEAD_BYTES;

/// The first bytes that were read since it was last cleared.
#[derive(Clone, Default)]
pub struct Transcript(Rc<RefCell<Vec<u8>>>);

impl Transcript {
    pub fn spell(&self, name: &str) -> String {
        let bytes = self.0.borrow();
        let mut names =
            bytes.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b':').next());
        let spelled = names.find(|spelled| spelled.eq_ignore_ascii_case(name.as_bytes()));
        String::from_utf8_lossy(spelled.unwrap_or(name.as_bytes())).into_owned()
    }

    pub fn clear(&self) {
        self.0.take();
    }
}

pub struct Transcribed<S>(pub S, pub Transcript);

impl<S: AsyncRead + Unpin> AsyncRead for Transcribed<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        let mut bytes = self.1.0.borrow_mut();
        let room = MAX_HEAD_BYTES - bytes.len();
        bytes.extend(buffer.filled()[start..].iter().take(room));
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Transcribed<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}
