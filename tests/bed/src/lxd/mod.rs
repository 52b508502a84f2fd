//! A real LXD daemon, in namespaces of its own.
