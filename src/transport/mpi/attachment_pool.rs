//! Memory for arriving attachments. Fresh pages cost more to fault in than to fill, so recently freed ones are reused.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use crate::base::{ALIGNMENT, Pages, lock};

const SPARE_BYTES: usize = 64 << 20;
const SPARE_COUNT: usize = 16;

type Spares = Mutex<VecDeque<Pages>>;

#[derive(Default)]
pub(super) struct AttachmentPool(Arc<Spares>);

impl AttachmentPool {
    /// Returns a buffer that starts at the same offset in a cache line as its source, since the operating system copies
    /// such memory about 10% faster.
    pub fn take(&self, length: usize, skew: usize) -> AttachmentBuffer {
        let mut spares = lock(&self.0);
        let capacity = length + ALIGNMENT;
        let fitting = spares.iter().position(|pages| (capacity..=capacity + capacity / 4).contains(&pages.len()));
        let pages = fitting.and_then(|index| spares.remove(index)).unwrap_or_else(|| {
            Pages::new(capacity).unwrap_or_else(|cause| panic!("no memory to receive {length} bytes: {cause}"))
        });
        AttachmentBuffer { pages: Some(pages), length, skew, pool: Arc::downgrade(&self.0) }
    }
}

pub(super) struct AttachmentBuffer {
    /// `None` only while dropping.
    pages: Option<Pages>,
    pub length: usize,
    skew: usize,
    pool: Weak<Spares>,
}

impl AttachmentBuffer {
    pub fn start(&self) -> *mut u8 {
        self.pages.as_ref().expect("present until dropped").start().wrapping_add(self.skew)
    }

    /// # Safety
    ///
    /// Nothing writes through [`Self::start`] any more.
    pub unsafe fn freeze(self) -> Bytes {
        Bytes::from_owner(Frozen(self))
    }
}

impl Drop for AttachmentBuffer {
    fn drop(&mut self) {
        let Some(pool) = self.pool.upgrade() else { return };
        let Some(pages) = self.pages.take().filter(|pages| pages.len() <= SPARE_BYTES) else { return };
        let mut spares = lock(&pool);
        spares.push_front(pages);
        while spares.len() > SPARE_COUNT || spares.iter().map(Pages::len).sum::<usize>() > SPARE_BYTES {
            spares.pop_back();
        }
    }
}

struct Frozen(AttachmentBuffer);

impl AsRef<[u8]> for Frozen {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the pages are initialised and long enough, and by `freeze` nothing writes them.
        unsafe { std::slice::from_raw_parts(self.0.start(), self.0.length) }
    }
}
