//! Reckons from a message's text what it will take in memory, before any of that is taken.
//!
//! Seven bytes of `{"":0},` become a node of a B-tree, a hundred times their size. So a limit on
//! the length of a line is no limit on memory. The figures are for `serde_json::Value`, rounded up.

/// A B-tree's first node, which an object takes with its first member.
const OBJECT: usize = 576;
const MEMBER: usize = 112;
/// The smallest `Vec` that is not empty.
const ARRAY: usize = 80;
/// A `Value`, in a `Vec` that grows by doubling.
const ITEM: usize = 64;
const STRING: usize = 32;
/// A list near the top of a message is a typed one, in which a bare string stands for a struct.
const STRUCT: usize = 448;
const TYPED_DEPTH: usize = 4;

/// What an ordinary chunk costs beyond its text. The limits on queues allow for that much.
const ORDINARY: usize = 4096;

/// What a message may cost once it is decoded.
#[derive(Clone, Copy)]
pub(crate) struct Cost {
    length: usize,
    decoded: usize,
}

impl Cost {
    pub(crate) fn of(line: &[u8]) -> Self {
        // One bit tells `[` from `{`.
        let opens = |byte: &u8| u16::from(byte | 0x20 == b'{');
        let is_small = line.len() <= 1024 && line.iter().map(opens).sum::<u16>() <= 6;
        Self {
            length: line.len(),
            decoded: if is_small { 0 } else { reckon(line) },
        }
    }

    /// Plain text is never over the limit, so that a higher limit on lines takes effect by itself.
    pub(crate) fn exceeds(self, limit: usize) -> bool {
        self.decoded > limit.max(self.length.saturating_mul(2))
    }

    /// What the message counts for in a queue.
    pub(crate) fn weight(self) -> usize {
        self.length.max(self.decoded.saturating_sub(ORDINARY))
    }
}

/// It needs no valid JSON: what is not will not be decoded.
fn reckon(json: &[u8]) -> usize {
    let (mut cost, mut at, mut depth) = (0usize, 0, 0usize);
    // A bit for each open bracket, set for an array. Nothing deeper than 128 is decoded.
    let mut arrays = 0u128;
    let mut previous = 0;
    while let Some(&byte) = json.get(at) {
        at += 1;
        if byte.is_ascii_whitespace() {
            continue;
        }
        let in_array = arrays & 1 == 1;
        let mut step = match (previous, byte) {
            (b'{', b'}') | (b'[', b']') => 0,
            (b'{', _) => OBJECT + MEMBER,
            (b'[', _) => ARRAY + ITEM,
            (b',', _) if in_array => ITEM,
            (b',', _) => MEMBER,
            _ => 0,
        };
        match byte {
            b'{' | b'[' => (arrays, depth) = (arrays << 1 | u128::from(byte == b'['), depth + 1),
            b'}' | b']' => (arrays, depth) = (arrays >> 1, depth.saturating_sub(1)),
            b'"' => {
                let length = string_length(&json[at..]);
                at += length + 1;
                let is_struct = in_array && depth <= TYPED_DEPTH;
                step += length + if is_struct { STRUCT } else { STRING };
            }
            _ => {}
        }
        cost = cost.saturating_add(step);
        previous = byte;
    }
    cost
}

/// How far it is to the quote that ends a string.
fn string_length(rest: &[u8]) -> usize {
    let unescaped = |&quote: &usize| {
        let slashes = rest[..quote]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\');
        slashes.count() % 2 == 0
    };
    let end = memchr::memchr_iter(b'"', rest).find(unescaped);
    end.unwrap_or(rest.len())
}
