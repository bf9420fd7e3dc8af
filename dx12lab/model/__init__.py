"""The schemas, their validation, and the descriptions that Datasets are built from."""
