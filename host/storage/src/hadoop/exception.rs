//! Hadoop's exceptions as Howdah's errors.

use crate::{Error, ErrorKind, Location};

/// An exception, by the simple name of its Java class.
pub(crate) fn exception(class: &str, message: &str, at: &Location) -> Error {
    // The rest is a stack trace.
    let message = message.lines().next().unwrap_or_default();
    // Words in a name must not pass for the server's.
    let own_words = at.name().map_or(message.into(), |_| message.replace(at.path(), ""));
    let says = |words| own_words.contains(words);
    let kind = match class {
        "FileNotFoundException" if says("not a file") || says("existing directory") => {
            return Error::is_folder(at);
        }
        "FileNotFoundException" => return Error::not_found(at),
        "ParentNotDirectoryException" => return Error::file_in_the_way(at),
        _ if says("not a directory") => return Error::file_in_the_way(at),
        "FileAlreadyExistsException" if says("as a directory") => return Error::is_folder(at),
        "FileAlreadyExistsException" => return Error::already_exists(at),
        "PathIsNotEmptyDirectoryException" => return Error::not_empty(at),
        _ if says("is non empty") => return Error::not_empty(at),
        "AlreadyBeingCreatedException" | "RecoveryInProgressException" => return Error::busy(at),
        "AccessControlException" if says("authentication is not enabled") => {
            return Error::new(
                ErrorKind::Unauthenticated,
                format!("{at}: the cluster wants Kerberos"),
            )
            .fix("Give the store a principal, or run kinit and set HADOOP_CONF_DIR.");
        }
        // WebHDFS wraps these when it meets them while it checks a token.
        _ if says("StandbyException") || says("RetriableException") => ErrorKind::Unavailable,
        "SecurityException" if says("InvalidToken") => ErrorKind::Unauthenticated,
        "SecurityException" => ErrorKind::Forbidden,
        "AccessControlException" | "AuthorizationException" => ErrorKind::Forbidden,
        "InvalidToken" | "SaslException" | "AuthenticationException" => ErrorKind::Unauthenticated,
        "SafeModeException"
        | "StandbyException"
        | "RetriableException"
        | "NotReplicatedYetException" => ErrorKind::Unavailable,
        _ if class.ends_with("ExceededException") => ErrorKind::Limit,
        "InvalidPathException"
        | "PathComponentTooLongException"
        | "HadoopIllegalArgumentException"
        | "IllegalArgumentException" => ErrorKind::Invalid,
        "UnsupportedOperationException" | "RpcNoSuchMethodException" => ErrorKind::Unsupported,
        _ if says("encryption zone") => ErrorKind::Unsupported,
        _ if says("could only be") => ErrorKind::Unavailable,
        _ if says("both be directories") || says("is not empty") => ErrorKind::Invalid,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("{at}: {message}"))
}
