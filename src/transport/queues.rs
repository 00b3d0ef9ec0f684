//! A queue for each rank of a host, in shared memory. Every rank of the host may write to a queue, and only its owner
//! reads it.
//!
//! A queue is a ring of *slots*, and a ring of bytes for messages that do not fit in a slot. A writer reserves space in
//! both rings with one compare-and-swap, fills that space, and then stamps the slot with its sequence number. The
//! reader polls only the next slot, so a short message costs one cache line, however many ranks there are.
//!
//! A reader that goes to sleep sets its [`SleepFlag`] and then reads the reservations, while a writer reserves and then
//! reads the flag. All four are sequentially consistent, so the reader sees the reservation or the writer sees the
//! flag.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::task::Waker;

use memmap2::MmapRaw;
use tempfile::NamedTempFile;

use super::futex::{SleepFlag, Watcher};
use crate::base::ALIGNMENT;
use crate::transport::FRAME_LIMIT;

const SLOTS: u32 = 256;
const BYTES: u32 = 256 << 10;
/// The length of the longest message. A face of 64² `f64`s fits with its padding, and the ring holds at least three
/// such messages.
pub(super) const LONGEST: usize = 60 << 10;
const _: () = assert!(FRAME_LIMIT <= LONGEST && LONGEST <= u16::MAX as usize);
const INLINE: usize = 112;

/// How many slots and bytes have been taken, or freed. Both wrap round.
#[derive(Clone, Copy, Default)]
struct Position {
    slots: u32,
    bytes: u32,
}

impl Position {
    fn of(word: u64) -> Self {
        Self { slots: (word >> 32) as u32, bytes: word as u32 }
    }

    fn word(self) -> u64 {
        u64::from(self.slots) << 32 | u64::from(self.bytes)
    }

    fn fits_after(self, freed: Self) -> bool {
        self.slots.wrapping_sub(freed.slots) <= SLOTS && self.bytes.wrapping_sub(freed.bytes) <= BYTES
    }
}

/// A counter is aligned to two cache lines, since processors fetch lines in pairs.
#[repr(C, align(128))]
struct Counter(AtomicU64);

/// The flag shares the counter's cache line, so a writer reads it for free.
#[repr(C, align(128))]
struct Reservations(AtomicU64, SleepFlag);

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Label {
    /// The writer's index among the ranks of the host.
    pub from: u32,
    /// The position in the ring of bytes just after this message.
    end: u32,
    pub tag: u16,
    length: u16,
}

#[repr(C, align(128))]
struct Slot {
    stamp: AtomicU32,
    label: Label,
    inline: [u8; INLINE],
}

#[repr(C, align(4096))]
struct Queue {
    taken: Reservations,
    freed: Counter,
    slots: [Slot; SLOTS as usize],
    bytes: [u8; BYTES as usize],
}

pub(super) struct Queues {
    memory: Arc<MmapRaw>,
    /// `None` if nothing can wake this rank.
    watcher: Option<Watcher>,
    has_set_flag: bool,
    own: usize,
    read: Position,
    /// For each queue, the value of `taken` after this rank's last write, and the value of `freed` that it last read.
    seen: Vec<(u64, Position)>,
}

/// Returns how much of the ring of bytes a message takes.
fn room_for(length: usize) -> u32 {
    if length <= INLINE { 0 } else { length.next_multiple_of(ALIGNMENT) as u32 }
}

impl Queues {
    /// Creates the file for this many ranks. This fails if the file would take over a quarter of the free space, which
    /// MPI also needs.
    pub fn create(ranks: usize) -> io::Result<NamedTempFile> {
        let folder = if cfg!(target_os = "linux") { "/dev/shm".into() } else { std::env::temp_dir() };
        let stats = nix::sys::statvfs::statvfs(&folder)?;
        let bytes = (ranks * size_of::<Queue>()) as u64;
        if stats.blocks_available() as f64 * (stats.fragment_size() as f64) < 4.0 * bytes as f64 {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let file = tempfile::Builder::new().prefix("ranktor-").tempfile_in(folder)?;
        file.as_file().set_len(bytes).map(|()| file)
    }

    /// Maps the file. No rank may push until all ranks have opened it.
    pub fn open(path: &Path, own: usize, ranks: usize) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        // Writing allocates the pages now, on the reader's NUMA node. A later page fault in a full `/dev/shm` would be
        // a crash.
        file.write_all_at(&vec![0; size_of::<Queue>()], (own * size_of::<Queue>()) as u64)?;
        let memory = Some(MmapRaw::map_raw(&file)?).filter(|memory| memory.len() == ranks * size_of::<Queue>());
        let memory = Arc::new(memory.ok_or(io::ErrorKind::InvalidData)?);
        let seen = vec![(u64::MAX, Position::default()); ranks];
        let queues = Self { memory, watcher: None, has_set_flag: false, own, read: Position::default(), seen };
        // SAFETY: the flag is in the mapping.
        let watcher = unsafe { Watcher::start(&queues.reservations(own).1, queues.memory.clone()) };
        Ok(Self { watcher, ..queues })
    }

    #[inline(always)]
    fn reservations(&self, place: usize) -> &Reservations {
        // SAFETY: they are in the mapping, and all ranks use them only as atomics.
        unsafe { &(*self.queue(place)).taken }
    }

    #[inline]
    pub fn can_be_woken(&self) -> bool {
        self.watcher.is_some()
    }

    /// Arranges that the next message wakes `waker`. Returns false if that is not certain, because a writer that may
    /// not have seen the flag is still filling its slot, or because the system cannot do it.
    pub fn wake_on_arrival(&mut self, waker: &Waker) -> bool {
        let Some(watcher) = &self.watcher else { return false };
        self.has_set_flag = true;
        watcher.sleep(waker);
        let is_empty = Position::of(self.reservations(self.own).0.load(Ordering::SeqCst)).slots == self.read.slots;
        is_empty || self.front().inspect(|_| waker.wake_by_ref()).is_some()
    }

    /// Spares the writers a system call, once this rank polls again.
    #[inline(always)]
    pub fn stay_awake(&mut self) {
        if self.has_set_flag {
            self.has_set_flag = false;
            self.reservations(self.own).1.clear();
        }
    }

    #[inline(always)]
    fn queue(&self, place: usize) -> *mut Queue {
        assert!(place < self.seen.len());
        self.memory.as_mut_ptr().cast::<Queue>().wrapping_add(place)
    }

    /// Returns the addresses of a slot and of its message's bytes.
    #[inline(always)]
    fn locate(&self, place: usize, number: u32, end: u32, length: usize) -> (*mut Slot, *mut u8) {
        let queue = self.queue(place);
        let start = end.wrapping_sub(room_for(length)) % BYTES;
        // SAFETY: the queue is in the mapping, and only addresses are taken.
        unsafe {
            let slot = &raw mut (*queue).slots[(number % SLOTS) as usize];
            let inline = (&raw mut (*slot).inline).cast();
            (slot, if length <= INLINE { inline } else { &raw mut (*queue).bytes[start as usize] })
        }
    }

    /// Appends a message to the queue of `to`. Returns false if that queue is full.
    #[inline]
    pub fn push(&mut self, to: usize, tag: u16, bytes: &[u8]) -> bool {
        assert!(bytes.len() <= LONGEST);
        let queue = self.queue(to);
        let room = room_for(bytes.len());
        // SAFETY: the counters are in the mapping, and all ranks use them only as atomics.
        let (taken, freed) = unsafe { (&(*queue).taken.0, &(*queue).freed.0) };
        let mut start = Position::of(taken.load(Ordering::Relaxed));
        let (left_at, known) = &mut self.seen[to];
        let end = loop {
            // No message wraps round the end of the ring.
            let left = BYTES - start.bytes % BYTES;
            let bytes = start.bytes.wrapping_add(if room > left { left + room } else { room });
            let end = Position { slots: start.slots.wrapping_add(1), bytes };
            // If other ranks have written since, the cached `freed` may be so old that the counter has wrapped round.
            if start.word() != *left_at || !end.fits_after(*known) {
                *known = Position::of(freed.load(Ordering::Acquire));
            }
            if !end.fits_after(*known) {
                // Either the queue is full, or other ranks have written and the reader has passed `start`.
                let now = taken.load(Ordering::Relaxed);
                if now == start.word() {
                    return false;
                }
                start = Position::of(now);
                continue;
            }
            match taken.compare_exchange_weak(start.word(), end.word(), Ordering::SeqCst, Ordering::Relaxed) {
                Ok(_) => break end,
                Err(now) => start = Position::of(now),
            }
        };
        *left_at = end.word();
        let (slot, target) = self.locate(to, start.slots, end.bytes, bytes.len());
        // SAFETY: we own the slot and the bytes: the reader has freed them, and reads neither before the stamp.
        unsafe {
            target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            (*slot).label = Label { from: self.own as u32, end: end.bytes, tag, length: bytes.len() as u16 };
            (*slot).stamp.store(end.slots, Ordering::Release);
        }
        self.reservations(to).1.wake();
        true
    }

    /// Returns the oldest message in this rank's queue.
    #[inline(always)]
    pub fn front(&self) -> Option<(Label, &[u8])> {
        let (slot, _) = self.locate(self.own, self.read.slots, 0, 0);
        // SAFETY: once it is stamped, nobody writes the slot or its bytes until `pop`, which ends this borrow.
        unsafe {
            let label =
                ((*slot).stamp.load(Ordering::Acquire) == self.read.slots.wrapping_add(1)).then(|| (*slot).label)?;
            let (_, start) = self.locate(self.own, self.read.slots, label.end, label.length.into());
            Some((label, std::slice::from_raw_parts(start, label.length.into())))
        }
    }

    /// Frees the oldest message. `label` must be the one that [`Self::front`] returned.
    #[inline(always)]
    pub fn pop(&mut self, label: Label) {
        self.read = Position { slots: self.read.slots.wrapping_add(1), bytes: label.end };
        // SAFETY: as in `push`.
        unsafe { &(*self.queue(self.own)).freed.0 }.store(self.read.word(), Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(from: usize, number: usize) -> Vec<u8> {
        let length = [0, 1, INLINE, INLINE + 1, 5000, LONGEST][(number * number / 7 + from) % 6];
        vec![(number + from) as u8; length]
    }

    #[test]
    fn the_messages_of_several_writers_arrive_whole_and_in_order_also_where_the_counters_wrap_round() {
        const EACH: usize = 3000;
        let file = Queues::create(4).unwrap();
        let mut all = Vec::from_iter((0..4).map(|own| Queues::open(file.path(), own, 4).unwrap()));
        let mut reader = all.remove(0);
        let late = Position { slots: u32::MAX - 700, bytes: 0_u32.wrapping_sub(3 * BYTES) };
        reader.read = late;
        // SAFETY: no other thread runs yet.
        unsafe { [&(*reader.queue(0)).taken.0, &(*reader.queue(0)).freed.0] }
            .iter()
            .for_each(|counter| counter.store(late.word(), Ordering::Relaxed));
        for mut writer in all {
            std::thread::spawn(move || {
                for number in 0..EACH {
                    while !writer.push(0, number as u16, &message(writer.own, number)) {
                        std::thread::yield_now();
                    }
                }
            });
        }
        let mut counts = [EACH, 0, 0, 0];
        let deadline = std::time::Instant::now() + std::time::Duration::from_secs(60);
        while counts != [EACH; 4] {
            let Some((label, bytes)) = reader.front() else {
                assert!(std::time::Instant::now() < deadline);
                std::thread::yield_now();
                continue;
            };
            let from = label.from as usize;
            let count = &mut counts[from];
            assert!(usize::from(label.tag) == *count && bytes == message(from, *count));
            *count += 1;
            reader.pop(label);
        }
    }

    struct Signal(std::sync::mpsc::Sender<()>);

    impl std::task::Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _the_test_has_ended = self.0.send(());
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_reader_that_goes_to_sleep_as_a_message_arrives_is_woken() {
        let file = Queues::create(2).unwrap();
        let players = [0, 1].map(|own| Queues::open(file.path(), own, 2).unwrap()).map(|mut queues| {
            std::thread::spawn(move || {
                let (signal, signals) = std::sync::mpsc::channel();
                let waker = Waker::from(Arc::new(Signal(signal)));
                for round in 0..3000 {
                    // The two sides meet at every offset in time.
                    (0..round % 300).for_each(|_| std::hint::spin_loop());
                    assert!(queues.push(1 - queues.own, round, &[]));
                    while queues.front().is_none() {
                        if queues.wake_on_arrival(&waker) {
                            signals.recv_timeout(std::time::Duration::from_secs(30)).expect("the wake-up is lost");
                        }
                        queues.stay_awake();
                    }
                    let (label, _) = queues.front().unwrap();
                    assert_eq!(label.tag, round);
                    queues.pop(label);
                }
            })
        });
        players.into_iter().for_each(|player| player.join().unwrap());
    }
}
