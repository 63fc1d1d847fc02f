//! Getting a ticket through MIT's GSSAPI library, which is loaded only when Kerberos is used.
#![expect(
    unsafe_code,
    reason = "the HDFS client's own bindings cannot log in by password or say why a login failed"
)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;

use hadoop_native::security::KerberosCredentials;
use libloading::Library;

#[cfg(target_os = "macos")]
const LIBRARY_NAME: &str = "libgssapi_krb5.dylib";
#[cfg(not(target_os = "macos"))]
const LIBRARY_NAME: &str = "libgssapi_krb5.so.2";

const INITIATE: c_int = 1;
const INDEFINITE: u32 = u32::MAX;
const MAJOR_CODE: c_int = 1;
const MECHANISM_CODE: c_int = 2;
/// The object identifier of Kerberos 5.
const KRB5: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";

// SAFETY: loading runs the library's initialisers, which have no preconditions.
static LIBRARY: LazyLock<Option<Library>> =
    LazyLock::new(|| unsafe { Library::new(LIBRARY_NAME) }.ok());

type Handle = *mut c_void;

/// `gss_buffer_desc`, and `gss_OID_set_desc`, which has the same layout.
#[repr(C)]
struct Buffer(usize, *const c_void);

/// `gss_OID_desc`, and `gss_key_value_set_desc`, which has the same layout.
#[repr(C)]
struct Counted(u32, *const c_void);

/// Calls a function of the library with a minor status and these arguments, whose types must be
/// those of its declaration in gssapi.h or gssapi_ext.h.
macro_rules! call {
    ($function:ident($($argument:expr => $type:ty),*)) => {{
        let missing = || format!("{LIBRARY_NAME} is not installed, or lacks {}", stringify!($function));
        let library = LIBRARY.as_ref().ok_or_else(missing)?;
        let mut minor = 0;
        let function = library.get::<unsafe extern "C" fn(*mut u32 $(, $type)*) -> u32>(stringify!($function)).map_err(|_| missing())?;
        (function(&raw mut minor $(, $argument)*), minor)
    }};
}

pub(super) struct Ticket {
    pub principal: String,
    pub lifetime: Duration,
}

/// Makes sure that the cache of `credentials` holds a valid ticket. An error is its cause in words.
pub(super) fn get_ticket(
    credentials: &KerberosCredentials,
    password: Option<&str>,
) -> Result<Ticket, String> {
    let pairs = [(c"ccache", &credentials.cache), (c"client_keytab", &credentials.keytab)];
    let values = pairs.iter().filter_map(|(key, value)| {
        Some(CString::new(value.as_deref()?).map(|value| (*key, value)))
    });
    let values: Vec<_> =
        values.collect::<Result<_, _>>().map_err(|_| "a path holds a NUL character")?;
    let elements: Vec<[*const c_char; 2]> =
        values.iter().map(|(key, value)| [key.as_ptr(), value.as_ptr()]).collect();
    let store = Counted(elements.len() as u32, elements.as_ptr().cast());
    let (mut name, mut credential, mut found): (Handle, Handle, Handle) =
        (null_mut(), null_mut(), null_mut());
    // SAFETY: each call's types are those of its C declaration; every pointer is to a local that
    // outlives the call; the three handles start null, are set only by the library, and are
    // released once, for which null is allowed.
    unsafe {
        let ticket = acquire(
            credentials.principal.as_deref(),
            password,
            &store,
            [&raw mut name, &raw mut credential, &raw mut found],
        );
        call!(gss_release_name(&raw mut name => *mut Handle));
        call!(gss_release_name(&raw mut found => *mut Handle));
        call!(gss_release_cred(&raw mut credential => *mut Handle));
        ticket
    }
}

/// # Safety
///
/// `store` must point to its count of key and value pairs, and each handle must be writable.
unsafe fn acquire(
    principal: Option<&str>,
    password: Option<&str>,
    store: &Counted,
    [name, credential, found]: [*mut Handle; 3],
) -> Result<Ticket, String> {
    let buffer = |text: &str| Buffer(text.len(), text.as_ptr().cast());
    let mechanism = Counted(KRB5.len() as u32, KRB5.as_ptr().cast());
    let (mechanisms, mut seconds, mut shown) =
        (Buffer(1, (&raw const mechanism).cast()), 0, Buffer(0, null()));
    // SAFETY: as in `get_ticket`.
    unsafe {
        if let Some(principal) = principal {
            check(
                call!(gss_import_name(&buffer(principal) => *const Buffer, null() => *const Counted, name => *mut Handle)),
            )?;
        }
        // Asking for the lifetime is what makes the library go to the KDC now.
        if let Some(password) = password {
            check(
                call!(gss_acquire_cred_with_password(*name => Handle, &buffer(password) => *const Buffer, INDEFINITE => u32,
                &mechanisms => *const Buffer, INITIATE => c_int, credential => *mut Handle, null_mut() => Handle, &raw mut seconds => *mut u32)),
            )?;
            check(
                call!(gss_store_cred_into(*credential => Handle, INITIATE => c_int, &mechanism => *const Counted, 1 => u32, 0 => u32,
                store => *const Counted, null_mut() => Handle, null_mut() => Handle)),
            )?;
        } else {
            check(
                call!(gss_acquire_cred_from(*name => Handle, INDEFINITE => u32, &mechanisms => *const Buffer, INITIATE => c_int,
                store => *const Counted, credential => *mut Handle, null_mut() => Handle, &raw mut seconds => *mut u32)),
            )?;
        }
        check(
            call!(gss_inquire_cred(*credential => Handle, found => *mut Handle, &raw mut seconds => *mut u32, null_mut() => Handle, null_mut() => Handle)),
        )?;
        check(
            call!(gss_display_name(*found => Handle, &raw mut shown => *mut Buffer, null_mut() => Handle)),
        )?;
        let principal = take_text(&mut shown)?;
        if seconds == 0 {
            Err("the ticket has expired".into())
        } else {
            Ok(Ticket { principal, lifetime: Duration::from_secs(seconds.into()) })
        }
    }
}

fn check((major, minor): (u32, u32)) -> Result<(), String> {
    if major >> 16 == 0 {
        return Ok(());
    }
    let ((code, kind), mut context, mut text) = (
        if minor == 0 { (major, MAJOR_CODE) } else { (minor, MECHANISM_CODE) },
        0,
        Buffer(0, null()),
    );
    // SAFETY: the types are those of the C declaration, and `text` is filled by the library.
    unsafe {
        call!(gss_display_status(code => u32, kind => c_int, null() => *const Counted, &raw mut context => *mut u32, &raw mut text => *mut Buffer));
        Err(take_text(&mut text)?)
    }
}

/// # Safety
///
/// `buffer` must be empty or filled by the library.
unsafe fn take_text(buffer: &mut Buffer) -> Result<String, String> {
    if buffer.1.is_null() {
        return Ok(String::new());
    }
    // SAFETY: the library gave this many bytes there, and they are copied before they are released.
    unsafe {
        let text = String::from_utf8_lossy(std::slice::from_raw_parts(buffer.1.cast(), buffer.0))
            .into_owned();
        call!(gss_release_buffer(buffer => *mut Buffer));
        Ok(text)
    }
}
