//! Sums, dot products and extremes.

use ranktor::prelude::*;

use crate::common::{assert_fails, on, scaled};
use crate::reference::{Case, Dice, number, whole};

#[test]
fn totals_equal_serial_ones_on_any_split_and_leave_the_halo_out() {
    on(&[1, 5]).seeds(60).passes(async |world| {
        let dice = &mut Dice::of(&world);
        for _ in 0..scaled(&world, 10, 1) {
            let case = Case::<3>::random(dice, &world, 0..=2);
            let grid = case.grid(&world)?;
            let u = case.field(&grid, "u", f32::from).await?;
            let v = grid.field::<f32>("v").halo(0).build()?;
            let bytes = case.field(&grid, "bytes", |edge| edge as i8).await?;
            let of_u = |cell| (number(cell) % 1000) as f32 + 300.0;
            let of_v = |cell| -((number(cell) % 77) as f32) - 1.0;
            u.fill(of_u).await?;
            v.fill(of_v).await?;
            bytes.fill(|cell| of_v(cell) as i8).await?;
            u.exchange().and(&bytes).await?;
            let us = whole(case.size, of_u).mapv(f64::from);
            let vs = whole(case.size, of_v).mapv(f64::from);
            assert_eq!((u.sum().await?, u.dot(&v).await?), (us.sum(), (&us * &vs).sum()), "{case:?}");
            assert_eq!(f64::from(u.min().await?), us.fold(f64::MAX, |least, &cell| least.min(cell)), "{case:?}");
            let most = vs.fold(f64::MIN, |most, &cell| most.max(cell));
            assert_eq!((bytes.sum().await?, bytes.max().await?), (vs.sum() as i64, most as i8), "{case:?}");
        }
        Ok(())
    });
}

#[test]
fn a_sum_has_the_same_bits_on_every_rank_and_in_every_run_and_a_nan_is_not_passed_over() {
    static FIRST: std::sync::OnceLock<f64> = std::sync::OnceLock::new();
    on(&[4]).seeds(30).passes(async |world| {
        let u = Grid::builder("sheet", [40, 301]).build(&world)?.field::<f64>("u").build()?;
        let value = |cell| f64::from(number(cell)).sin() * 10_f64.powi(number(cell) as i32 % 13);
        u.fill(value).await?;
        let sum = u.sum().await?;
        assert_eq!(sum, *FIRST.get_or_init(|| sum));
        assert_eq!(world.all_gather(sum).await?, [sum; 4]);
        assert!((sum - world.sum(u.owned().await?.iter()).await?).abs() < 1.0);
        for bad in [[0, 0], [17, 150], [39, 300]] {
            u.fill(|cell| if cell == bad { f64::NAN } else { value(cell) }).await?;
            assert!(u.min().await?.is_nan() && u.max().await?.is_nan());
        }
        Ok(())
    });
}

#[test]
fn more_cells_than_a_gpu_takes_threads_for_are_all_counted() {
    on(&[1]).seeds(0).passes(async |world| {
        let line = Grid::builder("line", [700_001]).build(&world)?.field::<u8>("u").build()?;
        let block = Grid::builder("block", [17, 2100, 70]).build(&world)?.field::<u8>("u").build()?;
        line.write().await?.fill(255);
        block.write().await?.fill(2);
        assert_eq!((line.sum().await?, block.sum().await?), (255 * 700_001, 2 * 17 * 2100 * 70));
        Ok(())
    });
}

#[test]
fn a_reduction_that_cannot_be_is_named_and_one_rank_s_failure_reaches_all() {
    struct Confused(Reduction<u8>);
    struct IntoBuffer(Buffer<u8>);

    impl Kernel<1> for Confused {
        fn apply(&self, c: &mut impl Cell<1>) {
            c.reduce(&self.0, Sum(1));
            c.reduce(&self.0, Max(1));
        }
    }

    impl Kernel<1> for IntoBuffer {
        fn apply(&self, c: &mut impl Cell<1>) {
            c.reduce(&self.0, Sum(1));
        }
    }

    on(&[2]).seeds(20).passes(async |world| {
        let grid = Grid::builder("line", [10]).cuts([vec![5]]).build(&world)?;
        let device = Device::local(&world);
        assert_fails(grid.apply(&Confused(Reduction::new())).await, ErrorKind::Invalid, &["Confused", "mixes"]);
        assert_fails(grid.apply(&IntoBuffer(device.alloc(1))).await, ErrorKind::Invalid, &["`Reduction`"]);
        assert_fails(device.launch(Confused(Reduction::new())).enqueue().await, ErrorKind::Invalid, &["`Reduction`"]);
        let u = grid.field::<u8>("u").build()?;
        let other = grid.field::<u8>("other").build()?;
        assert_fails([&u, &other][world.rank()].sum().await, ErrorKind::Mismatch, &["field \"u\"", "field \"other\""]);
        let _view = if world.rank() == 1 { Some(u.write().await?) } else { None };
        assert_fails(u.sum().await, ErrorKind::Conflict, &["field \"u\"", "view"]);
        Ok(())
    });
}

struct Slope(Field<f64, 1>, Reduction<f64>);

impl Kernel<1> for Slope {
    fn apply(&self, c: &mut impl Cell<1>) {
        c.reduce(&self.1, Sum(c.get(&self.0, [1]) - c.get(&self.0, [-1])));
    }
}

#[test]
fn a_rank_that_fails_before_it_sends_its_halo_does_not_wait_for_the_reduction() {
    on(&[2]).seeds(4).fails(ErrorKind::Conflict, &["field \"u\"", "view"], async |world| {
        let grid = Grid::builder("line", [400]).cuts([vec![200]]).build(&world)?;
        let u = grid.field("u").build()?;
        let _view = if world.rank() == 1 { Some(u.write().await?) } else { None };
        Ok(grid.apply(&Slope(u.clone(), Reduction::new())).await?)
    });
}
