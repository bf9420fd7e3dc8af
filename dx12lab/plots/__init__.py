"""Dataset to columns, and columns to Bokeh figures that update in place."""
