//! The flags for reaching a cluster, and what the commands that change one print alike.

use std::path::PathBuf;
use std::time::Duration;

use ledgerlift::ops::Problem;
use ledgerlift::{Access, Error};

use super::Console;
use super::text::{BAD, DOUBTFUL, Text, count};

const TOKEN_VARIABLE: &str = "LEDGERLIFT_TOKEN";
const HEADING: &str = "Reaching a cluster";
const HEADING_WITH_POINTER: &str = "Reaching a cluster (`inspect --help` lists more)";

/// The rarer of these flags are hidden, to keep each help to one screen. This shows them all.
pub fn show_every_flag(flag: clap::Arg) -> clap::Arg {
    if flag.get_help_heading() == Some(HEADING_WITH_POINTER) { flag.hide(false).help_heading(HEADING) } else { flag }
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = HEADING_WITH_POINTER)]
pub struct Reaching {
    /// A token to log in with [default: the one in $LEDGERLIFT_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Log in as Pulsar's own tools do: oauth2, token, tls, or the plugin's class
    #[arg(hide = true, long, value_name = "PLUGIN")]
    auth_plugin: Option<String>,
    /// Its parameters, as in {"issuerUrl":"...","audience":"...","privateKey":"key.json"}
    #[arg(hide = true, long, value_name = "PARAMS")]
    auth_params: Option<String>,
    /// The PEM certificates to trust [default: the system's]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A PEM client certificate
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Take all of these from Pulsar's client.conf
    #[arg(long, value_name = "FILE")]
    client_conf: Option<PathBuf>,
    /// A broker's or proxy's pulsar:// address [default: ask the admin API]
    #[arg(long, value_name = "URL")]
    broker_url: Option<String>,
    /// Which of the brokers' advertisedListeners to connect to
    #[arg(hide = true, long, value_name = "NAME")]
    listener_name: Option<String>,
    /// Reach ZooKeeper with TLS, under the certificates above
    #[arg(hide = true, long, requires = "tls_ca")]
    zk_tls: bool,
    /// USER:PASSWORD to log in to ZooKeeper with
    #[arg(hide = true, long, value_name = "FILE")]
    zk_login_file: Option<PathBuf>,
    /// Reach bookies with TLS, under the certificates above
    #[arg(hide = true, long)]
    bookie_tls: bool,
    /// Another way to a bookie, as [ID=]HOST:PORT; repeatable
    #[arg(hide = true, long = "bookie-address", value_name = "ADDRESS", value_parser = bookie_address)]
    bookie_addresses: Vec<(String, String)>,
    /// The wait for one answer; retries go on four times as long [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: Option<u64>,
}

impl Reaching {
    pub fn access(self) -> Access {
        let mut access = Access::default();
        access.token_file = self.token_file;
        access.token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        access.auth_plugin = self.auth_plugin;
        access.auth_params = self.auth_params;
        access.listener_name = self.listener_name;
        access.tls_ca = self.tls_ca;
        access.tls_cert = self.tls_cert;
        access.tls_key = self.tls_key;
        access.client_conf = self.client_conf;
        access.broker_url = self.broker_url;
        access.zk_tls = self.zk_tls;
        access.zk_login_file = self.zk_login_file;
        access.bookie_tls = self.bookie_tls;
        access.bookie_addresses = self.bookie_addresses;
        access.timeout = self.timeout.map(Duration::from_secs);
        access
    }
}

/// The cluster that a command works on.
#[derive(clap::Args)]
pub struct AdminUrl {
    /// The cluster's admin URL, as in http://a:8080 or http://a:8080,b:8080 [default: the one in --client-conf]
    #[arg(long, display_order = 0, required_unless_present = "client_conf")]
    url: Option<String>,
}

impl AdminUrl {
    pub fn or_configured(self, access: &Access) -> Result<String, Error> {
        let Some(url) = self.url else {
            let missing = || Error::Usage("the file of --client-conf has no webServiceUrl, so give --url".into());
            return access.admin_url()?.ok_or_else(missing);
        };
        Ok(url)
    }
}

/// A bookie's id and address. Most bookies have their address for an id.
fn bookie_address(text: &str) -> Result<(String, String), &'static str> {
    let (id, address) = text.split_once('=').unwrap_or((text, text));
    let is_address =
        address.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    (is_address && !id.is_empty())
        .then(|| (id.to_owned(), address.to_owned()))
        .ok_or("expected HOST:PORT or ID=HOST:PORT")
}

/// The risks that a command which publishes policies can be told to take.
#[derive(clap::Args)]
pub struct Risks {
    /// Accept values that the admin API would refuse
    #[arg(long)]
    pub allow_invalid: bool,
    /// Change global policies although a peer cluster cannot be asked
    #[arg(long)]
    pub allow_unchecked_peers: bool,
}

pub fn report_preflight(console: &Console, warnings: &[String], problems: &[Problem]) {
    console.to_stderr(|text| {
        list_objections(text, warnings, problems);
        if !problems.is_empty() {
            text.labelled(
                BAD.bold(),
                "error: ",
                format_args!("{} found, so no policy was changed", count(problems.len(), "problem")),
            );
        }
    });
}

pub fn list_objections(text: &mut Text, warnings: &[String], problems: &[Problem]) {
    warnings.iter().for_each(|warning| text.labelled(DOUBTFUL.bold(), "warning: ", warning));
    for Problem { problem, remedy, .. } in problems {
        text.labelled(BAD.bold(), "problem: ", problem);
        text.line(format_args!("  remedy: {remedy}"));
    }
}
