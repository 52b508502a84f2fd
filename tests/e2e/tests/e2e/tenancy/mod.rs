//! Plugins, ClusterPlugins and PluginPolicies.
