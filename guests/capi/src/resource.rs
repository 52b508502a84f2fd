//! Declaring a kind in one line.

/// Implements [`Resource`](capstan_sdk::Resource) for a type with a `metadata` field.
///
/// It takes the type, the API version, the plural, and optionally the fields to read. The kind is the
/// type's name, or else follows it: `LxcCluster as "LXCCluster"`.
#[macro_export]
macro_rules! resource {
    ($type:ident, $($rest:tt)+) => {
        $crate::resource!($type as stringify!($type), $($rest)+);
    };
    ($type:ident as $kind:expr, $api_version:expr, $plural:literal $(, $fields:expr)?) => {
        impl ::capstan_sdk::Resource for $type {
            const API_VERSION: &'static str = $api_version;
            const KIND: &'static str = $kind;
            const PLURAL: &'static str = $plural;
            $(const FIELDS: &'static [&'static str] = $fields;)?

            fn metadata(&self) -> &::capstan_sdk::ObjectMeta {
                &self.metadata
            }
        }
    };
}
