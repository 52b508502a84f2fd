//! Plugins in registries and on web servers, and their signatures.
