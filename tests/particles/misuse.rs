//! What particles refuse.

use ranktor::prelude::*;
use ranktor::{CellList, VerletList};

use crate::common::{abandon, assert_fails, line_after, on};

#[test]
fn a_wrong_box_column_or_cutoff_is_named() {
    on(&[1]).seeds(1).passes(async |world| {
        let rod = |bounds| Particles::builder("rod", [bounds]);
        for bounds in [1.0..1.0, 0.0..f64::NAN, 0.0..f64::INFINITY] {
            assert_fails(rod(bounds).build(&world), ErrorKind::Invalid, &["\"rod\"", "finite length"]);
        }
        assert_fails(rod(0.0..1.0).periodic([true]).open([true]).build(&world), ErrorKind::Invalid, &["open"]);
        let mut set = rod(0.0..1.0).periodic([true]).build(&world)?;
        let mut other = Particles::builder("other", [0.0..1.0]).build(&world)?;
        assert_fails(set.column::<u8>("id"), ErrorKind::Invalid, &["\"id\"", "exists already"]);
        assert_fails(set.ids().write(), ErrorKind::Invalid, &["push_with_id"]);
        assert_fails(set.push_with_id(u64::MAX, [0.5]), ErrorKind::Invalid, &["not below"]);
        assert_fails(
            set.build_ghosts(0.1, &[&other.column::<u8>("x")?]).await,
            ErrorKind::Invalid,
            &["\"other\"", "\"rod\""],
        );
        assert_fails(set.build_ghosts(f64::NAN, &[]).await, ErrorKind::Invalid, &["cutoff of NaN"]);
        assert_fails(set.build_ghosts(1e9, &[]).await, ErrorKind::Limit, &["images"]);
        assert_fails(set.sort_by_cell(0.0), ErrorKind::Invalid, &["cell edge"]);
        Ok(())
    });
}

#[test]
fn ghosts_and_lists_that_are_out_of_date_are_refused() {
    on(&[2]).seeds(5).passes(async |world| {
        let mut set = Particles::builder("rod", [0.0..2.0]).build(&world)?;
        let force = set.column("force")?;
        let mut pairs = VerletList::new(0.2, 0.1);
        set.push_with_id(world.rank() as u64, [0.5])?;
        assert_fails(set.build_ghosts(0.3, &[]).await, ErrorKind::Invalid, &["id 1", "`migrate` first"]);
        set.migrate().await?;
        assert_fails(set.refresh_ghosts(&[]).await, ErrorKind::Invalid, &["`build_ghosts`"]);
        set.build_ghosts(pairs.reach(), &[]).await?;
        assert_fails(CellList::new(0.4).build(&set), ErrorKind::Invalid, &["needs 0.4"]);
        pairs.build(&set)?;
        set.retain(|_| true)?;
        assert_fails(pairs.add_forces(&set, &force, |_| 1.0), ErrorKind::Invalid, &["`build` it"]);
        assert_fails(set.merge_ghosts(&force, Merge::Add).await, ErrorKind::Invalid, &["`build_ghosts`"]);
        assert!(pairs.is_stale(&set).await?);
        Ok(())
    });
}

#[test]
fn a_live_view_or_a_dropped_operation_is_named_and_nothing_is_lost() {
    on(&[2]).seeds(5).passes(async |world| {
        let mut set = Particles::builder("rod", [0.0..2.0]).build(&world)?;
        let mass = set.column::<f64>("mass")?;
        let _ = set.push([0.5])?;
        let line = line_after(1);
        let view = mass.owned()?;
        assert_fails(set.push([0.5]), ErrorKind::Conflict, &["column \"mass\"", &line]);
        assert_fails(mass.write(), ErrorKind::Conflict, &[&line]);
        assert_fails(set.migrate().await, ErrorKind::Conflict, &[&line]);
        drop(view);
        let charge = set.device_column::<f64>("charge")?;
        let line = line_after(1);
        let view = charge.owned().view().await?;
        assert_fails(set.retain(|row| view[row] > 0.0), ErrorKind::Conflict, &["column \"charge\"", &line]);
        assert_fails(set.migrate().await, ErrorKind::Conflict, &[&line]);
        drop(view);
        assert_eq!(set.len(), 1);

        abandon(set.migrate());
        assert_fails(set.migrate().await, ErrorKind::Invalid, &["dropped before its end"]);
        Ok(())
    });
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "u8")]
struct Unreadable(u8);

impl TryFrom<u8> for Unreadable {
    type Error = &'static str;

    fn try_from(_: u8) -> Result<Self, Self::Error> {
        Err("no number will do")
    }
}

#[test]
fn ranks_that_differ_in_their_columns_or_cannot_decode_one_all_get_an_error_and_keep_their_particles() {
    on(&[3]).seeds(10).passes(async |world| {
        let mut set = Particles::builder("rod", [0.0..3.0]).build(&world)?;
        set.push([0.5])?;
        let early = (world.rank() == 1).then(|| set.serde_column::<Unreadable>("odd")).transpose()?;
        assert_fails(set.migrate().await, ErrorKind::Mismatch, &["migrates particles \"rod\"", "\"odd\""]);
        early.map_or_else(|| set.serde_column("odd"), Ok)?;
        assert_fails(set.migrate().await, ErrorKind::Encoding, &["Unreadable"]);
        assert_eq!(*set.positions().read()?, [[0.5]]);
        Ok(())
    });
}

#[test]
fn ranks_that_describe_a_box_differently_end_the_job() {
    on(&[2]).seeds(5).fails(
        ErrorKind::Mismatch,
        &["particles \"rod\"", "[[0.0, 1.0]]", "[[0.0, 2.0]]"],
        async |world| {
            Particles::builder("rod", [0.0..1.0 + world.rank() as f64]).build(&world)?;
            Ok(world.barrier().await?)
        },
    );
}
