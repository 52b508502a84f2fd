//! Registries, web servers and signatures.
