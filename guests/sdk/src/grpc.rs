//! gRPC calls, over [`http`](crate::http).
