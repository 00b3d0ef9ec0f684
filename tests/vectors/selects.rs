//! Lazy selects, and lookups in tables.

use ranktor::prelude::*;

use crate::common::assert_says;
use crate::reference::{assert_holds, number, whole};
use crate::with_each_simd;

/// Updates `u` in place, from a table where its `kind` is an index of that.
struct Rare {
    u: Field<f64, 2>,
    kind: Field<i8, 2>,
    table: Buffer<f32>,
    /// Kinds below this are looked up.
    end: i8,
}

impl Kernel<2> for Rare {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<2>) {
        let kind = c.get(&self.kind, [0, 0]);
        let u = c.get(&self.u, [0, 0]);
        let next = kind.gt(0).select_with(
            #[inline(always)]
            || {
                let looked_up = kind.lt(self.end).select_with(|| c.lookup(&self.table, kind.cast() - 1), -1.0);
                u + looked_up.cast::<f64>() * c.get(&self.kind, [0, 1]).cast::<f64>()
            },
            2.0 * u,
        );
        // The index is outside the table in the lanes past the end of a row.
        c.set(&self.u, next + c.lookup(&self.table, c.index()[1]).cast::<f64>());
    }
}

#[test]
fn a_lazy_select_gives_what_a_plain_one_would_and_a_lookup_fails_only_where_it_counts() {
    with_each_simd(2, async |world| {
        for length in (1..=21).chain([100]) {
            let size = [6, length];
            let grid = Grid::builder("sheet", size).cuts([vec![3], vec![]]).build(&world)?;
            let table = Device::local(&world).alloc(length);
            table.write(0, Vec::from_iter((0..length).map(|index| 0.5 + index as f32)));
            let end = length as i8 + 1;
            let mut rare = Rare { u: grid.field("u").build()?, kind: grid.field("kind").build()?, table, end };
            let kind =
                |[x, y]: [usize; 2]| if y < length && (7 * x + y) % 11 < 2 { (x * y % 110 + 1) as i8 } else { 0 };
            rare.kind.fill(kind).await?;
            rare.u.fill(|cell| number(cell).into()).await?;
            grid.apply(&rare).await?;
            let next = |[x, y]: [usize; 2]| {
                let u = f64::from(number([x, y]));
                let own = kind([x, y]);
                let looked_up = if own < end { f64::from(own) - 0.5 } else { -1.0 };
                (if own > 0 { u + looked_up * f64::from(kind([x, y + 1])) } else { 2.0 * u }) + (0.5 + y as f64)
            };
            assert_holds(&rare.u, &whole(size, next), size).await?;

            rare.end = i8::MAX;
            rare.kind.fill(|cell| if cell == [5, length - 1] { end } else { 0 }).await?;
            let error = grid.iterate(&rare, 2).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert_says(&error.to_string(), &["Rare", &format!("outside 0..{length}"), "buffer"]);
            assert_says(&rare.u.sum().await.unwrap_err(), &["field \"u\"", "Rare", "has failed"]);
        }
        Ok(())
    });
}

struct Permute(Buffer<i64>, Buffer<u16>, Buffer<u16>);

impl Kernel<1> for Permute {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        c.set(&self.2, c.lookup(&self.1, c.get(&self.0, [0])));
    }
}

#[test]
fn a_launch_looks_numbers_up_and_fails_for_any_index_outside_the_table() {
    with_each_simd(1, async |world| {
        let device = Device::local(&world);
        let indices = device.alloc(9);
        let table = device.alloc(3);
        let results = device.alloc(9);
        table.write(0, vec![7, 8, 60_000]);
        let launch = |to: &Buffer<u16>| device.launch(Permute(indices.clone(), table.clone(), to.clone()));
        for outside in [-1, 3, 1 << 32, i64::MIN, i64::MAX] {
            indices.write(8, vec![outside]);
            assert_says(&launch(&results).enqueue().await.unwrap_err().to_string(), &["Permute", "outside 0..3"]);
        }
        indices.write(0, vec![2, 1, 0, 0, 1, 2, 2, 2, 1]);
        launch(&results).enqueue();
        assert_eq!(*results.read(..).await?, [60_000, 8, 7, 7, 8, 60_000, 60_000, 60_000, 8]);
        assert_says(&launch(&table).range(..3).enqueue().await.unwrap_err().to_string(), &["sets", "table"]);
        Ok(())
    });
}
