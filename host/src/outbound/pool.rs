//! Idle connections. A call takes one out for itself, and puts it back only if all went well.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MOST_IDLE: usize = 64;
/// Below the time after which servers and firewalls usually forget a connection.
const IDLE_TIME: Duration = Duration::from_secs(30);

/// A key holds everything that a connection was checked against.
pub(super) struct Pool<K, C>(Arc<Mutex<Idle<K, C>>>);

struct Idle<K, C> {
    /// The oldest first, each with the time at which it expires.
    connections: VecDeque<(Instant, K, C)>,
    is_swept: bool,
}

impl<K, C> Default for Pool<K, C> {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Idle { connections: VecDeque::new(), is_swept: false })))
    }
}

impl<K, C> Clone for Pool<K, C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: PartialEq + Send + 'static, C: Send + 'static> Pool<K, C> {
    pub fn take(&self, key: &K) -> Option<C> {
        let connections = &mut self.0.lock().connections;
        let newest = connections.iter().rposition(|(_, other, _)| other == key)?;
        connections.remove(newest).map(|(.., connection)| connection)
    }

    pub fn put(&self, key: K, connection: C) {
        let mut idle = self.0.lock();
        if idle.connections.len() == MOST_IDLE {
            idle.connections.pop_front();
        }
        idle.connections.push_back((Instant::now() + IDLE_TIME, key, connection));
        if !std::mem::replace(&mut idle.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }

    pub fn clear(&self) {
        self.0.lock().connections.clear();
    }
}

async fn sweep<K, C>(idle: Weak<Mutex<Idle<K, C>>>) {
    let next_expiry = |idle: Arc<Mutex<Idle<K, C>>>| {
        let mut idle = idle.lock();
        idle.connections.retain(|(expiry, ..)| *expiry > Instant::now());
        idle.is_swept = !idle.connections.is_empty();
        idle.connections.front().map(|(expiry, ..)| *expiry)
    };
    while let Some(expiry) = idle.upgrade().and_then(next_expiry) {
        tokio::time::sleep_until(expiry).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_goes_only_to_its_own_key_and_only_once() {
        let pool = Pool::default();
        pool.put("a", 1);
        pool.put("a", 2);
        assert_eq!(["b", "a", "a", "a"].map(|key| pool.take(&key)), [None, Some(2), Some(1), None]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_connections_are_closed_when_there_are_too_many_or_they_stay_idle() {
        let (pool, connection) = (Pool::default(), Arc::new(()));
        for _ in 0..2 {
            (0..100).for_each(|key| pool.put(key, connection.clone()));
            assert_eq!(Arc::strong_count(&connection), 1 + MOST_IDLE);
            assert!(pool.take(&0).is_none() && pool.take(&99).is_some());
            tokio::time::sleep(IDLE_TIME * 2).await;
            assert_eq!(Arc::strong_count(&connection), 1);
        }
    }
}
