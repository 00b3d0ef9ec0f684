//! A store in a PostgreSQL server.
//!
//! The client has a tokio runtime of its own, which runs only within offloaded calls. So its timeouts are in real time,
//! also in the simulator.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::Host;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, NoTls, Row};

use super::interface::{Store, Stored};
use crate::base::{BoxError, Error, Result, error, lock};
use crate::rank::offload;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// A server may be set to acknowledge a commit before it is on disk. It also has to give a query up before the client
/// does, or blocked queries would use up its connections.
const SETTINGS: &str = "
    SET statement_timeout = '25s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
const HAS_TABLE: &str = "SELECT to_regclass('ranktor_entities') IS NOT NULL";
/// Without the lock, ranks that create the table at once collide. Keys are bytes, since `text` cannot hold a NUL.
const CREATE: &str = "
    SELECT pg_advisory_xact_lock(hashtext('ranktor_entities'));
    CREATE TABLE IF NOT EXISTS ranktor_entities (
        name text NOT NULL, key bytea NOT NULL, version bigint NOT NULL, state bytea NOT NULL, PRIMARY KEY (name, key)
    )";
const LOAD: &str = "SELECT key, version, state FROM ranktor_entities WHERE name = $1 AND key = ANY($2)";
const WRITE: &str = "
    WITH new AS (SELECT * FROM unnest($2, $3, $4) AS new (key, version, state)),
    inserted AS (
        INSERT INTO ranktor_entities (name, key, version, state)
        SELECT $1, key, version, state FROM new WHERE version = 1 ON CONFLICT DO NOTHING RETURNING key
    ),
    updated AS (
        UPDATE ranktor_entities AS old SET version = new.version, state = new.state FROM new
        WHERE old.name = $1 AND old.key = new.key AND old.version = new.version - 1 RETURNING old.key
    )
    SELECT key FROM inserted UNION ALL SELECT key FROM updated";

/// A [`Store`] in a PostgreSQL server, for a job on any number of hosts. This needs the feature `postgres`.
///
/// Clones share one connection, which has no TLS. While the server is away, calls fail, and each tries to connect
/// again.
#[derive(Clone, derive_more::Debug)]
#[debug("Postgres")]
pub struct Postgres(Arc<Session>);

struct Session {
    config: Config,
    /// `None` only while the session is dropped.
    runtime: Option<Runtime>,
    client: Mutex<Option<Connected>>,
}

#[derive(derive_more::Deref)]
struct Connected {
    #[deref]
    client: Client,
    connection: AbortHandle,
}

/// The connection would otherwise stay open for as long as it waits for an answer.
impl Drop for Connected {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// A runtime's own drop blocks, which tokio forbids on a rank's thread.
impl Drop for Session {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Postgres {
    /// Connects to a server such as `postgres://user:password@host/database`, and creates the table `ranktor_entities`
    /// if need be. No error shows the password.
    pub async fn connect(url: &str) -> Result<Self> {
        let cannot_open =
            |cause: BoxError| error!(Store, "cannot open the PostgreSQL store: {}", Error::application(cause));
        let config = url.parse::<Config>().map_err(|cause| cannot_open(cause.into()))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Some(runtime.map_err(|cause| cannot_open(cause.into()))?);
        let store = Self(Arc::new(Session { config, runtime, client: None.into() }));
        // A user who may not create tables can still use one that exists.
        let create = async |client: &Client| match client.query_one(HAS_TABLE, &[]).await?.try_get(0)? {
            true => Ok(()),
            false => client.batch_execute(CREATE).await,
        };
        store.call(create).await.map_err(cannot_open)?;
        Ok(store)
    }

    async fn call<T: Send + 'static>(&self, query: impl Query<T> + Send + 'static) -> Result<T, BoxError> {
        let session = self.0.clone();
        let call = move || {
            let client = &mut *lock(&session.client);
            session.runtime.as_ref().expect("the session lives").block_on(session.run(client, query))
        };
        offload(call).await?
    }
}

trait Query<T>: AsyncFn(&Client) -> Result<T, tokio_postgres::Error> {}
impl<T, F: AsyncFn(&Client) -> Result<T, tokio_postgres::Error>> Query<T> for F {}

impl Session {
    /// A kept connection may have broken long ago, so a query that fails on one runs again on a new one. A write that
    /// had been committed is then refused by its versions.
    async fn run<T>(&self, kept: &mut Option<Connected>, query: impl Query<T>) -> Result<T, BoxError> {
        loop {
            let is_new = kept.is_none();
            let client = match kept.take() {
                Some(client) => client,
                None => timeout(CONNECT_TIMEOUT, self.connect()).await.map_err(|_| self.silent(CONNECT_TIMEOUT))??,
            };
            match timeout(QUERY_TIMEOUT, query(&client)).await.map_err(|_| self.silent(QUERY_TIMEOUT))? {
                Ok(result) => {
                    *kept = Some(client);
                    return Ok(result);
                }
                Err(cause) if is_new => return Err(cause.into()),
                Err(_) => {}
            }
        }
    }

    async fn connect(&self) -> Result<Connected, BoxError> {
        let connected = self.config.connect(NoTls).await;
        let (client, connection) =
            connected.map_err(|cause| format!("{}: {}", self.server(), Error::application(cause)))?;
        // The connection's errors reach the client's calls too.
        let client = Connected { client, connection: tokio::spawn(connection).abort_handle() };
        client.batch_execute(SETTINGS).await?;
        Ok(client)
    }

    fn server(&self) -> String {
        let hosts = self.config.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        });
        format!("the server at {}:{}", hosts.format(","), self.config.get_ports().first().unwrap_or(&5432))
    }

    fn silent(&self, time: Duration) -> String {
        format!("{} has not answered in {time:?}", self.server())
    }
}

impl Store for Postgres {
    async fn load(&self, name: &str, keys: &[String]) -> Result<Vec<Option<Stored>>, BoxError> {
        let name = name.to_owned();
        let wanted = Vec::from_iter(keys.iter().map(|key| key.clone().into_bytes()));
        let load = async move |client: &Client| {
            let rows = client.query_typed(LOAD, &[(&name, Type::TEXT), (&wanted, Type::BYTEA_ARRAY)]).await?;
            let stored = |row: &Row| Ok(Stored { version: row.try_get::<_, i64>(1)? as u64, state: row.try_get(2)? });
            rows.iter().map(|row| Ok((row.try_get(0)?, stored(row)?))).collect()
        };
        let mut found: HashMap<Vec<u8>, Stored> = self.call(load).await?;
        Ok(keys.iter().map(|key| found.remove(key.as_bytes())).collect())
    }

    async fn write(&self, name: &str, states: &[(String, Stored)]) -> Result<Vec<bool>, BoxError> {
        let name = name.to_owned();
        let rows = states.iter().map(|(key, new)| (key.clone().into_bytes(), new.version as i64, new.state.clone()));
        let (keys, versions, bytes): (Vec<_>, Vec<_>, Vec<_>) = rows.multiunzip();
        let write = async move |client: &Client| {
            let columns = [
                (&name as _, Type::TEXT),
                (&keys as _, Type::BYTEA_ARRAY),
                (&versions as _, Type::INT8_ARRAY),
                (&bytes as _, Type::BYTEA_ARRAY),
            ];
            client.query_typed(WRITE, &columns).await?.iter().map(|row| row.try_get(0)).collect()
        };
        let accepted: HashSet<Vec<u8>> = self.call(write).await?;
        Ok(states.iter().map(|(key, _)| accepted.contains(key.as_bytes())).collect())
    }
}
