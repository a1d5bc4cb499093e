//! The crate's one error type.

/// Why a model could not be built or a run could not finish.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The model or the settings are invalid, or past a stated limit.
    #[error("{0}")]
    Input(String),
    /// The model is valid, but the chosen GPU cannot hold it. The CPU can.
    #[error("{0}; use --device cpu")]
    Unsupported(String),
    /// The device is missing or failed.
    #[error("{0}")]
    Device(String),
    /// A file could not be written.
    #[error("{0}")]
    Storage(String),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Input`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use require;
