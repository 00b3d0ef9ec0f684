//! A store in a file of SQLite.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

use super::interface::{Store, Stored};
use crate::base::{BoxError, Result, error, lock};
use crate::rank::offload;

/// A connection looks this often whether another has released the file, and gives up after about 30 s. SQLite's own
/// handler soon sleeps for 100 ms at a time, and a busy neighbour then starves it.
const RETRY_AFTER: Duration = Duration::from_micros(200);
const RETRIES: i32 = 100_000;
const SET_UP_TIME: Duration = Duration::from_secs(30);

const SET_UP: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    CREATE TABLE IF NOT EXISTS ranktor_entities (
        name TEXT NOT NULL, key TEXT NOT NULL, version INTEGER NOT NULL, state BLOB NOT NULL, PRIMARY KEY (name, key)
    ) STRICT";
const LOAD: &str = "SELECT version, state FROM ranktor_entities WHERE name = ?1 AND key = ?2";
const INSERT: &str =
    "INSERT INTO ranktor_entities (name, key, version, state) VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
const UPDATE: &str =
    "UPDATE ranktor_entities SET version = ?3, state = ?4 WHERE name = ?1 AND key = ?2 AND version = ?3 - 1";

/// A [`Store`] in one file, for a job on one host. This needs the feature `sqlite`. Clones share a connection.
#[derive(Clone, Debug)]
pub struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    /// Opens a database, and creates it and its table `ranktor_entities` if need be. The file must be on a local disk.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let cannot_open = |cause: BoxError| error!(Store, "cannot open the store {}: {cause}", path.display());
        // SQLite takes some names, such as `:memory:`, for databases that are not durable.
        let file = std::path::absolute(path).map_err(|cause| cannot_open(cause.into()))?;
        let connection = offload(move || connect(&file)).await?.map_err(|cause| cannot_open(cause.into()))?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, BoxError> {
        let connection = self.0.clone();
        Ok(offload(move || work(&mut lock(&connection))).await??)
    }
}

fn retry(attempts: i32) -> bool {
    std::thread::sleep(RETRY_AFTER);
    attempts < RETRIES
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_handler(Some(retry))?;
    // When several ranks change a new file's journal at once, SQLite refuses some without calling the handler.
    let start = Instant::now();
    loop {
        match connection.execute_batch(SET_UP) {
            Err(cause)
                if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && start.elapsed() < SET_UP_TIME =>
            {
                std::thread::sleep(RETRY_AFTER)
            }
            outcome => return outcome.map(|()| connection),
        }
    }
}

impl Store for Sqlite {
    async fn load(&self, name: &str, keys: &[String]) -> Result<Vec<Option<Stored>>, BoxError> {
        let name = name.to_owned();
        let keys = keys.to_vec();
        let load = move |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            let mut statement = transaction.prepare_cached(LOAD)?;
            let stored = |row: &rusqlite::Row| Ok(Stored { version: row.get::<_, i64>(0)? as u64, state: row.get(1)? });
            keys.iter().map(|key| statement.query_row((&name, key), stored).optional()).collect()
        };
        self.call(load).await
    }

    async fn write(&self, name: &str, states: &[(String, Stored)]) -> Result<Vec<bool>, BoxError> {
        let name = name.to_owned();
        let states = states.to_vec();
        let write = move |connection: &mut Connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let accepted = states.iter().map(|(key, Stored { version, state })| {
                let mut statement = transaction.prepare_cached(if *version == 1 { INSERT } else { UPDATE })?;
                Ok(statement.execute((&name, key, *version as i64, state))? == 1)
            });
            let accepted = accepted.collect::<rusqlite::Result<_>>()?;
            transaction.commit().map(|()| accepted)
        };
        self.call(write).await
    }

    fn is_for_one_host(&self) -> bool {
        true
    }
}
