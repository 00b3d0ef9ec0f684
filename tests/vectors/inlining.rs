//! A kernel with a helper that is not inlined is still right, and is named.

use ranktor::Simd;
use ranktor::prelude::*;

use crate::common::process::{finish, limited};
use crate::common::{again, alone, is_on_gpu, is_rerun};

#[inline(always)]
fn polynomial<L: Lanes>(x: Value<f64, L>) -> Value<f64, L> {
    let mut sum = x;
    unrolled!(term in [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0] { sum += (x + term) * (x - term).max(0.0) });
    sum
}

#[inline(never)]
fn outlined<L: Lanes>(x: Value<f64, L>) -> Value<f64, L> {
    polynomial(x)
}

struct Helped<const IS_INLINED: bool>([Field<f64, 1>; 2]);

impl<const IS_INLINED: bool> Kernel<1> for Helped<IS_INLINED> {
    #[inline(always)]
    fn apply(&self, c: &mut impl Cell<1>) {
        let x = c.get(&self.0[0], [0]);
        c.set(&self.0[1], if IS_INLINED { polynomial(x) } else { outlined(x) });
    }
}

#[test]
fn a_kernel_whose_helper_is_not_inlined_is_named_once() {
    if is_rerun() {
        let job = Runtime::builder().ranks(1).run(async |world| {
            let grid = Grid::builder("line", [8192]).build(&world)?;
            let fields = grid.field("u").build_array()?;
            fields[0].fill(|_| 3.0).await?;
            grid.iterate(&Helped::<true>(fields.clone()), 30).await?;
            fields[1].clear().await?;
            grid.iterate(&Helped::<false>(fields.clone()), 30).await?;
            assert_eq!([fields[1].min().await?, fields[1].max().await?], [16.0; 2]);
            Ok(())
        });
        return drop(job.unwrap());
    }
    let _turn = alone();
    let job = finish(&mut again(limited));
    let has_wider_loops = !cfg!(debug_assertions) && !is_on_gpu() && Simd::supported().contains(&Simd::Avx2);
    let warnings = Vec::from_iter(job.stderr.lines().filter(|line| line.contains("#[inline(always)]")));
    assert!(job.status == 0 && warnings.len() == usize::from(has_wider_loops), "{job}");
    assert!(warnings.iter().all(|line| line.contains("Helped<false>")), "{job}");
}
