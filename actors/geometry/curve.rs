//! A Hilbert curve through the domain, cut into one range for each rank.

use std::array::from_fn;

use super::boxes::Bounds;

/// A position along the curve, as one long number. Its five digits are a cell of the domain, a finer cell within that
/// one, and the bits of each coordinate. Distinct positions therefore have distinct keys, however close they are and
/// however wide the domain is.
pub(crate) type CurveKey = [u64; 5];

/// All keys are below this.
pub(crate) const END: CurveKey = [1 << 63, 0, 0, 0, 0];

pub(crate) struct Curve<const D: usize> {
    /// The box that the curve fills. A position outside counts as lying on its faces.
    pub frame: Bounds<D>,
    /// The first key of each rank but rank 0.
    pub starts: Vec<CurveKey>,
}

impl<const D: usize> Curve<D> {
    /// The bits of a cell's index along each axis.
    const BITS: usize = 63 / D;
    const CELLS: u64 = 1 << Self::BITS;

    /// Converts a position to units of cells, measured from the low corner.
    fn place(&self, position: [f64; D]) -> [f64; D] {
        from_fn(|axis| {
            let [low, high] = self.frame[axis];
            (position[axis] - low) / (high - low) * Self::CELLS as f64
        })
    }

    fn number(place: [f64; D]) -> u64 {
        along_curve(place.map(|x| (x as u64).min(Self::CELLS - 1)), Self::BITS)
    }

    pub fn key(&self, position: [f64; D]) -> CurveKey {
        let place = self.place(position);
        let finer = place.map(|x| (x - (x as u64).min(Self::CELLS - 1) as f64) * Self::CELLS as f64);
        let [x, y, z] = from_fn(|axis| position.get(axis).map_or(0, |x| x.to_bits()));
        [Self::number(place), Self::number(finer), x, y, z]
    }

    pub fn owner(&self, position: [f64; D]) -> usize {
        // The first digit of the key nearly always decides.
        let cell = Self::number(self.place(position));
        let before = self.starts.partition_point(|start| start[0] < cell);
        if self.starts.get(before).is_none_or(|start| start[0] > cell) {
            return before;
        }
        let key = self.key(position);
        self.starts.partition_point(|&start| start <= key)
    }
}

/// Returns a cell's index along the curve, by Skilling's method: each level rotates or mirrors the finer ones, and what
/// is left is a Gray code.
fn along_curve<const D: usize>(mut cell: [u64; D], bits: usize) -> u64 {
    let mut code = 0;
    for level in (0..bits).rev() {
        let finer = (1 << level) - 1;
        for axis in 0..D {
            let bit = cell[axis] >> level & 1;
            code = code << 1 | bit;
            let swapped = if bit == 1 { 0 } else { (cell[0] ^ cell[axis]) & finer };
            cell[0] ^= swapped | (finer * bit);
            cell[axis] ^= swapped;
        }
    }
    [1, 2, 4, 8, 16, 32].into_iter().fold(code, |number, shift| number ^ number >> shift)
}

/// The weight and the number of the particles before some key.
pub(crate) type Before = [f64; 2];

/// A cut is accepted once its error is within this fraction of a rank's share.
const TOLERANCE: f64 = 0.005;

/// Finds all cuts at once, by bisection. Every rank runs the same search, on sums over all ranks.
pub(crate) struct CutSearch {
    /// The entry of [`Before`] to balance: 0 for the weights, or 1 for the particle counts if all weights are zero.
    measure: usize,
    share: f64,
    spans: Vec<Span>,
}

/// The keys between which a cut lies.
#[derive(Clone)]
struct Span {
    ends: [(CurveKey, Before); 2],
    /// The bit that the next bisection decides, counted from the highest. The two keys are one unit of the previous bit
    /// apart.
    depth: usize,
}

impl Span {
    fn is_open(&self) -> bool {
        let [(_, before), (_, after)] = self.ends;
        self.depth < 64 * END.len() && after[1] - before[1] > 1.0
    }

    fn middle(&self) -> CurveKey {
        let mut middle = self.ends[0].0;
        middle[self.depth / 64] |= 1 << 63 >> (self.depth % 64);
        middle
    }
}

impl CutSearch {
    pub fn new(total: Before, ranks: usize) -> Self {
        let measure = usize::from(total[0] == 0.0);
        let whole = Span { ends: [Default::default(), (END, total)], depth: 1 };
        Self { measure, share: total[measure] / ranks as f64, spans: vec![whole; ranks - 1] }
    }

    /// Returns the keys whose sums the search needs next, or none once it has finished.
    pub fn probes(&self) -> Vec<CurveKey> {
        self.spans.iter().filter(|span| span.is_open()).map(Span::middle).collect()
    }

    pub fn narrow(&mut self, answers: &[Before]) {
        let open = self.spans.iter_mut().zip(1..).filter(|(span, _)| span.is_open());
        for ((span, cut), &before) in open.zip(answers) {
            let middle = span.middle();
            let excess = before[self.measure] - self.share * f64::from(cut);
            match excess.abs() <= TOLERANCE * self.share {
                true => span.ends = [(middle, before); 2],
                false => span.ends[usize::from(excess > 0.0)] = (middle, before),
            }
            span.depth += 1;
        }
    }

    pub fn starts(&self) -> Vec<CurveKey> {
        let nearer = |(Span { ends: [low, high], .. }, cut): (&Span, u32)| {
            let is_past = low.1[self.measure] + high.1[self.measure] > 2.0 * self.share * f64::from(cut);
            if is_past { low.0 } else { high.0 }
        };
        self.spans.iter().zip(1..).map(nearer).collect()
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use proptest::prelude::*;

    use super::*;

    fn assert_unbroken<const D: usize>(bits: usize) {
        let cell = |number: u64| from_fn::<_, D, _>(|axis| number >> (axis * bits) & ((1 << bits) - 1));
        let cells = (0..1 << (D * bits)).map(|number| (along_curve(cell(number), bits), cell(number)));
        for (one, next) in cells.sorted().tuple_windows() {
            let distance: u64 = (0..D).map(|axis| one.1[axis].abs_diff(next.1[axis])).sum();
            assert_eq!((next.0 - one.0, distance), (1, 1), "{one:?}, {next:?}");
        }
    }

    #[test]
    fn the_curve_goes_from_each_cell_to_a_neighbour() {
        assert_unbroken::<1>(5);
        assert_unbroken::<2>(5);
        assert_unbroken::<3>(4);
    }

    /// Many of these keys share their leading digits.
    fn key() -> impl Strategy<Value = CurveKey> {
        prop::array::uniform5(prop_oneof![3 => Just(7), 1 => 0..1_u64 << 63])
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]
        #[test]
        fn each_rank_gets_its_share_to_within_one_particle(
            weights in prop::collection::btree_map(key(), 0.0..9.0_f64, 0..200), ranks in 1..20_usize,
        ) {
            let before = |key: CurveKey| {
                [weights.range(..key).map(|(_, weight)| weight).sum(), weights.range(..key).count() as f64]
            };
            let mut search = CutSearch::new(before(END), ranks);
            while !search.probes().is_empty() {
                search.narrow(&Vec::from_iter(search.probes().into_iter().map(before)));
            }
            let cuts = [vec![[0; 5]], search.starts(), vec![END]].concat();
            let share = before(END)[0] / ranks as f64;
            prop_assert!(cuts.is_sorted());
            prop_assert!(cuts.windows(2).all(|cut| before(cut[1])[0] - before(cut[0])[0] <= 1.01 * share + 9.0));
        }
    }
}
