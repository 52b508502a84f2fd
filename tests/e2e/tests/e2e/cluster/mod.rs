//! Workload clusters, tenants' identity, and failover.
