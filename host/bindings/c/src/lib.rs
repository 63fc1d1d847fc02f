//! Howdah as a C library. The comments on the functions become those of `howdah.h`.
#![expect(unsafe_code, reason = "C passes raw pointers")]
#![allow(
    clippy::missing_safety_doc,
    reason = "the header's first comment states the one rule on pointers"
)]

mod boundary;
mod frames;
mod registry;
mod requests;
mod task;

use std::ffi::{CString, c_char};

use bytes::Bytes;

use crate::boundary::{guard, out, owned, patience, request, text};
use crate::registry::{Object, close, find_host, find_task, register};

/// The library's version. Do not free it.
#[unsafe(no_mangle)]
pub extern "C" fn howdah_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Frees an error, an event or a report. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: by the header's rule it came from `owned`, and is freed once.
        drop(unsafe { CString::from_raw(text) });
    }
}

/// Makes a host. Keep it: it holds the compiled plugins and the connections.
///
/// `options` is {}, {"config-file": PATH} or {"config": TOML or JSON as text}.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_open(options: *const c_char, host: *mut u64) -> *mut c_char {
    guard(|| {
        // SAFETY: the header's rule on pointers.
        let (options, host) = unsafe { (request(options)?, out(host)?) };
        host.write(register(Object::Host(requests::open(options)?), None)?);
        Ok(())
    })
}

/// Starts a task under `parent` from a request in JSON.
///
/// # Safety
/// The header's rule on pointers.
unsafe fn start<R: serde::de::DeserializeOwned>(
    parent: u64,
    json: *const c_char,
    task: *mut u64,
    begin: impl FnOnce(R) -> howdah_runtime::Result<task::Task>,
) -> *mut c_char {
    guard(|| {
        // SAFETY: the caller's.
        let (request, task) = unsafe { (request(json)?, out(task)?) };
        task.write(register(Object::Task(begin(request)?.into()), Some(parent))?);
        Ok(())
    })
}

/// Starts a job. It ends with {"routed", "discarded", "counts"}.
///
/// `request` has "pipeline" (an object, or TOML or JSON as text) or "pipeline-file", and may have
/// "params", "tenant", "validate" and "input". With "input": true the task's input is the first
/// step's body. With "input": "messages" it is a series of messages, each a line of JSON,
/// {"header": {...}, "length": N or null}, and then N bytes of body.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_job(
    host: u64,
    request: *const c_char,
    task: *mut u64,
) -> *mut c_char {
    // SAFETY: the header's rule on pointers.
    unsafe { start(host, request, task, |request| requests::job(&find_host(host)?, request)) }
}

/// Starts describing the plugins. It ends with {NAME: description}. `request` may have "tenant".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_plugins(
    host: u64,
    request: *const c_char,
    task: *mut u64,
) -> *mut c_char {
    // SAFETY: the header's rule on pointers.
    unsafe { start(host, request, task, |request| requests::plugins(find_host(host)?, request)) }
}

/// Starts listing values for a setting. It ends with a list of text.
///
/// `request` has "use" and "setting", and may have "with" and "tenant".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_suggest(
    host: u64,
    request: *const c_char,
    task: *mut u64,
) -> *mut c_char {
    // SAFETY: the header's rule on pointers.
    unsafe { start(host, request, task, |request| requests::suggest(&find_host(host)?, request)) }
}

/// Starts a handle: a rolling file that takes writes from its event "opened" on.
///
/// `request` has "settings", those of writer.roll, and may have "tenant" and "callbacks", a list
/// of names. howdah_end_input(task, NULL) closes the file in good order. A handle that is
/// cancelled or closed without that leaves its file for the next open to go on with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_handle(
    host: u64,
    request: *const c_char,
    task: *mut u64,
) -> *mut c_char {
    // SAFETY: the header's rule on pointers.
    unsafe { start(host, request, task, |request| requests::handle(&find_host(host)?, request)) }
}

/// Starts one write to a handle. It ends with {"status", "message", "id", "error"}.
///
/// `request` may have "localFilePath", "writeAs", "encoding", "permissions", "async", "callback"
/// and "key". Without "localFilePath" the data is the task's input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_handle_write(
    handle: u64,
    request: *const c_char,
    task: *mut u64,
) -> *mut c_char {
    // SAFETY: the header's rule on pointers.
    unsafe {
        start(handle, request, task, |request| requests::write(&*find_task(handle)?, request))
    }
}

/// Adds bytes to a task's input. `*taken` is false if the timeout passed first: call again with
/// the same bytes. If the task wants no more, the error's kind is "cancelled", and howdah_next
/// tells why.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_write(
    task: u64,
    bytes: *const u8,
    length: usize,
    timeout_ms: i64,
    taken: *mut bool,
) -> *mut c_char {
    guard(|| {
        // SAFETY: the header's rule on pointers.
        let (bytes, taken) = unsafe { (boundary::bytes(bytes, length)?, out(taken)?) };
        taken
            .write(find_task(task)?.write(|| Bytes::copy_from_slice(bytes), patience(timeout_ms))?);
        Ok(())
    })
}

/// Ends a task's input: as complete if `failure` is NULL, else as failed for that reason, so that
/// nothing of it is published.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_end_input(task: u64, failure: *const c_char) -> *mut c_char {
    guard(|| {
        // SAFETY: the header's rule on pointers.
        let failure =
            (!failure.is_null()).then(|| unsafe { text(failure) }.unwrap_or("no reason was given"));
        Ok(find_task(task)?.end_input(failure)?)
    })
}

/// Waits for a task's next event, which the caller frees. `*event` is NULL if the timeout passed.
/// A task that failed gives its error in place of "end".
///
///   {"message": HEADER, "body": BOOLEAN}   what is unread of the body before is read first
///   {"routed": ERROR}
///   {"opened": true}                       a handle takes writes
///   {"file": HEADER}                       a handle closed a file
///   {"callback": NAME, "reply": REPLY}     counts as made once this is called again
///   {"end": VALUE}                         the last
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_next(
    task: u64,
    timeout_ms: i64,
    event: *mut *mut c_char,
) -> *mut c_char {
    guard(|| {
        // SAFETY: the header's rule on pointers.
        let event = unsafe { out(event) }?.write(std::ptr::null_mut());
        if let Some(next) = find_task(task)?.next(patience(timeout_ms))? {
            *event = owned(&next);
        }
        Ok(())
    })
}

/// Reads from the body of the last message. `*length` is the number of bytes, 0 at the body's
/// end, or -1 if the timeout passed. After an error the body's bytes must not be used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_read(
    task: u64,
    buffer: *mut u8,
    capacity: usize,
    timeout_ms: i64,
    length: *mut isize,
) -> *mut c_char {
    guard(|| {
        // SAFETY: the header's rule on pointers.
        let (buffer, length) = unsafe { (boundary::buffer(buffer, capacity)?, out(length)?) };
        length.write(
            find_task(task)?.read(buffer, patience(timeout_ms))?.map_or(-1, usize::cast_signed),
        );
        Ok(())
    })
}

/// Gives {"files_total", "bytes_total", "files_done", "bytes_done"}, which the caller frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn howdah_progress(task: u64, report: *mut *mut c_char) -> *mut c_char {
    guard(|| {
        // SAFETY: the header's rule on pointers.
        let report = unsafe { out(report) }?.write(std::ptr::null_mut());
        *report = owned(&find_task(task)?.progress());
        Ok(())
    })
}

/// Tells a task to stop, and returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn howdah_cancel(task: u64) -> *mut c_char {
    guard(|| Ok(find_task(task).map(|task| task.cancel())?))
}

/// Closes a host or a task, with the tasks under it. One that still runs is cancelled, and this
/// returns when it has cleaned up.
#[unsafe(no_mangle)]
pub extern "C" fn howdah_close(id: u64) -> *mut c_char {
    guard(|| Ok(close(id)?))
}
