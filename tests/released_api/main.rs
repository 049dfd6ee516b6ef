//! A caller of every public item, field, variant, trait implementation and signature of the released library, as
//! rustdoc lists them for commit f165657. It stops compiling when one of them breaks, and additions leave it alone.
//!
//! Never edit a line to make it compile. A release adds lines for what it adds.

#![allow(dead_code, reason = "compiling is the test")]

use std::panic::{RefUnwindSafe, UnwindSafe};

use ledgerlift::ops::check::Severity;
use ledgerlift::{GapKind, Verdict};

/// The traits that the compiler gives to plain data, and that one new private field can take away.
trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

macro_rules! implements {
    ($type:ty: $($trait:path),+ $(,)?) => {
        const _: () = {
            const fn check<T: $($trait +)+>() {}
            check::<$type>()
        };
    };
}

/// Each field can be written and has exactly that type. Raw pointers, unlike references, do not coerce through `Deref`.
macro_rules! fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {
        const _: fn(&mut $type) = |value| {
            $(let _: *mut $field_type = &raw mut value.$field;)+
        };
    };
}

/// Each variant can be matched without `..` and built again, and its fields have exactly those types.
macro_rules! variants {
    ($type:ty { $($variant:ident $(($only:ty))? $({ $($field:ident: $field_type:ty),+ })?),+ $(,)? }) => {
        const _: () = {
            type Subject = $type;
            $(variants!(@one $variant $(($only))? $({ $($field: $field_type),+ })?);)+
        };
    };
    (@one $variant:ident) => {
        const _: fn(Subject) -> bool = |value| matches!(value, Subject::$variant);
    };
    (@one $variant:ident($only:ty)) => {
        const _: fn($only) -> Subject = Subject::$variant;
    };
    (@one $variant:ident { $($field:ident: $field_type:ty),+ }) => {
        const _: fn(Subject) -> Subject = |value| match value {
            Subject::$variant { $($field),+ } => {
                $(let _: *const $field_type = &raw const $field;)+
                Subject::$variant { $($field),+ }
            }
            other => other,
        };
    };
}

/// A `match` on the enum needs no wildcard, so a new variant is a break.
macro_rules! exhaustive {
    ($type:ty { $($variant:ident),+ }) => {
        const _: fn($type) = |value| match value {
            $(<$type>::$variant => {})+
        };
    };
}

/// The function takes anything that those parameters allow.
macro_rules! constructor {
    ($type:ty, $function:ident($($parameter:ident: $parameter_type:ty),+)) => {
        const _: () = {
            fn call($($parameter: $parameter_type),+) -> $type {
                <$type>::$function($($parameter),+)
            }
        };
    };
}

// The macros are visible only to the modules that are declared after them.
mod cluster_jobs;
mod errors;
mod file_jobs;
mod shared;

#[test]
fn ordered_enums_keep_their_order() {
    assert!([Verdict::Complete, Verdict::Unproven, Verdict::Incomplete].is_sorted());
    assert!([Severity::Blocker, Severity::Warning].is_sorted());
    assert!(
        [GapKind::Missing, GapKind::Offloaded, GapKind::Damaged, GapKind::Conflict, GapKind::Undecodable].is_sorted()
    );
}
