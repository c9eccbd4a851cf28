"""The live page, metrics and health over HTTP. Reports share the charts in `static`."""
