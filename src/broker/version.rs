//! Which release a broker runs. Before 2.7.2 there is no route that says so.

use serde_json::Value;
use ureq::http::Method;

use super::http::Request;
use super::{Cluster, Error, if_told};

/// Newest first: a route about topics, and the release that it came with.
const TELLING_ROUTES: [(&str, &str); 3] = [("maxMessageSize", "2.7.1"), ("publishRate", "2.7.0"), ("backlog", "2.6.x")];
const ROUTE_FROM_2_8: &str = "subscriptionTypesEnabled";

fn is_plausible(version: &str) -> bool {
    version.len() < 100 && version.starts_with(|letter: char| letter.is_ascii_digit())
}

impl Cluster {
    pub(super) fn fetch_version(&self) -> Result<String, Error> {
        let response = match self.call(&Request::get("tell its release", "brokers/version")) {
            // Old brokers take `version` for the name of a cluster, whose brokers only a super-user may list.
            Err(error) if error.has_status(404) || error.is_denial() => return self.old_version()?.ok_or(error),
            answer => answer?,
        };
        let version = String::from_utf8_lossy(&response.body).trim().trim_matches('"').to_owned();
        is_plausible(&version).then_some(version).ok_or_else(|| response.unexpected("something other than a release"))
    }

    /// A super-user is told in the load report, except by a standalone. Any role can see which routes there are.
    fn old_version(&self) -> Result<Option<String>, Error> {
        let report = if_told(self.call(&Request::get("show its load report", "broker-stats/load-report")))?;
        let report: Value = report.and_then(|response| response.json().ok()).unwrap_or_default();
        if let Some(version) = report["brokerVersionString"].as_str().filter(|version| is_plausible(version)) {
            return Ok(Some(version.to_owned()));
        }
        // A gateway can hide the version of a later release, which must not pass for an old one.
        if self.has_route(ROUTE_FROM_2_8)? != Some(false) {
            return Ok(None);
        }
        for (route, version) in TELLING_ROUTES {
            if self.has_route(route)? == Some(true) {
                return Ok(Some(version.to_owned()));
            }
        }
        Ok(None)
    }

    /// `None` if the question is refused.
    fn has_route(&self, route: &str) -> Result<Option<bool>, Error> {
        let path = format!("persistent/any/any/any/{route}");
        match self.call(&Request::change("list its routes".into(), Method::OPTIONS, path, None)) {
            Err(error) if error.has_status(404) => Ok(Some(false)),
            answer => Ok(if_told(answer)?.map(|_| true)),
        }
    }
}
