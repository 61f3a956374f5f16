//! What a value costs on the wire.

use std::io;

use serde::Serialize;

/// The length of `value` as JSON, found without keeping the text.
pub(crate) fn json_size(value: &(impl Serialize + ?Sized)) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    // What cannot be written is refused when it is sent.
    let _ = serde_json::to_writer(&mut counter, value);
    counter.0
}
