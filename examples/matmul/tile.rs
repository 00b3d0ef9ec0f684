//! An actor for one tile of the product.

use std::collections::BTreeMap;

use ranktor::ndarray::linalg::general_mat_mul;
use ranktor::ndarray::{Array2, ArrayView2};
use ranktor::prelude::*;
use serde::{Deserialize, Serialize};

/// A tile of A or of B, which is needed in step `k`.
#[derive(Clone, Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub struct Panel {
    pub is_of_a: bool,
    pub k: usize,
    pub shape: (usize, usize),
    pub numbers: Bulk<f64>,
}

impl Panel {
    fn view(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from_shape(self.shape, &self.numbers).expect("as many numbers as its shape says")
    }
}

/// Gives a tile a panel to keep until its step.
#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "()")]
pub struct Keep(pub Panel);

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "ranktor::Result<()>")]
pub struct Step(pub usize);

#[derive(Message, Serialize, Deserialize)]
#[rtype(result = "Bulk<f64>")]
pub struct Take;

pub struct Tile {
    pub row: Section<Self>,
    pub column: Section<Self>,
    pub product: Array2<f64>,
    /// Both maps are keyed by the step, and by whether the panel is of A.
    pub kept: BTreeMap<(usize, bool), Panel>,
    pub arrived: BTreeMap<(usize, bool), Panel>,
    pub next: usize,
}

impl Actor for Tile {
    type Context = Context<Self>;
}

impl Handler<Keep> for Tile {
    type Result = ();

    fn handle(&mut self, Keep(panel): Keep, _: &mut Context<Self>) {
        self.kept.insert((panel.k, panel.is_of_a), panel);
    }
}

/// A panel of A goes along its row, and one of B along its column.
impl Handler<Step> for Tile {
    type Result = ResponseFuture<ranktor::Result<()>>;

    fn handle(&mut self, Step(k): Step, _: &mut Context<Self>) -> Self::Result {
        let sections = [(true, &self.row), (false, &self.column)];
        let sent = sections.map(|(is_of_a, section)| self.kept.remove(&(k, is_of_a)).map(|panel| section.feed(panel)));
        Box::pin(async {
            for sent in sent.into_iter().flatten() {
                sent.await?;
            }
            Ok(())
        })
    }
}

/// Panels come from different senders in any order. Adding them in step order makes the result deterministic.
impl Handler<Panel> for Tile {
    type Result = ();

    fn handle(&mut self, panel: Panel, _: &mut Context<Self>) {
        self.arrived.insert((panel.k, panel.is_of_a), panel);
        while let [Some(a), Some(b)] = [true, false].map(|is_of_a| self.arrived.get(&(self.next, is_of_a))) {
            general_mat_mul(1.0, &a.view(), &b.view(), 1.0, &mut self.product);
            self.next += 1;
            self.arrived = self.arrived.split_off(&(self.next, false));
        }
    }
}

impl Handler<Take> for Tile {
    type Result = Bulk<f64>;

    fn handle(&mut self, Take: Take, _: &mut Context<Self>) -> Bulk<f64> {
        std::mem::take(&mut self.product).into_raw_vec_and_offset().0.into()
    }
}

remote!(Tile: Keep, Step, Panel, Take);
