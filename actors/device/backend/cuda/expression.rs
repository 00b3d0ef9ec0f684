//! A kernel's operations as expressions of CUDA C, with the meaning that they have on the host. Value n is `vn`.

use crate::actors::kernel::{Binary, Comparison, Type, Unary};

pub(super) fn name(of: Type) -> &'static str {
    match (of.kind, of.size) {
        ('f', 4) => "float",
        ('f', _) => "double",
        ('i', 1) => "signed char",
        ('i', 2) => "short",
        ('i', 4) => "int",
        ('i', _) => "long long",
        (_, 1) => "unsigned char",
        (_, 2) => "unsigned short",
        (_, 4) => "unsigned",
        _ => "unsigned long long",
    }
}

/// Integers are computed in an unsigned type that C does not promote, where they wrap.
fn wrapping(of: Type, value: &str) -> String {
    if of.kind == 'f' { value.into() } else { format!("({}){value}", name(Type { kind: 'u', size: of.size.max(4) })) }
}

fn call(of: Type, function: &str, arguments: &[&str]) -> String {
    format!("{function}{}({})", if of.size == 4 { "f" } else { "" }, arguments.join(", "))
}

pub(super) fn unary(of: Type, operation: Unary, a: &str) -> String {
    match (operation, of.kind) {
        (Unary::Neg, 'f') => format!("-{a}"),
        (Unary::Neg, _) => format!("0 - {}", wrapping(of, a)),
        (Unary::Abs, 'i') => format!("{a} < 0 ? 0 - {0} : {0}", wrapping(of, a)),
        (Unary::Abs, 'u') => a.into(),
        (Unary::Abs, _) => call(of, "fabs", &[a]),
        (Unary::Not, _) => format!("~{a}"),
        // The other functions have the same name in C.
        _ => call(of, &format!("{operation:?}").to_lowercase(), &[a]),
    }
}

pub(super) fn binary(of: Type, operation: Binary, a: &str, b: &str) -> String {
    let left = wrapping(of, a);
    let right = wrapping(of, b);
    let last_bit = 8 * of.size - 1;
    let is_negative = format!("(copysign(1.0, (double){b}) < 0)");
    match (operation, of.kind) {
        (Binary::Add, _) => format!("{left} + {right}"),
        (Binary::Sub, _) => format!("{left} - {right}"),
        (Binary::Mul, _) => format!("{left} * {right}"),
        (Binary::Div, 'f') => format!("{a} / {b}"),
        (Binary::Div, 'i') => format!("{b} == 0 ? 0 : {b} == -1 ? 0 - {left} : {a} / {b}"),
        (Binary::Div, _) => format!("{b} == 0 ? 0 : {a} / {b}"),
        (Binary::Rem, 'f') => call(of, "fmod", &[a, b]),
        (Binary::Rem, 'i') => format!("{b} == 0 || {b} == -1 ? 0 : {a} % {b}"),
        (Binary::Rem, _) => format!("{b} == 0 ? 0 : {a} % {b}"),
        (Binary::Min, _) => format!("{b} < {a} ? {b} : {a}"),
        (Binary::Max, _) => format!("{b} > {a} ? {b} : {a}"),
        (Binary::Least, _) => format!("{b} < {a} || {b} != {b} || ({b} == {a} && {is_negative}) ? {b} : {a}"),
        (Binary::Greatest, _) => format!("{b} > {a} || {b} != {b} || ({b} == {a} && !{is_negative}) ? {b} : {a}"),
        (Binary::CopySign, _) => call(of, "copysign", &[a, b]),
        (Binary::BitAnd, _) => format!("{a} & {b}"),
        (Binary::BitOr, _) => format!("{a} | {b}"),
        (Binary::BitXor, _) => format!("{a} ^ {b}"),
        (Binary::Shl, _) => format!("{left} << ({b} & {last_bit})"),
        (Binary::Shr, _) => format!("{a} >> ({b} & {last_bit})"),
    }
}

pub(super) fn fused(of: Type, [a, b, c]: [&str; 3]) -> String {
    match of.kind {
        'f' => call(of, "fma", &[a, b, c]),
        _ => format!("{} + {}", binary(of, Binary::Mul, a, b), wrapping(of, c)),
    }
}

pub(super) fn compare(comparison: Comparison, a: &str, b: &str) -> String {
    let sign = match comparison {
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Equal => "==",
        Comparison::Unequal => "!=",
    };
    format!("{a} {sign} {b}")
}

/// Saturates explicitly, since C leaves the conversion of a float undefined if the integer cannot hold it.
pub(super) fn cast(from: Type, to: Type, a: &str) -> String {
    if from.kind != 'f' || to.kind == 'f' {
        return a.into();
    }
    let own = name(to);
    let end = 1_i128 << (8 * to.size - usize::from(to.kind == 'i'));
    let start = if to.kind == 'i' { -end } else { 0 };
    let [lowest, highest] = [start, end - 1].map(|limit| format!("({own}){}ULL", limit as u64));
    format!("{a} != {a} ? ({own})0 : {a} <= {start}.0 ? {lowest} : {a} >= {end}.0 ? {highest} : ({own}){a}")
}

/// Returns the expression for the same bits in another type. Only types of 64 bits are reinterpreted.
pub(super) fn reinterpret(from: Type, to: Type, a: &str) -> String {
    match (from.kind == 'f', to.kind == 'f') {
        (true, false) => format!("__double_as_longlong({a})"),
        (false, true) => format!("__longlong_as_double({a})"),
        _ => a.into(),
    }
}
