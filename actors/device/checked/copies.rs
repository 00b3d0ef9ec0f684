//! Copies that are prepared once, and can run many times.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::scratch::Scratch;
use crate::actors::device::backend::{Backend, BoxCopies, CopyKernel, RowCopy};
use crate::actors::device::store::FieldShape;
use crate::actors::geometry::Parts;
use crate::actors::kernel::BufferId;
use crate::base::Result;

/// The source or the target of a copy.
#[derive(Clone)]
pub(crate) enum Endpoint {
    /// A store's present contents.
    Front(BufferId),
    /// Where a store's next contents go.
    Back(BufferId),
    Scratch(Arc<Scratch>),
}

/// What a copy moves.
#[derive(Clone)]
pub(crate) enum Moves {
    /// A byte range of the source, and its offset in the target.
    Bytes(Range<usize>, usize),
    Boxes(BoxCopies),
    Rows(RowCopy),
}

pub(crate) struct PreparedCopy {
    /// `endpoints`, `spans` and `parts` each have the source first, and then the target.
    pub(super) endpoints: [Endpoint; 2],
    pub(super) spans: [Range<usize>; 2],
    parts: [OnceLock<Parts>; 2],
    moves: Moves,
    /// `None` for plain bytes.
    pub(super) kernel: Option<Box<dyn CopyKernel>>,
}

impl PreparedCopy {
    pub async fn new(backend: &dyn Backend, from: Endpoint, to: Endpoint, moves: Moves) -> Result<Self> {
        let (spans, kernel) = match &moves {
            Moves::Bytes(bytes, offset) => ([bytes.clone(), *offset..offset + bytes.len()], None),
            Moves::Rows(rows) => (rows.ends().map(|end| 0..end), Some(backend.prepare_rows(rows).await?)),
            Moves::Boxes(copies) if copies.boxes.is_empty() => ([0..0, 0..0], None),
            Moves::Boxes(copies) => (copies.spans(), Some(backend.prepare_boxes(copies).await?)),
        };
        Ok(Self { endpoints: [from, to], spans, parts: Default::default(), moves, kernel })
    }

    /// The parts that the copy reads (side 0) or writes (side 1). `shape` is that of the field on this side.
    pub(super) fn parts(&self, side: usize, shape: &FieldShape) -> Parts {
        let writes = side == 1;
        *self.parts[side].get_or_init(|| match &self.moves {
            Moves::Boxes(BoxCopies { boxes, cells }) => boxes.iter().fold(Parts::NONE, |parts, (copy, starts)| {
                let is_in_cells = starts[side] == 0 && cells.size() == shape.element_size;
                let place = [copy.from, copy.to][side];
                parts | if is_in_cells { shape.parts_of_strided(place, copy.shape, writes) } else { Parts::ALL }
            }),
            Moves::Bytes(..) | Moves::Rows(_) => shape.parts_of_range(&self.spans[side], writes),
        })
    }
}
