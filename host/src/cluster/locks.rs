//! Locks, as ConfigMaps in the format that Cluster API providers use.
//!
//! The cache may refuse a lock, since the pass wakes if it was wrong. Only the API server may grant
//! one, or show that its holder is gone.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tracing::{info, warn};

use super::PassClient;
use super::place::Located;
use super::writer::ATTEMPTS;
use crate::model::{Acquisition, Code, Failure, Fields, Key, Kind, Lock, Object, check_name};

/// Passes of this host take turns at each lock. Inside is whether the pass that last created it may
/// still give it back: not once another pass with the same holder has been granted it.
pub(super) type Turnstile = tokio::sync::Mutex<bool>;

#[derive(Default)]
pub(super) struct Turnstiles(Mutex<HashMap<Key, Weak<Turnstile>>>);

impl Turnstiles {
    fn at(&self, lock: &Key) -> Arc<Turnstile> {
        let mut turnstiles = self.0.lock();
        turnstiles.retain(|_, turnstile| turnstile.strong_count() > 0);
        turnstiles.get(lock).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turnstile = Arc::default();
            turnstiles.insert(lock.clone(), Arc::downgrade(&turnstile));
            turnstile
        })
    }
}

impl PassClient {
    pub(super) fn permit_lock(&self, located: &Located) -> Result<(), Failure> {
        self.permit(&located.place, &["get", "create", "delete"])
    }

    /// Checks the grants and names, and gives the kind of the holder.
    pub async fn may_acquire(&self, lock: &Lock) -> Result<Kind, Failure> {
        self.permit_lock(&self.locate(&Kind::config_map(), None, &lock.name).await?)?;
        let holder_kind = Kind::new(&lock.holder.api_version, &lock.holder.kind);
        self.permit(&self.place(&holder_kind, None).await?, &["get"])?;
        check_name(&lock.holder.name).map(|()| holder_kind)
    }

    pub async fn acquire(&self, lock: &Lock) -> Result<Acquisition, Failure> {
        let holder_kind = self.may_acquire(lock).await?;
        let located = self.locate(&Kind::config_map(), None, &lock.name).await?;
        let turnstile = self.plugin.cache.turnstiles.at(&located.key);
        let mut may_give_back = turnstile.lock().await;
        let granted = || Ok(Acquisition { acquired: true, holder: lock.holder.name.clone() });
        for attempt in 0..ATTEMPTS {
            let live = attempt > 0;
            let Some(stored) = self.read(&located, None, live).await? else {
                if self.is_dry {
                    return granted();
                }
                // Noted first: if no answer comes, it may be ours all the same.
                self.trail.lock().new_locks.push((lock.clone(), turnstile.clone()));
                let before = std::mem::replace(&mut *may_give_back, true);
                match self.create(&located, &lock.config_map()).await {
                    Ok(_) => return granted(),
                    Err(failure) if failure.code == Code::Unavailable => return Err(failure),
                    Err(failure) => {
                        self.trail.lock().new_locks.pop();
                        *may_give_back = before;
                        if failure.code != Code::AlreadyExists {
                            return Err(failure);
                        }
                    }
                }
                continue;
            };
            let holder = lock.holder_in(&stored)?;
            if holder != lock.holder.name && self.exists(&holder_kind, &holder).await? {
                self.trail.lock().footprint.was_refused_a_lock = true;
                return Ok(Acquisition { acquired: false, holder });
            } else if self.is_dry {
                return granted();
            } else if holder != lock.holder.name {
                if self.remove_if_unchanged(&located, &stored).await? {
                    info!(lock = lock.name, holder, "broke a lock whose holder is gone");
                }
            } else if live {
                *may_give_back &= self.trail.lock().new_locks.iter().any(|(own, _)| own.name == lock.name);
                return granted();
            }
        }
        Err(contended(&located))
    }

    async fn exists(&self, kind: &Kind, name: &str) -> Result<bool, Failure> {
        let holder = self.locate(kind, None, name).await?;
        let look = |live| self.read(&holder, Some(Fields::default()), live);
        Ok(look(false).await?.is_some() || look(true).await?.is_some())
    }

    /// Deletes the lock if it names this holder.
    pub(super) async fn release(&self, located: &Located, lock: &Lock) -> Result<(), Failure> {
        self.remove_if(located, |stored| {
            lock.holder_in(stored).is_ok_and(|holder| holder == lock.holder.name)
        })
        .await
    }

    pub(super) async fn clear(&self, located: &Located) -> Result<(), Failure> {
        self.remove_if(located, |_| true).await
    }

    async fn remove_if(
        &self,
        located: &Located,
        may_remove: impl Fn(&Object) -> bool,
    ) -> Result<(), Failure> {
        for _ in 0..ATTEMPTS {
            let stored = self.read(located, None, false).await?;
            let Some(stored) = stored.filter(|stored| may_remove(stored)) else { return Ok(()) };
            let removal = self.remove_if_unchanged(located, &stored);
            // Calling a ConfigMap a lock is no way round the deletion budget.
            let is_gone = if Lock::is_stored_in(&stored) {
                removal.await?
            } else {
                self.within_budget(located, removal).await?
            };
            if is_gone {
                self.trail.lock().footprint.dropped_locks.push(located.key.clone());
                return Ok(());
            }
        }
        Err(contended(located))
    }

    async fn remove_if_unchanged(&self, located: &Located, stored: &Object) -> Result<bool, Failure> {
        match self.remove(located, stored, Some(&stored.version.to_string())).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.code == Code::Conflict => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    /// A pass that wrote nothing has begun none of the guarded work, so others may have their turn.
    pub(super) async fn give_back_unused_locks(&self) {
        let unused = {
            let mut trail = self.trail.lock();
            if trail.sent_a_write { Vec::new() } else { std::mem::take(&mut trail.new_locks) }
        };
        for (lock, turnstile) in unused {
            let may_give_back = turnstile.lock().await;
            if !*may_give_back {
                continue;
            }
            let give_back = async {
                self.release(&self.locate(&Kind::config_map(), None, &lock.name).await?, &lock).await
            };
            if let Err(failure) = give_back.await {
                warn!(
                    lock = lock.name,
                    error = failure.message,
                    "cannot give back a lock; its holder keeps it"
                );
            }
        }
    }
}

fn contended(lock: &Located) -> Failure {
    Failure::new(Code::Conflict, format!("the lock {} keeps changing", lock.key))
}
