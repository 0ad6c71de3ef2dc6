"""The one way out to the network, for addresses that the operator did not choose."""
