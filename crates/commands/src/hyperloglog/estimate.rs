//! From elements to registers, and from registers to a count. Both steps must give what Redis's do.

const INDEX_BITS: u32 = 14;
pub(super) const REGISTERS: usize = 1 << INDEX_BITS;
/// The rank of a hash that has only zeros after its index.
const MAX_RANK: usize = 64 - INDEX_BITS as usize + 1;
/// What six bits can hold.
pub(super) const RANKS: usize = 64;
const HASH_SEED: u64 = 0xadc8_3b19;

/// The highest rank that each register has seen.
pub(super) type Registers = [u8; REGISTERS];

/// What one element contributes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Observation {
    pub(super) index: usize,
    pub(super) rank: u8,
}

impl Observation {
    #[inline]
    pub(super) fn of(element: &[u8]) -> Self {
        let hash = murmur_64a(element);
        let zeros = (hash >> INDEX_BITS | 1 << (MAX_RANK - 1)).trailing_zeros();
        Self { index: hash as usize % REGISTERS, rank: zeros as u8 + 1 }
    }
}

/// Austin Appleby's MurmurHash64A.
#[inline]
fn murmur_64a(bytes: &[u8]) -> u64 {
    let multiply = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, rest) = bytes.as_chunks();
    let mut hash = HASH_SEED ^ multiply(bytes.len() as u64);
    for &word in words {
        hash = multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))));
    }
    if !rest.is_empty() {
        hash = multiply(hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}

/// How many registers have each rank.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Histogram(pub(super) [u16; RANKS]);

impl Histogram {
    pub(super) fn of(registers: &Registers) -> Self {
        // Neighbours often have one rank. With a tally for each lane, they do not wait for each other.
        const LANES: usize = 8;
        let mut tallies = [[0u16; RANKS]; LANES];
        for ranks in registers.as_chunks::<LANES>().0 {
            for lane in 0..LANES {
                tallies[lane][usize::from(ranks[lane]) % RANKS] += 1;
            }
        }
        Self(std::array::from_fn(|rank| tallies.iter().map(|tally| tally[rank]).sum()))
    }

    /// Otmar Ertl's improved raw estimator, which needs no bias tables at either end of the range.
    pub(super) fn estimate(&self) -> i64 {
        const ALPHA: f64 = std::f64::consts::LOG2_E / 2.0;
        let registers = REGISTERS as f64;
        let share = |rank: usize| f64::from(self.0[rank]) / registers;
        let saturated = registers * tau(1.0 - share(MAX_RANK));
        let occupied =
            self.0[1..MAX_RANK].iter().rfold(saturated, |sum, &count| (sum + f64::from(count)) / 2.0);
        (ALPHA * registers * registers / (occupied + registers * sigma(share(0)))).round() as i64
    }
}

/// Adds terms until they make no difference.
fn converge(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

/// `x + Σ 2^(k-1) x^(2^k)`, which corrects for empty registers.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    converge(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// `(1 - x - Σ 2^-k (1 - x^(2^-k))²) / 3`, which corrects for saturated registers.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = converge(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}
