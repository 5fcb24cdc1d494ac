"""wdci-live, the default network."""
