//! Pointers in, text out, and no panic across.

use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use howdah_runtime::{Error, ErrorDocument, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An error on its way to the caller.
#[derive(Clone)]
pub(crate) struct Failure(pub Box<ErrorDocument>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(Box::new(error.into()))
    }
}

pub(crate) fn panicked() -> Error {
    Error::new(ErrorKind::Other, "the library panicked")
        .fix("Report this, with what it printed on standard error.")
}

/// NULL, or else the error.
pub(crate) fn guard(call: impl FnOnce() -> Result<(), Failure>) -> *mut c_char {
    match catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err(panicked().into())) {
        Ok(()) => std::ptr::null_mut(),
        Err(failure) => owned(&failure.0),
    }
}

/// JSON for the caller to free. It spells out any NUL, so it holds none.
pub(crate) fn owned(value: &impl Serialize) -> *mut c_char {
    CString::new(serde_json::to_vec(value).unwrap_or_default()).unwrap_or_default().into_raw()
}

pub(crate) fn patience(timeout_ms: i64) -> Duration {
    timeout_ms.try_into().map_or(Duration::MAX, Duration::from_millis)
}

fn null() -> Error {
    Error::invalid("a pointer is null")
}

/// # Safety
/// `pointer` is null, or valid for writing during `'a`.
pub(crate) unsafe fn out<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(null)
}

/// # Safety
/// `pointer` is null, or leads to text with a NUL at its end during `'a`.
pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller's.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }).ok_or_else(null)?;
    text.to_str().map_err(|_| Error::invalid("a text is not UTF-8"))
}

/// # Safety
/// As for [`text`].
pub(crate) unsafe fn request<T: DeserializeOwned>(pointer: *const c_char) -> Result<T> {
    // SAFETY: the caller's.
    serde_json::from_str(unsafe { text(pointer) }?).map_err(|fault| {
        Error::invalid(format!("the request is not the JSON expected: {fault}"))
            .fix("See howdah.h.")
    })
}

/// # Safety
/// `pointer` is null, or leads to `length` bytes during `'a`.
pub(crate) unsafe fn bytes<'a>(pointer: *const u8, length: usize) -> Result<&'a [u8]> {
    match (pointer.is_null(), length) {
        (_, 0) => Ok(&[]),
        (true, _) => Err(null()),
        // SAFETY: the caller's.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, length) }),
    }
}

/// # Safety
/// `pointer` is null, or valid for writing `capacity` bytes during `'a`.
pub(crate) unsafe fn buffer<'a>(
    pointer: *mut u8,
    capacity: usize,
) -> Result<&'a mut [MaybeUninit<u8>]> {
    match (pointer.is_null(), capacity) {
        (true, _) => Err(null()),
        (_, 0) => {
            Err(Error::invalid("the buffer has no room, so a read could not be told from the end"))
        }
        // SAFETY: the caller's.
        _ => Ok(unsafe { std::slice::from_raw_parts_mut(pointer.cast(), capacity) }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let error = guard(|| panic!("on purpose"));
        assert!(!error.is_null());
        // SAFETY: `guard` made it with `CString::into_raw`.
        let error = unsafe { CString::from_raw(error) };
        assert!(error.to_string_lossy().contains("the library panicked"));
    }
}
