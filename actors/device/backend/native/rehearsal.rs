//! Runs a kernel once with no lanes, before its loop. That checks that it still makes the accesses of its trace, and
//! shows the compiler that the [cursor's](super::cursor) checks hold.

use std::marker::PhantomData;

use super::cursor::Operands;
use crate::actors::kernel::{
    Binary, BufferId, Cell, Comparison, Elementary, Kernel, Lanes, Number, Operand, Operations, ReductionTarget,
    ReductionTerm, SealedCell, Step, Table, Trace, Unary, Value,
};

/// Each loop has a type of its own, through `R`, and so its own copy of the kernel's closures. The compiler inlines a
/// closure with one caller more readily.
pub struct NoLanes<R>(PhantomData<R>);

impl<R> Lanes for NoLanes<R> {}

macro_rules! do_nothing {
    ($($method:ident$(<$($generic:ident: $bound:ident),+>)?($($argument:ty),+);)+) => {$(
        #[inline(always)]
        fn $method$(<$($generic: $bound),+>)?($(_: $argument),+) {}
    )+};
}

impl<R> Operations for NoLanes<R> {
    type Of<T: Number> = ();
    type Mask = ();
    type Branch = ();

    do_nothing! {
        splat<T: Number>(T);
        unary<T: Number>(Unary, ());
        binary<T: Number>(Binary, (), ());
        fused<T: Number>((), (), ());
        cast<T: Number, U: Number>(());
        compare<T: Number>(Comparison, (), ());
        logic(Binary, (), ());
        not(());
        select<T: Number>((), (), ());
        reinterpret<T: Number, U: Number>(());
        call<F: Elementary>((), ());
        end_branch(());
    }

    #[inline(always)]
    fn begin_branch((): ()) -> Option<()> {
        Some(())
    }
}

pub(super) struct Rehearsal<'a, K, R> {
    operands: Operands<'a, K>,
    trace: &'a Trace,
    steps: std::cell::Cell<usize>,
    fed: usize,
    written: usize,
    registers: PhantomData<R>,
}

impl<'a, K, R> Rehearsal<'a, K, R> {
    #[inline(always)]
    pub fn run<const D: usize>(kernel: &K, operands: Operands<'a, K>, trace: &'a Trace)
    where
        K: Kernel<D>,
    {
        let mut cell = Self { operands, trace, steps: 0.into(), fed: 0, written: 0, registers: PhantomData };
        kernel.apply(&mut cell);
        Operands::<K>::require(cell.steps.get() == trace.steps.len());
        operands.require_all(cell.fed, cell.written);
    }

    #[inline(always)]
    fn access(&self, buffer: BufferId, step: Step) {
        self.follow_trace(buffer, step);
        self.operands.allowing(buffer, step);
    }

    #[inline(always)]
    fn follow_trace(&self, buffer: BufferId, step: Step) {
        let [x, y, z] = step.offset;
        Operands::<K>::require(is_traced(self.trace, self.steps.get(), buffer, x, y, z) == Some(step.is_write));
        self.steps.update(|steps| steps + 1);
    }
}

/// Returns whether the access of this number is a write, if the trace has it for this buffer and offset. The function
/// is not inlined, and takes plain numbers, so that it adds little to the time that a large kernel takes to compile.
#[inline(never)]
fn is_traced(trace: &Trace, number: usize, buffer: BufferId, x: isize, y: isize, z: isize) -> Option<bool> {
    let &(operand, step) = trace.steps.get(number)?;
    (trace.operands[operand].buffer == buffer && step.offset == [x, y, z]).then_some(step.is_write)
}

#[inline(never)]
fn is_fed(trace: &Trace, number: usize, buffer: BufferId, operation: Binary) -> bool {
    trace.feeds.get(number).is_some_and(|feed| (trace.reductions[feed.0].buffer, feed.1) == (buffer, operation))
}

impl<K, R> SealedCell for Rehearsal<'_, K, R> {}

impl<K, R, const D: usize> Cell<D> for Rehearsal<'_, K, R> {
    type Lanes = NoLanes<R>;

    #[inline(always)]
    fn get_one<T: Number>(&self, from: &impl Operand<T, D>, offset: [isize; D]) -> Value<T, NoLanes<R>> {
        self.access(from.buffer(), Step::read(offset));
        Value::new(())
    }

    #[inline(always)]
    fn get_mapped<T: Number, const IS_FINE: bool>(
        &self,
        from: &impl Operand<T, D>,
        offset: [isize; D],
    ) -> Value<T, NoLanes<R>> {
        let step = Step::read(offset);
        self.follow_trace(from.buffer(), step);
        self.operands.allowing_mapped(from.buffer(), step.offset, IS_FINE);
        Value::new(())
    }

    #[inline(always)]
    fn set_one<T: Number>(&mut self, to: &impl Operand<T, D>, _: Value<T, NoLanes<R>>) {
        self.access(to.buffer(), Step::WRITE);
        self.written += 1;
    }

    #[inline(always)]
    fn index(&self) -> [Value<i64, NoLanes<R>>; D] {
        [Value::new(()); D]
    }

    #[inline(always)]
    fn step(&self) -> Value<i64, NoLanes<R>> {
        Value::new(())
    }

    #[inline(always)]
    fn reduce<T: Number>(&mut self, into: &impl ReductionTarget<T, D>, term: impl ReductionTerm<T, NoLanes<R>>) {
        Operands::<K>::require(is_fed(self.trace, self.fed, into.buffer(), term.split().0));
        self.fed += 1;
    }

    #[inline(always)]
    fn lookup<T: Number>(&self, table: &impl Table<T>, _: impl Into<Value<i64, NoLanes<R>>>) -> Value<T, NoLanes<R>> {
        self.operands.find(table.buffer());
        Value::new(())
    }
}
