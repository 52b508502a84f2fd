//! A throwaway control plane, for `capstan dev`.
