//! What stands in the way of a move from a Go provider, and back.
