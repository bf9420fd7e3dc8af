"""Reading and writing files. Nothing else in the package parses one."""
