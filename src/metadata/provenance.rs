//! Which cluster some policies came from, and when. It is for people to read, and proves nothing.

/// Which cluster some inputs came from, and when, as far as they say. Times are in milliseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Provenance {
    /// The cluster's name.
    pub cluster: Option<String>,
    /// The admin URL that it was read through.
    pub url: Option<String>,
    /// The release that it ran.
    pub release: Option<String>,
    /// When it was read.
    pub read_at: Option<i64>,
    /// For inputs that do not say when they were copied: when the newest of their policies was set.
    pub last_change: Option<i64>,
}
