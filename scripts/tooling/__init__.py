"""The code behind ./configure, scripts/series and scripts/check."""
