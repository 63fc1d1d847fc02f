//! Hadoop's exceptions as Howdah's errors.

use hdfs_native::HdfsError;

use crate::{Error, ErrorKind, Location};

/// Maps the errors of a call that concerns `at`.
pub(super) fn failed(at: &Location) -> impl Fn(HdfsError) -> Error {
    move |error| match error {
        HdfsError::FileNotFound(message) => exception("FileNotFoundException", &message, at),
        HdfsError::AlreadyExists(message) if message.contains("lease") => Error::busy(at),
        HdfsError::AlreadyExists(message) => exception("FileAlreadyExistsException", &message, at),
        HdfsError::PermissionDenied(message) => exception("AccessControlException", &message, at),
        HdfsError::IsADirectoryError(_) => Error::is_folder(at),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            exception(class.rsplit(['.', '$']).next().unwrap_or_default(), &message, at)
        }
        HdfsError::IOError(cause) => {
            Error::new(ErrorKind::Unavailable, format!("cannot reach {at}: {cause}"))
        }
        HdfsError::LookupError(cause) => {
            Error::new(ErrorKind::Unavailable, format!("cannot reach {at}: {cause}"))
        }
        HdfsError::DataTransferError(cause) => {
            // What follows the colon can be a dump of every DataNode's statistics.
            let summary = cause.split(':').next().unwrap_or_default();
            Error::new(ErrorKind::Unavailable, format!("{at}: data transfer failed: {summary}"))
                .fix("Check that this machine can reach the DataNodes, and run hdfs fsck.")
        }
        other => {
            let kind = match other {
                HdfsError::ChecksumError | HdfsError::BlocksNotFound(_) => ErrorKind::Corrupt,
                HdfsError::InvalidPath(_) | HdfsError::InvalidArgument(_) => ErrorKind::Invalid,
                HdfsError::UnsupportedFeature(_) | HdfsError::UnsupportedErasureCodingPolicy(_) => {
                    ErrorKind::Unsupported
                }
                HdfsError::SASLError(_)
                | HdfsError::GSSAPIError(..)
                | HdfsError::NoSASLMechanism => ErrorKind::Unauthenticated,
                _ => ErrorKind::Other,
            };
            Error::new(kind, format!("{at}: {other}"))
        }
    }
}

/// An exception, by the simple name of its Java class.
pub(crate) fn exception(class: &str, message: &str, at: &Location) -> Error {
    // The rest is a stack trace.
    let message = message.lines().next().unwrap_or_default();
    let says = |words| message.contains(words);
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
        "AlreadyBeingCreatedException" | "RecoveryInProgressException" => return Error::busy(at),
        "AccessControlException" if says("authentication is not enabled") => {
            ErrorKind::Unauthenticated
        }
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
        _ if says("could only be") => ErrorKind::Unavailable,
        _ if says("both be directories") || says("is not empty") => ErrorKind::Invalid,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("{at}: {message}"))
}
