"""Reports: one HTML file that needs no network, of a bounded size however long the data is."""
