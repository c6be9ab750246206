//! Bounded buffers for process output. They hold whole lines, because a partial secret cannot be redacted.

use std::collections::VecDeque;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::os::log_error::LogError;

const READ_BUFFER_BYTES: usize = 64 << 10;
/// A longer line is replaced by `OMITTED_LINE_MARKER`.
pub const MAX_LINE_BYTES: usize = 4 << 20;
const OMITTED_LINE_MARKER: &[u8] = b"[a line of more than 4 MiB was omitted]\n";

/// Reassembles output chunks into whole lines.
#[derive(Default)]
pub struct LineBuffer {
    partial: Vec<u8>,
    is_too_long: bool,
}

impl LineBuffer {
    /// Calls `on_lines` with batches of the lines that `chunk` completes. `chunk` must be shorter than
    /// `MAX_LINE_BYTES`.
    pub fn push(&mut self, chunk: &[u8], mut on_lines: impl FnMut(&[u8])) {
        let (Some(first), Some(last)) = (memchr::memchr(b'\n', chunk), memchr::memrchr(b'\n', chunk)) else {
            return self.append_partial(chunk);
        };
        self.append_partial(&chunk[..=first]);
        self.flush(&mut on_lines);
        if first < last {
            on_lines(&chunk[first + 1..=last]);
        }
        self.append_partial(&chunk[last + 1..]);
    }

    /// Emits the buffered partial line, if any.
    pub fn flush(&mut self, mut on_lines: impl FnMut(&[u8])) {
        if self.is_too_long {
            on_lines(OMITTED_LINE_MARKER);
        } else if let Some(last) = self.partial.last().copied() {
            self.partial.extend((last != b'\n').then_some(b'\n'));
            on_lines(&self.partial);
        }
        self.partial.clear();
        self.is_too_long = false;
    }

    fn append_partial(&mut self, chunk: &[u8]) {
        self.is_too_long |= self.partial.len() + chunk.len() > MAX_LINE_BYTES;
        if !self.is_too_long {
            self.partial.extend_from_slice(chunk);
        }
    }
}

/// Reads a pipe in whole lines.
pub(super) struct LineReader<Pipe> {
    pipe: Pipe,
    is_open: bool,
    chunk: Vec<u8>,
    lines: LineBuffer,
}

impl<Pipe: AsyncRead + Unpin> LineReader<Pipe> {
    pub fn new(pipe: Pipe) -> Self {
        Self { pipe, is_open: true, chunk: Vec::with_capacity(READ_BUFFER_BYTES), lines: LineBuffer::default() }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Cancel-safe. Call `emit_lines` after it completes.
    pub async fn read_chunk(&mut self) {
        self.is_open = matches!(self.pipe.read_buf(&mut self.chunk).await.or_log("read a process's output"), Some(1..));
    }

    /// Calls `on_lines` with the lines that the last chunk completed.
    pub fn emit_lines(&mut self, on_lines: impl FnMut(&[u8])) {
        self.lines.push(&self.chunk, on_lines);
        self.chunk.clear();
    }

    /// Emits the last line if it has no terminator.
    pub fn flush(mut self, on_lines: impl FnMut(&[u8])) {
        self.lines.flush(on_lines);
    }
}

/// Retains the last `max_bytes` of a stream.
pub struct TailBuffer {
    bytes: VecDeque<u8>,
    max_bytes: usize,
    pub dropped_bytes: u64,
}

impl TailBuffer {
    pub fn new(max_bytes: usize) -> Self {
        Self { bytes: VecDeque::new(), max_bytes, dropped_bytes: 0 }
    }

    pub fn push(&mut self, output: &[u8]) {
        let retained = &output[output.len().saturating_sub(self.max_bytes)..];
        let excess = (self.bytes.len() + retained.len()).saturating_sub(self.max_bytes);
        self.bytes.drain(..excess);
        self.bytes.extend(retained);
        self.dropped_bytes += (excess + output.len() - retained.len()) as u64;
    }

    /// Returns the retained text. If bytes were dropped, it starts at the first whole line, or else the first whole
    /// word.
    pub fn to_text(&mut self) -> String {
        let text = String::from_utf8_lossy(self.bytes.make_contiguous());
        let text = text.trim_end();
        let skip_partial_start = || text.split_once('\n').or(text.split_once(' ')).unwrap_or_default().1;
        if self.dropped_bytes == 0 { text } else { skip_partial_start() }.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn reassemble_lines<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
        let (mut lines, mut output) = (LineBuffer::default(), Vec::new());
        let mut on_lines = |block: &[u8]| {
            assert!(block.ends_with(b"\n"));
            output.extend(block);
        };
        chunks.for_each(|chunk| lines.push(chunk, &mut on_lines));
        lines.flush(on_lines);
        output
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

        #[test]
        fn lines_are_reassembled_for_any_chunk_size(text in "[aé\n]{0,200}\n", size in 1..40_usize) {
            prop_assert_eq!(reassemble_lines(text.as_bytes().chunks(size)), text.as_bytes());
        }
    }

    #[test]
    fn oversized_line_is_omitted_and_adjacent_lines_are_retained() {
        let output = [b"one\n", &vec![b'x'; MAX_LINE_BYTES][..], b"\ntwo"].concat();
        assert_eq!(reassemble_lines(output.chunks(65_536)), [b"one\n", OMITTED_LINE_MARKER, b"two\n"].concat());
    }

    #[test]
    fn tail_starts_at_word_boundary() {
        let mut tail = TailBuffer::new(12);
        tail.push(b"a-long-secret\n");
        tail.push(b"last\n");
        assert_eq!((tail.to_text().as_str(), tail.dropped_bytes), ("last", 7));
    }
}
