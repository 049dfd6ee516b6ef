//! The `VERSION` file in each of a bookie's directories, as BookKeeper's `Cookie` writes it.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cookie {
    /// The bookie as ledger metadata names it.
    pub bookie: String,
    /// The same for all bookies of one cluster.
    pub cluster: Option<String>,
    pub journal_directories: usize,
    pub ledger_directories: usize,
}

impl Cookie {
    pub fn parse(text: &str) -> Option<Self> {
        let field = |name: &str| {
            text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": \"")?.strip_suffix('"'))
        };
        // `Cookie.encodeDirPaths` writes the number of directories, then each path behind an escaped tab.
        let ledger_directories = field("ledgerDirs")?.split('\\').next()?.parse().ok()?;
        Some(Cookie {
            bookie: field("bookieHost")?.to_owned(),
            cluster: field("instanceId").map(str::to_owned),
            journal_directories: field("journalDir")?.split(',').count(),
            ledger_directories,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_counts_the_directories_of_its_bookie() {
        let text = "4\r\nbookieHost: \"b:3181\"\r\njournalDir: \"/j1,/j2\"\r\nledgerDirs: \"3\\t/a\\t/b\\t/c\"\r\n";
        let expected = Cookie { bookie: "b:3181".into(), cluster: None, journal_directories: 2, ledger_directories: 3 };
        assert_eq!(Cookie::parse(text), Some(expected));
        assert_eq!(Cookie::parse("0.1.0\n"), None);
    }
}
