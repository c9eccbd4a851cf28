"""Publishing a file as an asset's sources would."""
