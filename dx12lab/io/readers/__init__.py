"""One module for each file format. Each defines `READER`, and `load` finds it here."""
