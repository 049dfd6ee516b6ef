//! A blocking client for a running ZooKeeper. It reads nodes and lists their children, and can do nothing else.

mod address;
mod session;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use zookeeper_client::{Client, Error as ClientError, Stat};

pub use self::address::ZooKeeperAddress;
use self::session::SessionSettings;
use crate::broker::{self, Access};
use crate::zookeeper::{LiveNode, Moment};

/// Requests in flight for one caller. A server's `globalOutstandingLimit` is 1,000.
const REQUESTS_IN_FLIGHT: usize = 100;
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// `KeeperException.Code.SESSIONCLOSEDREQUIRESASLAUTH`.
const LOGIN_REQUIRED: i32 = -124;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Access(#[from] broker::Error),
    #[error(
        "no answer from {address}: {cause}; check the address and that ZooKeeper is up. If it is down, read its data \
         directory and the bookies' files"
    )]
    Unreachable { address: String, cause: String },
    #[error(
        "{0} takes connections, and gives no session; check that this is ZooKeeper's client port and that the ensemble \
         has a leader, and add --zk-tls if the port is for TLS"
    )]
    NoSession(String),
    #[error(
        "{0} takes connections, and gives no session under TLS; check that this is its secureClientPort, that --tls-ca \
         names its CA, that its certificate lists this host name, and --tls-cert if it asks for one"
    )]
    NoTlsSession(String),
    #[error("ZooKeeper does not allow reading {0}; log in with --zk-login-file or --tls-cert as a user who may")]
    Denied(String),
    #[error("cannot read {place}: {cause}")]
    Failed { place: String, cause: String },
}

fn is_denial(error: &ClientError) -> bool {
    matches!(error, ClientError::NoAuth | ClientError::AuthFailed | ClientError::UnexpectedErrorCode(LOGIN_REQUIRED))
}

/// Whether an election or a broken connection could explain it.
fn may_pass(error: &ClientError) -> bool {
    use ClientError::*;
    matches!(error, ConnectionLoss | SessionExpired | SessionMoved | Throttled | Timeout | NoHosts | Custom(_))
}

struct SharedSession {
    settings: SessionSettings,
    client: Mutex<Client>,
}

/// A running ensemble, from one node down. Paths are relative to that node, and start with a slash or are empty.
#[derive(Clone)]
pub struct LiveZooKeeper {
    pub address: ZooKeeperAddress,
    session: Arc<SharedSession>,
}

impl LiveZooKeeper {
    pub fn connect(address: ZooKeeperAddress, access: &Access) -> Result<Self, Error> {
        let settings = SessionSettings::load(access)?;
        let client = Mutex::new(settings.open(&address)?);
        Ok(LiveZooKeeper { address, session: Arc::new(SharedSession { settings, client }) })
    }

    /// The same session, from `path` down.
    pub fn below(&self, path: &str) -> Self {
        self.with_root(format!("{}{path}", self.address.root))
    }

    /// The same session, from one level further up.
    pub fn parent(&self) -> Option<Self> {
        self.address.root.rsplit_once('/').map(|(parent, _)| self.with_root(parent.to_owned()))
    }

    fn with_root(&self, root: String) -> Self {
        LiveZooKeeper { address: ZooKeeperAddress { root, ..self.address.clone() }, session: self.session.clone() }
    }

    /// The node at each path, if there is one. They are read in that order.
    pub fn nodes(&self, paths: &[String]) -> Result<Vec<Option<LiveNode>>, Error> {
        let found = self.ask_each(paths, |client, path| client.get_data(path))?;
        Ok(paths
            .iter()
            .zip(found)
            .map(|(path, found)| found.map(|(data, stat)| live_node(path, data, &stat)))
            .collect())
    }

    pub fn node(&self, path: &str) -> Result<Option<LiveNode>, Error> {
        Ok(self.nodes(&[path.to_owned()])?.pop().flatten())
    }

    /// The names of the children of each path, in order. A node that does not exist has none.
    pub fn children_of_each(&self, paths: &[String]) -> Result<Vec<Vec<String>>, Error> {
        let found = self.ask_each(paths, |client, path| client.get_children(path))?;
        let mut lists: Vec<_> =
            found.into_iter().map(|found| found.map(|(names, _)| names).unwrap_or_default()).collect();
        lists.iter_mut().for_each(|names| names.sort());
        Ok(lists)
    }

    pub fn children(&self, path: &str) -> Result<Vec<String>, Error> {
        Ok(self.children_of_each(&[path.to_owned()])?.pop().unwrap_or_default())
    }

    /// The client sends a request when its future is made, so making several before waiting keeps them in flight.
    fn ask_each<T, F: Future<Output = Result<T, ClientError>>>(
        &self,
        paths: &[String],
        ask: impl Fn(&Client, &str) -> F,
    ) -> Result<Vec<Option<T>>, Error> {
        let retry_policy = &self.session.settings.retry_policy;
        let (mut answers, mut failing_since, mut was_denied) = (Vec::new(), None, false);
        while answers.len() < paths.len() {
            retry_policy.check_interrupt()?;
            let client = self.client();
            let next = paths[answers.len()..].iter().take(REQUESTS_IN_FLIGHT);
            let requests: Vec<_> = next.map(|path| ask(&client, &self.absolute(path))).collect();
            for request in requests {
                match block_on(request) {
                    Ok(answer) => answers.push(Some(answer)),
                    Err(ClientError::NoNode) => answers.push(None),
                    Err(ClientError::NoAuth) if !was_denied && self.session.settings.add_digest_login(&client) => {
                        was_denied = true;
                        break;
                    }
                    Err(error) => {
                        let place = format!("{}{}", self.address, paths[answers.len()]);
                        let has_time = failing_since.get_or_insert_with(Instant::now).elapsed() < retry_policy.budget;
                        if is_denial(&error) {
                            return Err(Error::Denied(place));
                        } else if !(may_pass(&error) && has_time) {
                            return Err(Error::Failed { place, cause: error.to_string() });
                        }
                        retry_policy.sleep(RETRY_PAUSE)?;
                        break;
                    }
                }
                failing_since = None;
            }
        }
        Ok(answers)
    }

    /// Replaces a session that has ended. If that fails, the next request fails too, and is tried again.
    fn client(&self) -> Client {
        let mut client = self.session.client.lock().unwrap_or_else(PoisonError::into_inner);
        if client.state().is_terminated()
            && let Ok(fresh) = self.session.settings.open(&self.address)
        {
            *client = fresh;
        }
        client.clone()
    }

    fn absolute(&self, path: &str) -> String {
        let absolute = format!("{}{path}", self.address.root);
        if absolute.is_empty() { "/".to_owned() } else { absolute }
    }
}

fn live_node(path: &str, data: Vec<u8>, stat: &Stat) -> LiveNode {
    LiveNode {
        path: path.to_owned(),
        data,
        created: Moment { zxid: stat.czxid, time: stat.ctime },
        changed: Moment { zxid: stat.mzxid.max(stat.pzxid), time: stat.mtime },
        // Clients are told of creations and deletions together (`DataNode.copyStat`), and that number can wrap round.
        children_created: (stat.cversion.wrapping_add(stat.num_children) as u32 / 2) as i32,
    }
}
