//! A namespace whose plugins act as its ServiceAccount, within a quota.

use std::sync::Arc;

use super::Cache;
use crate::model::Quota;

pub struct Tenant {
    pub namespace: Arc<str>,
}

impl Tenant {
    pub fn new(_cache: &Arc<Cache>, namespace: Arc<str>) -> Arc<Self> {
        Arc::new(Self { namespace })
    }

    pub fn set_quota(&self, _quota: &Quota) {}
}
