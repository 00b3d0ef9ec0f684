//! The sieve of Eratosthenes, on the odd numbers of one segment at a time.

use std::ops::Range;

/// The length of a segment, chosen so that its odd numbers fit in the cache.
const SEGMENT: u64 = 1 << 19;

/// Yields the number of primes in each segment of a range.
pub struct Sieve {
    numbers: Range<u64>,
    /// The odd primes up to the square root of the range's end.
    factors: Vec<u64>,
}

impl Sieve {
    pub fn new(numbers: Range<u64>) -> Self {
        Self { factors: odd_primes_up_to(numbers.end.isqrt()), numbers }
    }
}

impl Iterator for Sieve {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let stretch = self.numbers.start..self.numbers.end.min(self.numbers.start + SEGMENT);
        self.numbers.start = stretch.end;
        let two = u64::from(stretch.contains(&2));
        (!stretch.is_empty()).then(|| two + odd_primes(stretch, &self.factors).count() as u64)
    }
}

fn odd_primes_up_to(last: u64) -> Vec<u64> {
    if last < 3 { Vec::new() } else { odd_primes(0..last + 1, &odd_primes_up_to(last.isqrt())).collect() }
}

fn odd_primes(numbers: Range<u64>, factors: &[u64]) -> impl Iterator<Item = u64> + use<> {
    let first = numbers.start.max(3) | 1;
    let mut is_prime = vec![true; numbers.end.saturating_sub(first).div_ceil(2) as usize];
    for &factor in factors.iter().take_while(|&&factor| factor * factor < numbers.end) {
        let multiple = factor * (first.div_ceil(factor).max(factor) | 1);
        is_prime
            .iter_mut()
            .skip((multiple - first) as usize / 2)
            .step_by(factor as usize)
            .for_each(|flag| *flag = false);
    }
    (first..).step_by(2).zip(is_prime).filter_map(|(number, is_prime)| is_prime.then_some(number))
}
